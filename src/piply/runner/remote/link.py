"""The owner's one thread on the broker: it sends orders until they are claimed, and judges silent workers.

An attempt is handed back as `unstarted` only on proof: its claim was withdrawn, and the broker has lost
nothing since the dispatch. It is `interrupted` only once its worker's lease has run out.
"""

import math
import os
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from redis import RedisError

from piply.errors import InputError, PiplyError
from piply.runner.remote import files
from piply.runner.remote.broker import WITHDRAWN, Broker
from piply.runner.remote.desk import Desk, Flight
from piply.runner.remote.listings import Listings
from piply.runner.remote.messages import Cancel, Dismiss, Start, pack
from piply.runner.remote.reports import Reports
from piply.store.folder import StateFolder
from piply.store.roster import Roster
from piply.supervisor.protocol import Exit

_REVIEW_INTERVAL = 0.5
_RESEND_AFTER = 3.0
_BATCH = 1 << 20
_LARGEST_ORDER = 128 << 20


class Link:
    def __init__(self, folder: StateFolder, url: str, desk: Desk) -> None:
        self._folder = folder
        self._broker = Broker(url)
        self._desk = desk
        self._flights: dict[str, Flight] = {}  # by token
        self._reports = Reports(folder, self._broker, desk, self._flights)
        self._listings = Listings(folder)
        self._due: dict[Flight, None] = {}
        self._runs: set[str] = set()
        self._unread: set[str] = set()
        self._epoch: str | None = None
        self._epoch_since = self._review_at = -math.inf
        self._lease_ends: dict[str, float] = {}

    def run(self) -> None:
        threading.Thread(target=self._listen, name="broker news", daemon=True).start()
        while True:
            self._desk.called.clear()
            closing = self._desk.closed
            self._take_requests()
            try:
                self._turn(closing)
            except Exception as error:  # Celery passes on errors of several libraries
                self._fall_back(str(error) if isinstance(error, PiplyError) else self._broker.explain(error))
            if self._desk.exits:
                self._desk.wake()
            if closing:
                return
            if not (self._unread and self._epoch):
                self._desk.called.wait(self._review_at - time.monotonic())

    def _listen(self) -> None:
        """Hear which runs have reports. Each review reads them all, so a lost word only delays."""
        while not self._desk.closed:
            with suppress(RedisError, OSError), self._broker.redis.pubsub() as news:
                news.subscribe(self._broker.key("news"))
                while not self._desk.closed:
                    word = news.get_message(timeout=1.0)
                    if word and word["type"] == "message":
                        self._unread.add(word["data"].decode(errors="replace"))
                        self._desk.called.set()
            time.sleep(_REVIEW_INTERVAL)

    def _take_requests(self) -> None:
        while self._desk.requests:
            request, flight = self._desk.requests.popleft()
            if request == "forget":
                del self._flights[flight.place.token]
                self._reports.forget(flight)
                continue
            self._due[flight] = None
            if request == "cancel":
                flight.cancelled = True
                continue
            self._flights[flight.place.token] = flight
            self._runs.add(flight.attempt.run_id)
            if flight.may_be_out:
                self._reports.rewind(flight.attempt.run_id)
                self._review_at = -math.inf

    def _turn(self, closing: bool) -> None:
        if closing or not self._epoch or time.monotonic() >= self._review_at:
            self._review()
        self._send()
        # The other thread only ever adds to the set.
        rung = {self._unread.pop() for _ in range(len(self._unread))}
        self._unread.update(self._reports.read(rung & self._runs))
        if self._desk.exits:
            self._desk.wake()
        self._reports.tidy()

    def _fall_back(self, problem: str) -> None:
        self._epoch, self._review_at = None, time.monotonic() + _REVIEW_INTERVAL
        self._desk.announce(Roster(problem=problem))
        for flight in self._due:
            if not (flight.may_be_out or flight.ended):
                self._desk.report(flight, Exit(flight.attempt.key, "unstarted"))

    def _review(self) -> None:
        self._review_at = time.monotonic() + _REVIEW_INTERVAL
        out = [flight for flight in self._flights.values() if not flight.ended]
        leases = self._broker.leases(also=(flight.place.worker for flight in out))
        self._enter(self._broker.epoch())  # after the leases, in case it was a loss that made one absent
        self._desk.announce(Roster(tuple(leases), self._epoch))
        now = time.monotonic()
        self._lease_ends = {worker: end for worker, end in self._lease_ends.items() if end > now}
        self._lease_ends.update({worker.id: end for worker, end in leases.items()})
        # What a worker said before it fell silent comes first.
        backlog = self._reports.read(self._runs)
        self._unread.update(backlog)
        self._reports.tidy()  # before any write, which a full Redis refuses
        out = [flight for flight in out if not flight.ended and flight.attempt.run_id not in backlog]
        ready = {worker.id for worker in leases if worker.state == "ready"}
        self._withdraw([each for each in out if each.place.worker not in ready and not each.claimed])
        for flight in out:
            if not flight.ended and self._is_abandoned(flight, now):
                reason = f"its worker {flight.place.worker_name} stopped answering"
                self._desk.report(flight, Exit(flight.attempt.key, "interrupted", reason))
        self._chase([flight for flight in out if flight.place.worker in self._lease_ends], now)
        self._retire_runs()

    def _retire_runs(self) -> None:
        attempts = [flight.attempt for flight in self._flights.values()]
        self._listings.keep_only({run_id for attempt in attempts for run_id in files.runs_of(attempt)})
        for run_id in self._runs - {attempt.run_id for attempt in attempts}:
            self._reports.retire(run_id)
            self._runs.remove(run_id)

    def _enter(self, epoch: str) -> None:
        if epoch != self._epoch:
            self._broker.check()
            self._broker.reserve(_identity(self._folder), f"{socket.gethostname()}:{self._folder.project}")
            self._reports.rewind()
            self._epoch, self._epoch_since = epoch, time.monotonic()

    def _is_abandoned(self, flight: Flight, now: float) -> bool:
        if flight.place.worker in self._lease_ends:
            return False
        # The broker may have lost the lease of a live worker, which gets that long to renew it.
        return flight.place.epoch == self._epoch or now > self._epoch_since + flight.place.lease

    def _withdraw(self, flights: list[Flight]) -> None:
        """Take back those that no worker has claimed."""
        flights = [flight for flight in flights if not flight.withdrawn]
        if not flights:
            return
        taken = self._broker.claim([flight.place.token for flight in flights], WITHDRAWN)
        epoch = self._broker.epoch()
        for flight, is_taken in zip(flights, taken, strict=True):
            flight.withdrawn, flight.claimed = is_taken, not is_taken
            if is_taken and flight.place.epoch == epoch:
                self._desk.report(flight, Exit(flight.attempt.key, "unstarted"))

    def _chase(self, flights: list[Flight], now: float) -> None:
        """Send again whatever may not have arrived."""
        old = [flight for flight in flights if now > flight.sent_at + _RESEND_AFTER]
        if doubted := [flight for flight in old if not flight.claimed]:
            claims = self._broker.redis.mget([self._broker.key("claim", f.place.token) for f in doubted])
            for flight, claim in zip(doubted, claims, strict=True):
                flight.claimed = claim not in (None, WITHDRAWN.encode())
        for flight in old:
            if flight.cancelled or not flight.claimed or flight.sent_in != self._epoch:
                self._due[flight] = None

    def _send(self) -> None:
        self._withdraw([flight for flight in self._due if flight.cancelled and not flight.ended])
        by_worker = defaultdict(list)
        for flight in self._due:
            if not flight.ended:
                by_worker[flight.place.worker].append(flight)
        for worker, flights in by_worker.items():
            batch: list[str] = []
            size = 0
            for order in self._orders(flights):
                batch.append(order)
                if (size := size + len(order)) > _BATCH:
                    self._broker.send(worker, batch)
                    batch, size = [], 0
            if batch:
                self._broker.send(worker, batch)
            for flight in flights:
                flight.sent_in, flight.sent_at = self._epoch, time.monotonic()
        self._due.clear()
        while self._desk.dismissals:
            worker, unit = self._desk.dismissals.popleft()
            self._broker.send(worker, [pack(Dismiss(unit))])

    def _orders(self, flights: list[Flight]) -> Iterable[str]:
        for flight in flights:
            try:
                order = self._start_order(flight)
            except (PiplyError, OSError) as error:
                if flight.may_be_out:
                    raise
                self._desk.report(flight, Exit(flight.attempt.key, "failed", f"it cannot be sent: {error}"))
                continue
            flight.may_be_out = True
            yield order
            if flight.cancelled:
                yield pack(Cancel(flight.place.token))

    def _start_order(self, flight: Flight) -> str:
        attempt, place = flight.attempt, flight.place
        given, listings = (
            files.versions(self._folder, files.pickles(attempt)),
            self._listings.lengths(attempt),
        )
        order = pack(Start(place.token, place.term, attempt, flight.time_left, given, listings))
        if len(order) > _LARGEST_ORDER and not flight.may_be_out:
            raise InputError("the outputs that it is given are over the limit of 128 MB for a worker")
        return order


def _identity(folder: StateFolder) -> str:
    """Stays with the state folder wherever it is moved."""
    path = folder.path / "identity"
    if not path.exists():
        path.write_text(os.urandom(8).hex())
    return path.read_text()
