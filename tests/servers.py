"""Real servers on loopback, as fixtures: `http`, `smtp`, `sshd` and `postgres`.

A folder's conftest.py imports the ones that its tests use.
"""

import email
import email.policy
import getpass
import glob
import os
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.driver import eventually, program

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


@contextmanager
def daemon(argv, log, is_ready, stop_signal=signal.SIGTERM, **options):
    with log.open("w") as output, subprocess.Popen(argv, stdout=output, stderr=output, **options) as process:
        try:
            eventually(lambda: is_ready() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.send_signal(stop_signal)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """`.context` serves a certificate for loopback. Clients trust it with SSL_CERT_FILE=`.authority`."""
    import trustme

    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(LOOPBACK, "localhost").configure_cert(context)
    file = tmp_path_factory.mktemp("tls") / "authority.pem"
    authority.cert_pem.write_to_path(file)
    return SimpleNamespace(context=context, authority=str(file))


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        self.server.requests.append(request)
        reply = self.server.replies.get(self.path.partition("?")[0], (200, body))
        status, content, *headers = reply(request) if callable(reply) else reply
        content = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers[0] if headers else {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def http_server(tls=None):
    with ThreadingHTTPServer((LOOPBACK, 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{server.server_port}"
        server.requests, server.replies = [], {}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def http():
    """Serves `.url`, records `.requests`, and echoes each body.

    `.replies[path]` is another answer: `(status, body[, headers])`, or a function of the request.
    """
    with http_server() as server:
        yield server


@pytest.fixture
def smtp(certificate):
    """Ports `.plain`, `.starttls` and `.implicit`; `.user`, `.password`; the `.messages` and `.logins`."""
    from aiosmtpd.controller import Controller
    from aiosmtpd.smtp import AuthResult

    server = SimpleNamespace(user="robot@example.com", password="correct hörse", messages=[], logins=[])
    server.authority = certificate.authority

    class Mailbox:
        async def handle_RCPT(self, _server, _session, envelope, address, _options):  # noqa: N802
            if address.startswith("nobody@"):
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
            server.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    def check(_server, _session, _envelope, _mechanism, given):
        server.logins.append((given.login.decode(), given.password.decode()))
        accepted = server.logins[-1] == (server.user, server.password)
        return AuthResult(success=accepted, handled=False)

    kinds = {
        "plain": {},
        "starttls": {"tls_context": certificate.context},
        "implicit": {"ssl_context": certificate.context},
    }
    with ExitStack() as running:
        for kind, options in kinds.items():
            setattr(server, kind, port := free_port())
            options |= {"authenticator": check, "auth_require_tls": False, "server_hostname": "localhost"}
            controller = Controller(Mailbox(), LOOPBACK, port, ready_timeout=60, **options)
            controller.start()
            running.callback(controller.stop)
        yield server


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    """`.host`, `.port`, `.user` and `.key_file`.

    ssh ignores HOME, so `.ssh_binary` is a client that knows this host's key and reads none of the
    user's files. It is named `ssh`, so its folder can lead PATH. `.stranger_binary` knows no host.
    """
    server, client, keygen = program("sshd", "/usr/sbin"), program("ssh"), program("ssh-keygen")
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for key in ("host_key", "user_key"):
        subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"[{LOOPBACK}]:{port} {(folder / 'host_key.pub').read_text()}")
    for name, known in (("ssh", folder / "known_hosts"), ("stranger", "/dev/null")):
        options = f"-F /dev/null -o UserKnownHostsFile={known} -o IdentityAgent=none -o IdentitiesOnly=yes"
        (folder / name).write_text(f'#!/bin/sh\nexec {client} {options} "$@"\n')
        (folder / name).chmod(0o755)
    (folder / "config").write_text(
        f"ListenAddress {LOOPBACK}:{port}\nHostKey {folder}/host_key\nSetEnv HOME={folder}\n"
        f"AuthorizedKeysFile {folder}/user_key.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        "MaxStartups 100\nKexAlgorithms curve25519-sha256\nSubsystem sftp internal-sftp\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    log = folder / "log"
    with daemon([server, "-D", "-e", "-f", folder / "config"], log, lambda: "listening" in log.read_text()):
        yield SimpleNamespace(
            host=LOOPBACK,
            port=port,
            user=getpass.getuser(),
            key_file=str(folder / "user_key"),
            ssh_binary=str(folder / "ssh"),
            stranger_binary=str(folder / "stranger"),
        )


@pytest.fixture(scope="session")
def postgres():
    """`.url`, `.port`, `.password`, and `.query(sql)`, which returns the rows."""
    import psycopg

    folders = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
    initdb, server = program("initdb", *folders), program("postgres", *folders)
    port, password = free_port(), "elephant-memory"
    url = f"postgresql://piply:{password}@{LOOPBACK}:{port}/postgres"

    def query(sql, *values):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else None

    # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="piply-postgres-") as name:
        folder, options = Path(name), {"cwd": name}
        (folder / "password").write_text(password)
        if os.geteuid() == 0:
            options["user"] = "nobody"
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        setup = ["-D", "data", "-U", "piply", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8"]
        subprocess.run(
            [initdb, *setup, "--no-sync", "--no-locale"], check=True, capture_output=True, **options
        )
        argv, log = [server, "-D", "data", "-F", "-h", LOOPBACK, "-p", str(port), "-k", ""], folder / "log"
        with daemon(
            argv, log, lambda: "ready to accept" in log.read_text(), stop_signal=signal.SIGINT, **options
        ):
            yield SimpleNamespace(url=url, port=port, password=password, query=query)
