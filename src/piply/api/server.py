"""The listening socket, and the thread that serves it."""

import socket
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from piply.api.access import Access
from piply.controller.reconciler import Loop
from piply.errors import PiplyError
from piply.operations import settings
from piply.operations.project import Project

if TYPE_CHECKING:
    import uvicorn


class Server:
    """Listens from construction on, so early requests wait for `start` instead of failing."""

    def __init__(self, project: Project, host: str, port: int, *, loops: Sequence[Loop] = ()) -> None:
        self._project = project
        self._loops = loops
        self._socket = _listen(host, port)
        address, port = self._socket.getsockname()[:2]
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        try:
            self._access = Access(project.folder, address, settings.environment(project))
        except PiplyError:
            self._socket.close()
            raise
        self._uvicorn: uvicorn.Server | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="http", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._uvicorn:
            self._uvicorn.should_exit = True
        if self._thread.is_alive():
            self._thread.join(timeout=5)
        else:
            self._socket.close()

    def _serve(self) -> None:
        with self._socket:
            import uvicorn

            from piply.api import app

            config = uvicorn.Config(
                app.create(self._project, self._access, self._loops, self._stopping),
                http="h11",
                loop="asyncio",
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=1,
            )
            self._uvicorn = uvicorn.Server(config)
            if not self._stopping.is_set():
                self._uvicorn.run([self._socket])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=1024)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise PiplyError(
            f"cannot listen on {host}:{port}: {cause}. Choose another --host or --port."
        ) from error
    # Connections inherit this. Without it a response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
