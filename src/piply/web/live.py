"""Keeps open pages current, at a cost that does not grow with how many there are.

One poller watches the state while anyone listens, and its events only say that something changed. One
thread renders, so pages never crowd the scheduler out of the interpreter, and viewers share its work.
"""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, TypeVar

from starlette.responses import Response

from piply.errors import PiplyError
from piply.operations.project import Project

Result = TypeVar("Result")

_STEP = 0.2
_SHORTEST_PAUSE = 0.6
_LONGEST_SILENCE = 15.0
_REST_PER_SECOND_OF_WORK = 5
_SHELF_LIFE = 1.0
"""A page also shows what is not in the database: the time, logs, artifacts and locks."""
_MOST_KEPT = 64


class _Rendering(NamedTuple):
    response: Response
    began: float


class Live:
    def __init__(self, project: Project, stopping: threading.Event) -> None:
        self._project = project
        self._stopping = stopping
        self._thread = ThreadPoolExecutor(1, "pages")
        self._listeners: set[asyncio.Event] = set()
        self._poller: asyncio.Task[None] | None = None
        self._kept: dict[Hashable, _Rendering] = {}
        self._changed_at = self._announced_at = -math.inf
        self._work = 0.0

    async def events(self) -> AsyncIterator[str]:
        """The first comes at once, for whatever happened between a page's rendering and its listening."""
        news = asyncio.Event()
        self._listeners.add(news)
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            while not self._stopping.is_set():
                yield "data: changed\n\n"
                await news.wait()
                news.clear()
        finally:
            self._listeners.discard(news)

    async def shared(self, key: Hashable, render: Callable[[], Response], *, is_refresh: bool) -> Response:
        """A rendering that is current or, for a page that refreshes itself, as new as the last event."""
        asked_at = time.monotonic()

        def find_or_render() -> Response:
            news_at = self._announced_at if is_refresh and self._listeners else self._last_change()
            kept = self._kept.pop(key, None)
            if kept is None or kept.began < min(asked_at, max(news_at, asked_at - _SHELF_LIFE)):
                began, effort = time.monotonic(), time.thread_time()
                kept = _Rendering(render(), began)
                self._work += time.thread_time() - effort
            recent = [item for item in self._kept.items() if item[1].began >= asked_at - _SHELF_LIFE]
            self._kept = dict([*recent[-_MOST_KEPT:], (key, kept)])
            return kept.response

        return await self._on_thread(find_or_render)

    async def _poll(self) -> None:
        while self._listeners and not self._stopping.is_set():
            await asyncio.sleep(_STEP)
            silence = time.monotonic() - self._announced_at
            # Pages that are costly to render hear of changes less often.
            if silence < min(_LONGEST_SILENCE, max(_SHORTEST_PAUSE, self._work * _REST_PER_SECOND_OF_WORK)):
                continue
            if await self._on_thread(self._last_change) > self._announced_at or silence > _LONGEST_SILENCE:
                self._announce()
        self._announce()  # ends the streams, so that a stop need not wait for them

    def _announce(self) -> None:
        self._announced_at, self._work = time.monotonic(), 0.0
        for news in self._listeners:
            news.set()

    def _last_change(self) -> float:
        with suppress(PiplyError):  # a state that cannot be read is news too
            if not self._project.db.changed_elsewhere():
                return self._changed_at
        self._changed_at = time.monotonic()
        return self._changed_at

    async def _on_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
