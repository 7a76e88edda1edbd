"""A worker's loop: claim what it is sent, run it under one supervisor, and report."""

import logging
import os
import socket
import threading
import time
from collections import OrderedDict, deque
from contextlib import suppress
from itertools import islice

from redis import RedisError

from piply import __version__
from piply.errors import StateError
from piply.runner.bell import Bell
from piply.runner.local import LocalExecutor
from piply.runner.remote.broker import Broker
from piply.runner.remote.messages import Cancel, Dismiss, Start
from piply.store.folder import StateFolder
from piply.store.roster import Worker
from piply.supervisor.protocol import Exit
from piply.worker.inbox import Inbox
from piply.worker.lease import Lease
from piply.worker.outbox import Outbox
from piply.worker.supplies import Supplies

_GLANCE = 0.1
_HURRY = 0.005
_REMEMBERED = 100_000
_SWEEP_INTERVAL = 60.0
_GROUP_PATIENCE = 3600.0  # an owner that dies dismisses no group

log = logging.getLogger("piply")


class Node:
    def __init__(
        self,
        folder: StateFolder,
        url: str,
        *,
        name: str,
        queue: str,
        slots: int,
        lease: float,
        git: str | None,
    ) -> None:
        self.broker = Broker(url)
        try:
            self.broker.check()
        except RedisError as error:
            raise StateError(self.broker.explain(error)) from None
        worker_id, host = f"{name}.{os.urandom(4).hex()}", socket.gethostname()
        worker = Worker(worker_id, name, queue, slots, "ready", 0, lease, host, __version__, time.time())
        self._bell = Bell()
        self._supplies = Supplies(folder, self.broker, git)
        self._executor = LocalExecutor(folder, self._bell.ring)
        self._lease = Lease(worker, self.broker, self._executor, self._lapse)
        self._inbox = Inbox(self.broker, worker_id, self._bell.ring)
        self._outbox = Outbox(folder, self.broker, self._supplies)
        # An order moves through these three, by its token, and then to the outbox.
        self._unclaimed: dict[str, Start] = {}
        self._fetching: dict[str, Start] = {}
        self._running: dict[str, Start] = {}
        self._tokens: dict[str, str] = {}  # of the running, by key
        self._fetched: deque[tuple[str, str | None]] = deque()
        self._interruptions: dict[str, str] = {}
        # With this, an attempt starts at most once even if the broker loses its claim.
        self._past: OrderedDict[str, bool] = OrderedDict()  # token: whether it was claimed
        self._groups: dict[str, float] = {}  # when a member last ended
        self._stops = 0
        self._problem: str | None = None
        self._sweep_at = 0.0

    def stop(self) -> None:
        """Finish the running tasks first or, asked again, interrupt them. Safe from a signal handler."""
        self._stops += 1
        self._bell.ring()

    def run(self) -> None:
        while not self._is_done():
            self._heed_stops()
            self._take_orders()
            self._collect()
            self._talk()
            self._executor.flush()
            self._sweep()
            self._bell.wait(self._executor.descriptors(), self._patience())
        self._executor.close()
        with suppress(RedisError):
            self._lease.give_up()

    def _is_done(self) -> bool:
        if not self._stops or self._unclaimed or self._fetching or self._running:
            return False
        return not self._outbox.unsent() or self._stops > 1

    def _patience(self) -> float:
        if self._problem:
            return _GLANCE
        if self._outbox.streaming:
            return _HURRY
        is_busy = self._running or self._stops or self._outbox.unsent()
        return _GLANCE if is_busy else self._lease.renew_at - time.monotonic()

    def _heed_stops(self) -> None:
        if self._stops and self._lease.worker.state == "ready":
            log.info(
                "taking no more tasks, and waiting for %d; stop it again to end them", len(self._running)
            )
            self._lease.drain()
        if self._stops > 1:
            self._interrupt_all("its worker was stopped")

    def _take_orders(self) -> None:
        while self._inbox.orders:
            order = self._inbox.orders.popleft()
            if isinstance(order, Cancel):
                self._cancel(order.token)
            elif isinstance(order, Dismiss):
                self._dismiss(order.unit)
            elif not any(order.token in held for held in (self._fetching, self._running, self._outbox)):
                self._admit(order)
        if self._stops:
            self._hand_back()

    def _admit(self, start: Start) -> None:
        key = start.attempt.key
        if self._past.get(start.token):
            # The owner reads this only if the true exit, which was sent before it, is gone.
            self._outbox.end(start, Exit(key, "interrupted", "the broker lost its result"))
        elif start.token in self._past or start.term != self._lease.worker.term:
            self._outbox.end(start, Exit(key, "unstarted"))
        else:
            self._unclaimed[start.token] = start

    def _talk(self) -> None:
        try:
            self._lease.keep()
            self._claim()
            self._outbox.send()
        except RedisError as error:
            if not self._problem:
                log.warning("%s", self.broker.explain(error))
            self._problem = str(error)
        else:
            if self._problem and self._is_reachable():
                log.info("the broker is back")
                self._problem = None

    def _is_reachable(self) -> bool:
        with suppress(RedisError):
            return bool(self.broker.redis.ping())
        return False

    def _claim(self) -> None:
        # Only two owners at once can send more than there are slots for.
        free = self._lease.worker.slots - len(self._running) - len(self._fetching)
        if not (tokens := list(islice(self._unclaimed, free))):
            return
        for token, is_ours in zip(tokens, self.broker.claim(tokens, self._lease.worker.id), strict=True):
            start = self._unclaimed.pop(token)
            self._remember(token, is_ours)
            if not is_ours:
                self._outbox.end(start, Exit(start.attempt.key, "unstarted"))
            elif self._supplies.are_here(start):
                self._start(start)
            else:
                self._fetching[token] = start
                threading.Thread(target=self._fetch, args=[start], daemon=True).start()
        self._executor.flush()

    def _remember(self, token: str, claimed: bool) -> None:
        self._past[token] = claimed
        if len(self._past) > _REMEMBERED:
            self._past.popitem(last=False)

    def _fetch(self, start: Start) -> None:
        failure = None
        try:
            self._supplies.fetch(start, lambda: start.token in self._fetching)
        except Exception as error:  # or the attempt would never end
            failure = str(error) or type(error).__name__
        self._fetched.append((start.token, failure))
        self._bell.ring()

    def _start(self, start: Start) -> None:
        self._running[start.token], self._tokens[start.attempt.key] = start, start.token
        self._outbox.follow(start)
        self._executor.start(start.attempt, self._executor.place(start.attempt.task), start.time_left)

    def _collect(self) -> None:
        while self._fetched:
            token, failure = self._fetched.popleft()
            if (start := self._fetching.pop(token, None)) and failure:
                self._end(start, Exit(start.attempt.key, "failed", failure))
            elif start:
                self._start(start)
        exits = self._executor.poll()
        for exit in exits:
            self._end(self._running.pop(self._tokens.pop(exit.key)), exit)
        self._executor.acknowledge([exit.key for exit in exits])

    def _end(self, start: Start, exit: Exit) -> None:
        interruption = self._interruptions.pop(start.token, None)
        if interruption and exit.status == "cancelled":
            exit = exit._replace(status="interrupted", reason=interruption)
        elif exit.status == "failed" and exit.exit_code is None and exit.started_at is None:
            # What is missing is missing here, which the reader may not think of.
            exit = exit._replace(reason=f"on the worker {self._lease.worker.name}: {exit.reason}")
        if start.attempt.member:
            self._groups[start.attempt.member["unit"]] = time.monotonic()
        self._outbox.end(start, exit)

    def _cancel(self, token: str) -> None:
        if start := self._unclaimed.pop(token, None) or self._fetching.pop(token, None):
            self._remember(token, True)
            self._end(start, Exit(start.attempt.key, "cancelled"))
        elif start := self._running.get(token):
            self._executor.cancel(start.attempt.key)

    def _dismiss(self, unit: str) -> None:
        self._groups.pop(unit, None)
        self._executor.dismiss(unit)

    def _hand_back(self) -> None:
        while self._unclaimed:
            token, start = self._unclaimed.popitem()
            self._remember(token, False)
            self._outbox.end(start, Exit(start.attempt.key, "unstarted"))

    def _lapse(self) -> None:
        log.warning("the lease has lapsed, which ends %d running tasks", len(self._running))
        self._hand_back()
        self._interrupt_all("its worker lost touch with the broker")

    def _interrupt_all(self, reason: str) -> None:
        for token in {*self._fetching, *self._running} - self._interruptions.keys():
            self._interruptions[token] = reason
            self._cancel(token)

    def _sweep(self) -> None:
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + _SWEEP_INTERVAL
            self._supplies.sweep([*self._fetching.values(), *self._running.values(), *self._outbox.unsent()])
            self._executor.sweep(())
            for unit, ended_at in list(self._groups.items()):
                if time.monotonic() > ended_at + _GROUP_PATIENCE:
                    self._dismiss(unit)
