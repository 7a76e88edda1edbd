"""The threads of one run. Each takes its next task from the runner's ready queue as it hands in the last.

So no task waits for a hand-over to another thread, and Ctrl-C finds the caller doing nothing but waiting.
"""

import math
import threading
import time
from collections.abc import Callable, Container, Mapping
from contextvars import copy_context

from piply.plan.graph import Node
from piply.runner import limits
from piply.runner.progress import Progress
from piply.runner.ready import Lane, ReadyQueue, Ticket
from piply.supervisor.protocol import Exit

_RUN = 0
_GRACE = 2.0
_INTERRUPTED = "the run was interrupted"


class Crew:
    def __init__(
        self, progress: Progress, size: int, pools: Mapping[str, int], perform: Callable[[Node], Exit]
    ) -> None:
        self._progress, self._perform = progress, perform
        self._queue = ReadyQueue(lambda limit: pools.get(limit[1], math.inf))
        self._queue.open_run(_RUN, size)
        self._lanes: list[Lane] = [
            limits.lane(node.task)[1:] if "pool" in node.task else () for node in progress.nodes
        ]
        self._lock = threading.Lock()
        self._news = threading.Condition(self._lock)
        self._over = threading.Event()
        self._queued = self._idle = 0
        self._fault: BaseException | None = None
        names = (f"piply-{number}" for number in range(1, min(size, len(progress.nodes)) + 1))
        self._threads = {
            name: threading.Thread(target=copy_context().run, args=(self._work, name), name=name, daemon=True)
            for name in names
        }

    def finish(self, nudge: Callable[[], None]) -> None:
        """Wait until every task has ended. `nudge` wakes the functions that sleep in an event loop."""
        try:
            for thread in self._threads.values():
                thread.start()
            self._over.wait()
            if self._fault:
                raise self._fault
        except BaseException:
            self._interrupt(nudge)
            raise
        for thread in self._threads.values():
            thread.join()

    def _work(self, name: str) -> None:
        try:
            ticket = self._exchange(name, None, None)
            while ticket:
                ticket = self._exchange(name, ticket, self._perform(self._progress.nodes[ticket.position]))
        except BaseException as error:
            if self._progress.halt_reason:  # the interruption came just outside the function
                self._give_up({name})
            else:
                self._fault = error
                self._over.set()

    def _exchange(self, name: str, done: Ticket | None, exit: Exit | None) -> Ticket | None:
        # Blocking here would let threads own the lock while they wait for the GIL, and take turns ever after.
        while not self._lock.acquire(blocking=False):
            time.sleep(0)
        try:
            progress, now = self._progress, time.time()
            if done and exit and (task := progress.tasks[done.position]).status == "running":
                self._queue.release(_RUN, done.lane)
                is_cut_short = progress.halt_reason and exit.status == "failed"
                progress.conclude(task, exit._replace(status="cancelled") if is_cut_short else exit, now)
            return self._next(name, now)
        finally:
            self._lock.release()

    def _next(self, name: str, now: float) -> Ticket | None:
        progress, queue = self._progress, self._queue
        for task in progress.take_ready():
            lane = self._lanes[task.position]
            queue.add(Ticket(-task.priority, task.ready_at or now, _RUN, task.position, lane), now)
            self._queued += 1
        while not (progress.finished or progress.halt_reason):
            if ticket := queue.take(now):
                progress.begin(progress.tasks[ticket.position], name, now)
                self._queued -= 1
                if self._queued and self._idle:
                    self._news.notify()
                return ticket
            self._idle += 1
            due = queue.next_delay_end()
            self._news.wait(due and min(due - now, threading.TIMEOUT_MAX))
            self._idle -= 1
            now = time.time()
        self._news.notify_all()
        if progress.finished:
            self._over.set()
        return None

    def _interrupt(self, nudge: Callable[[], None]) -> None:
        """Start nothing more, and raise KeyboardInterrupt in each running function."""
        try:
            with self._lock:
                for task in self._progress.halt(_INTERRUPTED, time.time()):
                    _raise_in(self._threads[str(task.place)])
                self._news.notify_all()
            nudge()
            if not self._progress.finished:
                self._over.wait(_GRACE)
        finally:
            # One that is inside a blocking call gets the exception when that returns.
            self._give_up(self._threads)

    def _give_up(self, threads: Container[str]) -> None:
        with self._lock:
            for task in self._progress.halt(_INTERRUPTED, time.time()):
                if str(task.place) in threads:
                    self._progress.conclude(task, Exit("", "cancelled"), time.time())
            if self._progress.finished:
                self._over.set()


def _raise_in(thread: threading.Thread) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
    )
