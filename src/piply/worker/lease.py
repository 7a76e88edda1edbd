"""A worker's lease: while it holds, no owner gives up on the worker's tasks."""

import math
import time
from collections.abc import Callable

from piply.runner.local import LocalExecutor
from piply.runner.remote.broker import Broker
from piply.store.roster import Worker

# Parts of the lease, counted from before the renewal was sent.
_RENEW = 0.08
_TERMINATE = 0.7
_KILL = 0.85


class Lease:
    """The supervisor is told when it ends, so tasks stop in time even if this process is killed or frozen."""

    def __init__(
        self, worker: Worker, broker: Broker, executor: LocalExecutor, on_lapse: Callable[[], None]
    ) -> None:
        self.worker = worker
        self.renew_at = -math.inf
        self._broker = broker
        self._executor = executor
        self._on_lapse = on_lapse
        self._safe_until = math.inf
        self._epoch: str | None = None

    def drain(self) -> None:
        self.worker, self.renew_at = self.worker._replace(state="draining"), -math.inf

    def keep(self) -> None:
        """Renew it if that is due. Once this returns, it holds."""
        self._notice_lapse()
        while (asked_at := time.monotonic()) >= self.renew_at:
            self._renew()
            if not self._notice_lapse():
                length = self.worker.lease
                self.renew_at, self._safe_until = asked_at + _RENEW * length, asked_at + _TERMINATE * length
                self._executor.lease(self._safe_until, asked_at + _KILL * length)
                self._executor.flush()
                return

    def give_up(self) -> None:
        self._broker.resign(self.worker.id)

    def _renew(self) -> None:
        was_held = self._broker.renew(self.worker)
        earlier, self._epoch = self._epoch, self._broker.epoch()
        # A machine that is suspended counts no time, so only the broker knows that the lease ran out.
        if not was_held and earlier == self._epoch and self._safe_until < math.inf:
            self._safe_until = 0.0
            self._executor.lease(0.0, 0.0)

    def _notice_lapse(self) -> bool:
        if lapsed := time.monotonic() >= self._safe_until:
            self.worker = self.worker._replace(term=self.worker.term + 1)
            self._safe_until, self.renew_at = math.inf, -math.inf
            self._on_lapse()
        return lapsed
