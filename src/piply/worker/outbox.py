"""Sends logs as they grow and, when an attempt has ended, its files and its exit.

A run's stream is capped by waiting, never by dropping: what does not fit stays on this machine's disk.
"""

import os
import time
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from piply.runner.remote import files
from piply.runner.remote.broker import Broker
from piply.runner.remote.messages import End, Piece, Start, pack
from piply.store.folder import StateFolder
from piply.supervisor.protocol import Exit
from piply.worker.supplies import Supplies

_PIECE = 1 << 18
_STREAM_CAP = 256
_CROWDED_CAP = 2  # once half of `maxmemory` is used: a full Redis renews no lease
_NOTABLE = 1 << 12  # bytes in a turn, which make it ask how full Redis is
_PIECES_A_TURN = 8  # so that the lease is renewed in between, on a slow link too
_LOG_INTERVAL = 0.1
_STREAM_LIFE = 30 * 24 * 3600


class _Post:
    def __init__(self, start: Start) -> None:
        self.start = start
        self.logs: list[str] = []
        self.files: dict[str, list[int]] = {}
        self.sent: Counter[str] = Counter()
        self.exit: Exit | None = None
        self.ended_at = 0.0


class _Room(NamedTuple):
    """How long the streams that matter are, and may be."""

    lengths: dict[str, int]
    cap: int


class Outbox:
    def __init__(self, folder: StateFolder, broker: Broker, supplies: Supplies) -> None:
        self.streaming = False
        """The last turn sent a part of what there is. While the owner takes nothing, it sends nothing."""
        self._folder = folder
        self._broker = broker
        self._supplies = supplies
        self._running: dict[str, _Post] = {}
        self._ended: dict[str, _Post] = {}
        self._room = _Room({}, _STREAM_CAP)
        self._logs_at = 0.0

    def __contains__(self, token: str) -> bool:
        return token in self._ended

    def unsent(self) -> list[Start]:
        return [post.start for post in self._ended.values()]

    def follow(self, start: Start) -> None:
        post = self._running[start.token] = _Post(start)
        post.logs.append(f"runs/{start.attempt.key}.log")

    def end(self, start: Start, exit: Exit) -> None:
        post = self._running.pop(start.token, None)
        if post:
            post.files = self._supplies.made_by(start.attempt, exit)
        post = self._ended[start.token] = post or _Post(start)
        post.exit, post.ended_at = exit, time.monotonic()

    def send(self) -> None:
        """Nothing counts as sent until the broker has all of a turn's reports."""
        posts = list(self._ended.values())
        if self.streaming or time.monotonic() >= self._logs_at:
            self._logs_at = time.monotonic() + _LOG_INTERVAL
            posts += self._running.values()
        turn = _Turn(self._folder, self._broker, self._room)
        for post in posts:
            turn.add(post)
        self._room = turn.execute()
        self.streaming = turn.behind and bool(turn.written)
        for post in turn.done:
            del self._ended[post.start.token]
            self._supplies.note_shared(post.files)
            for log in post.logs:
                with suppress(FileNotFoundError):
                    os.unlink(f"{self._folder.path}/{log}")


class _Turn:
    """One round trip's worth of reports."""

    def __init__(self, folder: StateFolder, broker: Broker, room: _Room) -> None:
        self.behind = False
        self.done: list[_Post] = []
        self.written: set[str] = set()
        self._folder = folder
        self._broker = broker
        self._lengths, self._cap = Counter(room.lengths), room.cap
        self._pipeline: Any = broker.redis.pipeline()  # a transaction, so that no end passes a refused piece
        self._bytes_left = _PIECES_A_TURN * _PIECE
        self._offsets: list[tuple[_Post, str, int]] = []
        self._held: set[str] = set()

    def add(self, post: _Post) -> None:
        run_id = post.start.attempt.run_id
        if post.files and run_id in self._held:
            return  # in order, or an older copy of a file could land on a newer one
        sendable = files.versions(self._folder, post.logs) | post.files
        if not all(self._add_file(post, path, size) for path, (size, *_) in sendable.items()):
            self.behind = True
            self._held.update([run_id] if post.files else [])
        elif post.exit:
            self._add(run_id, End(post.start.token, post.exit, post.files, time.monotonic() - post.ended_at))
            self.done.append(post)

    def execute(self) -> _Room:
        for run_id in self.written:
            self._pipeline.expire(self._broker.key("run", run_id), _STREAM_LIFE)
            self._pipeline.publish(self._broker.key("news"), run_id)
        runs = [run_id for run_id, length in self._lengths.items() if length > 1]
        for run_id in runs:
            self._pipeline.xlen(self._broker.key("run", run_id))
        if measures := self._cap < _STREAM_CAP or self._bytes_left < _PIECES_A_TURN * _PIECE - _NOTABLE:
            self._pipeline.info("memory")
        answers = self._pipeline.execute()
        cap = _cap_for(answers.pop()) if measures else self._cap
        for post, path, offset in self._offsets:
            post.sent[path] = offset
        return _Room(dict(zip(runs, answers[len(answers) - len(runs) :], strict=True)), cap)

    def _add_file(self, post: _Post, path: str, size: int) -> bool:
        run_id, offset = post.start.attempt.run_id, post.sent[path]
        while offset < size:
            if self._bytes_left <= 0 or self._lengths[run_id] >= self._cap:
                return False
            data = self._read(path, offset, min(_PIECE, size - offset))
            if not data:  # a task that is still running has replaced it, and will send it when it ends
                post.files.pop(path, None)
                break
            self._add(run_id, Piece(post.start.token, path, offset), data)
            offset += len(data)
            self._bytes_left -= len(data)
            self._offsets.append((post, path, offset))
        return True

    def _read(self, path: str, offset: int, size: int) -> bytes:
        with suppress(OSError), open(f"{self._folder.path}/{path}", "rb") as file:
            file.seek(offset)
            return file.read(size)
        return b""

    def _add(self, run_id: str, report: Piece | End, data: bytes = b"") -> None:
        self._pipeline.xadd(self._broker.key("run", run_id), {"report": pack(report), "data": data})
        self._lengths[run_id] += 1
        self.written.add(run_id)


def _cap_for(memory: dict[str, int]) -> int:
    return _CROWDED_CAP if 0 < memory.get("maxmemory", 0) < 2 * memory["used_memory"] else _STREAM_CAP
