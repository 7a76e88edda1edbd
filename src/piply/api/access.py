"""Who may read and who may write. A manifest runs code, so only the API token writes."""

import base64
import hmac
import ipaddress
import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path

from piply.errors import InputError, StateError
from piply.store.folder import StateFolder

_HOST = re.compile(r"(?:\[(?P<address>[^\]]*)\]|(?P<name>[^:]*))(?::\d*)?")


class Access:
    def __init__(self, folder: StateFolder, address: str, environ: Mapping[str, str]) -> None:
        def setting(name: str) -> bytes:
            return os.fsencode(environ.get(name, "").strip())

        given_token = setting("PIPLY_API_TOKEN")
        username, password = setting("PIPLY_AUTH_USERNAME"), setting("PIPLY_AUTH_PASSWORD")
        if bool(username) != bool(password):
            raise InputError("set both PIPLY_AUTH_USERNAME and PIPLY_AUTH_PASSWORD, or neither")
        self._login = username and username + b":" + password
        self._read_token = setting("PIPLY_READ_TOKEN")
        self._token = given_token or _kept_token(folder.path / "token")
        self._open = _is_loopback(address) and not (given_token or self._read_token or self._login)
        self.webhook_secret = setting("PIPLY_WEBHOOK_SECRET")

    def may_write(self, authorization: str) -> bool:
        # Never Basic: a browser would send that by itself, with a request that any other site can start.
        return same(_credential(authorization, "bearer"), self._token)

    def recognizes(self, authorization: str) -> bool:
        """Whether this is any credential that may read."""
        login = _decoded(_credential(authorization, "basic"))
        offered = _credential(authorization, "bearer") or login.partition(b":")[2]
        return any([same(offered, self._token), same(offered, self._read_token), same(login, self._login)])

    def is_open_to(self, host_header: str) -> bool:
        """Whether reading needs no credential. The name shuts out a site that points its DNS at loopback."""
        host = _HOST.fullmatch(host_header)
        return self._open and host is not None and _is_loopback(host["address"] or host["name"] or "")


def same(offered: bytes, secret: bytes) -> bool:
    """Compare in constant time. Nothing matches a secret that isn't set."""
    return bool(secret) and hmac.compare_digest(offered, secret)


def _credential(authorization: str, scheme: str) -> bytes:
    given_scheme, _, value = authorization.partition(" ")
    return value.strip(" ").encode("latin-1") if given_scheme.lower() == scheme else b""


def _decoded(encoded: bytes) -> bytes:
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        return b""


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _kept_token(path: Path) -> bytes:
    try:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            os.fchmod(file.fileno(), 0o600)
            token = file.read().strip()
            if not token:
                token = secrets.token_hex(32).encode()
                file.write(token + b"\n")
    except OSError as error:
        raise StateError(f"cannot keep the API token in {path}: {error.strerror}") from error
    return token
