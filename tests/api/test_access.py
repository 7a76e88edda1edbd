"""Who may read and who may write, on every route."""

import base64
import hmac
import re

import pytest

from piply.api.access import Access
from piply.api.server import Server
from piply.errors import PiplyError
from piply.operations.routes import ROUTES
from piply.web.site import PAGES


def paths(method):
    return [re.sub(r"\{.*?\}", "x", route.path) for route in ROUTES if route.method == method]


SITE = [*(re.sub(r"\{.*?\}", "x", page.path) for page in PAGES), "/live"]
READS = [*paths("GET"), *SITE, "/metrics", "/openapi.json", "/added/later"]
WRITES = [
    *(("POST", path) for path in [*paths("POST"), *SITE, "/added/later", "/healthz"]),
    *((method, "/api/hooks/git") for method in ("PUT", "PATCH", "DELETE", "OPTIONS")),
]
CREDENTIALS = {
    "PIPLY_API_TOKEN": "write",
    "PIPLY_READ_TOKEN": "read",
    "PIPLY_AUTH_USERNAME": "ada",
    "PIPLY_AUTH_PASSWORD": "pä:ss",
}


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def verdicts(client, **headers):
    """The refusals of all reads and of all writes. A request that the guard lets in counts as "in"."""

    def verdict(method, path):
        with client.stream(method, path, headers=headers) as response:
            pass  # the headers are enough, and the body of /live has no end
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.status_code < 500, path
        return response.status_code if response.status_code in (401, 403) else "in"

    assert verdict("GET", "/healthz") == "in"
    return {verdict("GET", path) for path in READS}, {verdict(*write) for write in WRITES}


def test_each_credential_has_its_own_rights(serve):
    client = serve(**CREDENTIALS)

    assert verdicts(client, Authorization="Bearer write") == ({"in"}, {"in"})
    for reader in ("Bearer read", basic("ada:pä:ss"), basic("anyone:write"), basic(":read")):
        assert verdicts(client, Authorization=reader) == ({"in"}, {403}), reader
    assert verdicts(client) == ({401}, {401})


def test_a_wrong_credential_gets_nothing(serve):
    client = serve(**CREDENTIALS)

    for wrong in (
        "Bearer",
        "Bearer writ",
        "write",
        b"Bearer \xe9",
        "Basic !",
        basic("bob:pä:ss"),
        basic(":"),
    ):
        assert client.get("/api/runs", headers={"Authorization": wrong}).status_code == 401, wrong
        assert client.post("/api/apply", headers={"Authorization": wrong}).status_code == 401, wrong
    assert client.get("/").headers["WWW-Authenticate"].startswith("Basic")


def test_by_default_loopback_reads_and_the_kept_token_writes(serve, piply):
    client = serve()
    token = (piply.state / "token").read_text().strip()

    assert (piply.state / "token").stat().st_mode & 0o777 == 0o600
    assert verdicts(client) == ({"in"}, {401})
    assert verdicts(client, Host="example.com") == ({401}, {401})
    assert verdicts(serve(), Host="example.com", Authorization=f"Bearer {token}") == ({"in"}, {"in"})


@pytest.mark.parametrize(
    ("address", "host", "settings", "is_open"),
    [
        ("127.0.0.1", "LOCALHOST:8000", {}, True),
        ("::1", "[::1]:8000", {}, True),
        ("127.0.0.1", "127.0.0.1", {"PIPLY_API_TOKEN": "", "PIPLY_WEBHOOK_SECRET": "s"}, True),
        ("0.0.0.0", "localhost", {}, False),
        ("127.0.0.1", "", {}, False),
        ("127.0.0.1", "localhost.example.com", {}, False),
        ("127.0.0.1", "127.0.0.1.example.com:80", {}, False),
        ("127.0.0.1", "localhost:80@example.com", {}, False),
        ("127.0.0.1", "localhost", {"PIPLY_API_TOKEN": "t"}, False),
        ("127.0.0.1", "localhost", {"PIPLY_READ_TOKEN": "t"}, False),
        ("127.0.0.1", "localhost", {"PIPLY_AUTH_USERNAME": "a", "PIPLY_AUTH_PASSWORD": "b"}, False),
    ],
)
def test_when_reads_are_open(project, address, host, settings, is_open):
    assert Access(project.folder, address, settings).is_open_to(host) is is_open


def test_credentials_come_from_the_dotenv_file_too(serve, piply):
    piply.write(".env", "PIPLY_READ_TOKEN=from-file\n")
    client = serve()

    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer from-file"}).status_code == 200


def test_half_a_login_and_a_taken_port_are_errors(serve, project):
    with pytest.raises(PiplyError, match="already in use"):
        Server(project, "127.0.0.1", serve().base_url.port)
    with pytest.raises(PiplyError, match="or neither"):
        serve(PIPLY_AUTH_USERNAME="ada")


def test_the_git_hook_wants_its_own_secret(serve):
    def status(client, body=b"{}", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return client.post("/api/hooks/git", content=body, headers=headers).status_code

    signature = "sha256=" + hmac.new(b"hush", b"{}", "sha256").hexdigest()
    off, on = serve(), serve(PIPLY_WEBHOOK_SECRET="hush", **CREDENTIALS)

    assert status(off, X_Gitlab_Token="") == 404
    assert status(on, X_Hub_Signature_256=signature) == 200
    assert status(on, b"not JSON", X_Gitlab_Token="hush") == 200
    assert status(on, b"{ }", X_Hub_Signature_256=signature) == 403
    assert status(on, X_Gitlab_Token="hus") == 403
    assert status(on) == 403
