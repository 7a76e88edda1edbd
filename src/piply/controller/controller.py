"""One controller's life: its lock, its reconcilers' threads, and the runner on the calling thread."""

import math
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from piply.controller.reconciler import Health, Loop, Reconciler, log
from piply.operations.control import Manner
from piply.operations.project import Project
from piply.runner import results
from piply.runner.ownership import HEARTBEAT_INTERVAL, Owner
from piply.runner.remote import address
from piply.runner.runner import Runner
from piply.store import doorbell, locks, runs, settings

_THREAD_PATIENCE = 2.0


class Controller:
    """Holds the controller's lock from construction until `close`."""

    def __init__(self, project: Project) -> None:
        project.create()
        self._project = project
        self._lock = locks.Lock(project.folder, locks.CONTROLLER)
        with project.db.transaction():
            settings.put(project.db, settings.STOP, {})
        self._started_at = project.clock()
        self._beat_at = -math.inf
        self._runner: Runner | None = None
        self._stop: Manner | None = None
        self._stop_heard = False
        self.loops: list[Loop] = []
        self.url: str | None = None

    def add(self, reconcilers: Iterable[Reconciler]) -> None:
        self.loops += [Loop(self._project, reconciler) for reconciler in reconcilers]

    def stop(self) -> None:
        """Leave running tasks to the next controller. Safe from a signal handler."""
        self._stop = "leave"
        if self._runner:
            self._runner.wake()

    def run(self) -> None:
        """Reconcile until asked to stop."""
        db, folder = self._project.db, self._project.folder
        with closing(Runner(db, Owner(folder, "all"))) as self._runner, self._threads(self._runner):
            if address.configured(folder):
                self._runner.watch_workers()
            health = Health(self._project, "runs")
            while self._stop != "leave":
                # No retry would bring these back.
                db.ensure_in_place()
                self._lock.ensure_in_place()
                self._runner.owner.ensure_recognised()
                try:
                    again = self._turn(self._runner, self._project.clock())
                    health.succeeded()
                    self._runner.wait(again - self._project.clock())
                except Exception as error:
                    self._pause(health.failed(error))

    def close(self) -> None:
        self._lock.release()

    def _turn(self, runner: Runner, now: float) -> float:
        if abs(now - self._beat_at) >= HEARTBEAT_INTERVAL or self._stop_heard:
            self._check_in(runner, now)
        again = runner.turn(now)
        if self._stop == "leave" or (self._stop and not runner.busy):
            self.stop()
        return again

    def _check_in(self, runner: Runner, now: float) -> None:
        """Beat, and take up a request to stop."""
        db = self._project.db
        self._stop_heard = False
        request = settings.get(db, settings.STOP)
        if request and self._stop != "leave":
            self._stop, runner.admitting = request["manner"], False
        with db.transaction():
            beat = {"pid": os.getpid(), "url": self.url, "started_at": self._started_at, "time": now}
            settings.put(db, settings.HEARTBEAT, beat)
            if self._stop == "cancel":
                for run in runs.active(db, status="running"):
                    if run.owner == runner.owner.name:
                        results.cancel(
                            db, run, now, f"{request['author']} stopped the controller with --cancel"
                        )
                runner.survey_soon()
        self._beat_at = now

    def _pause(self, seconds: float) -> None:
        # Not on the runner's descriptors: what failed may have left them readable.
        for _ in range(math.ceil(seconds * 10)):
            if self._stop != "leave":
                time.sleep(0.1)

    @contextmanager
    def _threads(self, runner: Runner) -> Iterator[None]:
        with ExitStack() as stack:
            bell = stack.enter_context(closing(doorbell.Doorbell(self._project.folder)))
            done = threading.Event()
            listener = threading.Thread(
                target=self._listen, args=(bell, runner, done), name="doorbell", daemon=True
            )
            for thread in (listener, *self.loops):
                thread.start()
                stack.callback(thread.join, _THREAD_PATIENCE)
            stack.callback(bell.nudge)
            stack.callback(done.set)
            for loop in self.loops:
                stack.callback(loop.stop)
            yield
            log.info("stopping")

    def _listen(self, bell: doorbell.Doorbell, runner: Runner, done: threading.Event) -> None:
        while not done.is_set():
            topics = bell.wait()
            self._stop_heard |= "stop" in topics
            if topics & {"runs", "pipelines", "stop"}:
                runner.wake()
            for loop in self.loops:
                if not topics.isdisjoint(loop.reconciler.topics):
                    loop.wake()
