"""Lists remote folders by speaking SFTP version 3 through the system's ssh.

ssh brings the user's configuration, agent and known hosts. The `sftp` program would too, but it prints
times to the minute and names ambiguously. No shell runs on the other side.
"""

import io
import os
import stat
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlsplit

from piply.errors import InputError, PiplyError
from piply.manifest.resource import Spec
from piply.sensors.tree import Kind, Listing
from piply.store.sensors import Stamp
from piply.tasks import ssh
from piply.tasks.host import HostScope

_INIT, _VERSION, _CLOSE, _OPENDIR, _READDIR, _STAT, _STATUS = 1, 2, 4, 11, 12, 17, 101
_OK, _END_OF_FILE, _NO_SUCH_FILE = 0, 1, 2
_HAS_SIZE, _HAS_OWNER, _HAS_MODE, _HAS_TIMES, _HAS_EXTENSIONS = 1, 2, 4, 8, 1 << 31
_LARGEST_PACKET = 1 << 24


def address(spec: Spec, scope: HostScope) -> tuple[Spec, str]:
    """The keys for ssh, and the remote path."""
    path = scope.text(spec["path"])
    if not path.startswith("sftp://"):
        return spec, path
    authority, slash, rest = path.removeprefix("sftp://").partition("/")
    url = urlsplit(f"//{authority}")
    if url.password is not None:
        raise InputError("an sftp:// path cannot hold a password: log in with `key_file` or an ssh agent")
    if not (url.hostname and slash):
        raise InputError("an sftp:// path needs a host and a path, as in sftp://user@host/inbox")
    named = {"host": url.hostname, "user": unquote(url.username or ""), "port": url.port}
    from_home = rest == "~" or rest.startswith("~/")
    return spec | {key: value for key, value in named.items() if value}, (
        f".{rest[1:]}" if from_home else f"/{rest}"
    )


@contextmanager
def connect(spec: Spec, scope: HostScope, timeout: float) -> Iterator["RemoteTree"]:
    *options, destination = ssh.client(spec, scope)
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [*options, "-s", destination, "sftp"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=scope.process_environment(),
        ) as process,
    ):
        deadline = threading.Timer(timeout, process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            yield RemoteTree(process)
        except (EOFError, BrokenPipeError):
            process.wait()
            errors.seek(0)
            said = " ".join(errors.read().decode(errors="replace").strip().splitlines()[-2:])
            raise PiplyError(f"cannot reach {destination}: {said or 'the connection ended'}") from None
        finally:
            deadline.cancel()
            process.kill()


class _Packet(io.BytesIO):
    def number(self, size: int = 4) -> int:
        return int.from_bytes(self.read(size))

    def string(self) -> bytes:
        return self.read(self.number())

    def attributes(self) -> tuple[int, Stamp]:
        """A file's mode and its stamp."""
        flags = self.number()
        size = self.number(8) if flags & _HAS_SIZE else 0
        self.read(8 if flags & _HAS_OWNER else 0)
        mode = self.number() if flags & _HAS_MODE else stat.S_IFREG
        _, modified = (self.number(), self.number()) if flags & _HAS_TIMES else (0, 0)
        for _ in range(2 * self.number(4 if flags & _HAS_EXTENSIONS else 0)):
            self.string()
        return mode, Stamp(size, modified, modified, 0)


class RemoteTree:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        self._requests, self._replies = process.stdin, process.stdout
        if self._exchange(struct.pack(">BI", _INIT, 3)).number(1) != _VERSION:
            raise PiplyError("the server does not speak SFTP")

    def kind(self, path: str) -> Kind | None:
        found = self._stat(path)
        return found and ("folder" if stat.S_ISDIR(found[0]) else "file")

    def listing(self, folder: str, wanted: Callable[[str], object]) -> Listing:
        files, subfolders = {}, []
        for name, mode, stamp in self._entries(folder):
            if stat.S_ISDIR(mode):
                subfolders.append(name)
            elif wanted(name):
                if stat.S_ISLNK(mode):
                    mode, stamp = self._stat(os.path.join(folder, name)) or (0, stamp)
                if stat.S_ISREG(mode):
                    files[name] = stamp
        return files, subfolders

    def _entries(self, folder: str) -> Iterator[tuple[str, int, Stamp]]:
        handle = self._ask(_OPENDIR, os.fsencode(folder), folder).string()
        while names := self._ask(_READDIR, handle, folder).read():
            reply = _Packet(names)
            for _ in range(reply.number()):
                name, _long_form = os.fsdecode(reply.string()), reply.string()
                mode, stamp = reply.attributes()
                if name not in (".", "..") and "/" not in name:
                    yield name, mode, stamp
        self._ask(_CLOSE, handle, folder)

    def _stat(self, path: str) -> tuple[int, Stamp] | None:
        with suppress(FileNotFoundError):
            return self._ask(_STAT, os.fsencode(path), path).attributes()
        return None

    def _ask(self, request: int, argument: bytes, path: str) -> _Packet:
        """The body of the reply, which is empty for a plain success and for the end of a listing."""
        reply = self._exchange(struct.pack(">BII", request, 0, len(argument)) + argument)
        kind, _request_id = reply.number(1), reply.number()
        if kind != _STATUS:
            return reply
        code, message = reply.number(), reply.string().decode(errors="replace")
        if code in (_OK, _END_OF_FILE):
            return _Packet()
        raise (FileNotFoundError if code == _NO_SUCH_FILE else OSError)(0, message, path)

    def _exchange(self, packet: bytes) -> _Packet:
        self._requests.write(len(packet).to_bytes(4) + packet)
        size = int.from_bytes(self._read(4))
        if size > _LARGEST_PACKET:
            raise PiplyError("the server's answer is not SFTP: does the account's shell print at login?")
        return _Packet(self._read(size))

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self._replies.read(size - len(data))):
                raise EOFError
            data += more
        return data
