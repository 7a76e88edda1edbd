import json
import socket
from urllib.parse import parse_qs
from xml.etree.ElementTree import fromstring

from tests.driver import shell
from tests.servers import free_port, http_server


def api(url, **keys):
    return {"type": "api", "url": url, **keys}


def test_requests_are_sent_as_declared_and_the_response_is_the_output(run_tasks, http):
    http.replies["/orders"] = (200, '\ufeff{"total": 7}')
    http.replies["/latin"] = (200, "é".encode("latin-1"), {"Content-Type": "text/plain; charset=latin-1"})
    http.replies["/gone"] = (404, "never there")
    run = run_tasks(
        {
            "get": api(http.url + "/orders?who={who}", token="t0ken-value", headers={"X-Who": "{who}"}),
            "use": shell("echo {outputs.get.total}", "get"),
            "hook": {"type": "webhook", "url": http.url + "/hook", "body": {"who": "{who}", "count": 2}},
            "form": api(http.url, method="PUT", body="a=1", headers={"Content-Type": "text/plain"}),
            "latin": api(http.url + "/latin"),
            "expected": api(http.url + "/gone", expected_status=404),
        },
        "--param=who=Zoë & co",
    )
    assert (run.output("get"), run.output("use")) == ('{"total": 7}', "7")
    assert json.loads(run.output("hook")) == {"who": "Zoë & co", "count": 2}
    assert [run.output(task) for task in ("form", "latin", "expected")] == ["a=1", "é", "never there"]
    seen = {request.path: request for request in http.requests}
    get = seen["/orders?who=Zo%C3%AB%20%26%20co"]
    assert (get.method, get.headers["Authorization"]) == ("GET", "Bearer t0ken-value")
    assert get.headers["X-Who"].encode("latin-1").decode() == "Zoë & co"
    assert (seen["/hook"].method, seen["/hook"].headers["Content-Type"]) == ("POST", "application/json")
    assert (seen["/"].method, seen["/"].headers.get_all("Content-Type")) == ("PUT", ["text/plain"])


def test_each_failure_is_one_clear_line(run_tasks, http):
    http.replies["/broken"] = (500, "the disk is full")
    http.replies["/loop"] = (302, "", {"Location": "/loop"})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        run = run_tasks(
            {
                "status": api(http.url + "/broken"),
                "refused": api(f"http://127.0.0.1:{free_port()}/hooks/private-path"),
                "loop": api(http.url + "/loop"),
                "no_scheme": api("{where}"),
                "header": api(http.url + "/header", headers={"X-Note": "{note}"}),
                "silent": api(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout="300ms"),
            },
            "--param=note=one\r\nX-Other: two",
            "--param=where=nowhere",
        )
    assert f"GET {http.url} answered 500 Internal Server Error, not 2xx" in run.failure("status")
    assert "the disk is full" in run.log("status")
    assert "Connection refused" in run.failure("refused")
    assert "private-path" not in run.failure("refused")
    assert "more than 20 redirects" in run.failure("loop")
    assert "http://" in run.failure("no_scheme")
    assert "header" in run.failure("header")
    assert "/header" not in [request.path for request in http.requests]
    assert run.failure("silent")


def test_headers_follow_a_redirect_only_within_their_origin(run_tasks, http):
    with http_server() as other:
        http.replies["/near"] = (307, "", {"Location": "/landed"})
        http.replies["/far"] = (307, "", {"Location": other.url})
        keys = {"method": "POST", "body": "kept", "token": "t0ken-value", "headers": {"X-Key": "k3y-value"}}
        run = run_tasks({"near": api(http.url + "/near", **keys), "far": api(http.url + "/far", **keys)})
    assert run.output("near") == run.output("far") == "kept"
    landed = next(request for request in http.requests if request.path == "/landed")
    assert landed.headers["X-Key"] == "k3y-value"
    assert [other.requests[0].headers[name] for name in ("X-Key", "Authorization")] == [None, None]


def test_certificates_are_checked(run_tasks, certificate):
    with http_server(certificate.context) as server:
        server.replies["/"] = (200, "secure")
        run = run_tasks(
            {
                "unknown": api(server.url),
                "by_key": api(server.url, ca_file=certificate.authority),
                "by_variable": api(server.url, env={"SSL_CERT_FILE": certificate.authority}),
            }
        )
    assert "certificate verify failed" in run.failure("unknown")
    assert run.output("by_key") == run.output("by_variable") == "secure"


def test_data_stays_data_in_forms_and_xml(run_tasks, http):
    def post(content_type, body):
        return {"type": "webhook", "url": http.url, "headers": {"Content-Type": content_type}, "body": body}

    value, form = "a&admin=1 +%é\r\n</v>\"'", "application/x-www-form-urlencoded; charset=utf-8"
    tasks = {
        "text": post(form, "v={value}&n=1&n=2"),
        "mapping": post(form, {"v": "{value}", "n": [1, 2]}),
        "xml": post("text/xml", '<v at="{value}">{value}</v>'),
    }
    run_tasks(tasks, f"--param=value={value}", max_parallel_tasks=1)
    text, mapping, xml = (request.body.decode() for request in http.requests)
    assert parse_qs(text) == parse_qs(mapping) == {"v": [value], "n": ["1", "2"]}
    assert fromstring(xml).text == fromstring(xml).get("at") == value
