"""Reads what workers send back, from the streams of the runs that this process owns."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from redis import OutOfMemoryError

from piply.errors import PiplyError
from piply.runner.remote.broker import Broker
from piply.runner.remote.desk import Desk, Flight
from piply.runner.remote.files import Delivery
from piply.runner.remote.messages import End, Piece, Want, unpack
from piply.store.folder import StateFolder

_AT_ONCE = 128
_PARCEL_LIFE = 60
_CLAIM_AFTERLIFE = 3600
_STREAM_AFTERLIFE = 60


class Reports:
    def __init__(
        self, folder: StateFolder, broker: Broker, desk: Desk, flights: Mapping[str, Flight]
    ) -> None:
        self._folder = folder
        self._broker = broker
        self._desk = desk
        self._flights = flights
        self._cursors: dict[str, bytes] = {}
        self._spent: defaultdict[str, list[bytes]] = defaultdict(list)
        self._closed_claims: list[str] = []

    def rewind(self, run_id: str | None = None) -> None:
        """Read a run's stream, or all of them, from the start: what is still there was not committed."""
        self._cursors = {run: cursor for run, cursor in self._cursors.items() if run_id not in (None, run)}

    def forget(self, flight: Flight) -> None:
        if flight.entry:
            self._spent[flight.attempt.run_id].append(flight.entry)
        if not flight.withdrawn:
            self._closed_claims.append(flight.place.token)

    def read(self, run_ids: Iterable[str]) -> set[str]:
        """Take in some of each run's reports, and return the runs that may have more."""
        streams = {self._broker.key("run", run_id): run_id for run_id in run_ids}
        if not streams:
            return set()
        cursors = {key: self._cursors.get(run_id, b"0") for key, run_id in streams.items()}
        found, (seconds, micros) = self._broker.pipeline().xread(cursors, count=_AT_ONCE).time().execute()
        skew = time.time() - seconds - micros / 1e6
        for key, entries in found:
            run_id = streams[key.decode()]
            for entry, fields in entries:
                if not self._take(entry, fields, sent_at=int(entry.partition(b"-")[0]) / 1000 + skew):
                    self._spent[run_id].append(entry)
                self._cursors[run_id] = entry
        return {streams[key.decode()] for key, entries in found if len(entries) == _AT_ONCE}

    def tidy(self) -> None:
        """Delete what has been dealt with, which is also what lets the workers send more."""
        pipeline = self._broker.pipeline()
        for run_id, entries in self._spent.items():
            pipeline.xdel(self._broker.key("run", run_id), *entries)
        for token in self._closed_claims:
            pipeline.expire(self._broker.key("claim", token), _CLAIM_AFTERLIFE)
        pipeline.execute()
        self._spent.clear()
        self._closed_claims.clear()

    def retire(self, run_id: str) -> None:
        """The run has nothing out. A worker's next report would keep its stream alive again."""
        self._broker.redis.expire(self._broker.key("run", run_id), _STREAM_AFTERLIFE)
        self.rewind(run_id)

    def _take(self, entry: bytes, fields: Mapping[bytes, bytes], sent_at: float) -> bool:
        """Whether the entry has to stay in the stream."""
        try:
            report = unpack(fields[b"report"])
            flight = self._flights[report.token]
        except (LookupError, ValueError, TypeError, AttributeError):
            return False  # of an attempt that was given up, or not a report at all
        if flight.ended:
            return entry == flight.entry
        flight.claimed = True
        if isinstance(report, End):
            flight.entry = entry
            self._end(flight, report, ended_at=sent_at - report.age)
        elif isinstance(report, Piece):
            self._store(flight, report, fields[b"data"])
        elif isinstance(report, Want):
            self._serve(flight, report)
        return flight.ended

    def _store(self, flight: Flight, piece: Piece, data: bytes) -> None:
        try:
            Delivery(self._folder, flight.attempt).take(piece, data)
        except (PiplyError, OSError, ValueError) as error:
            flight.fault = str(error)

    def _serve(self, flight: Flight, want: Want) -> None:
        data = b""  # tells the worker that there is no more
        with suppress(PiplyError, OSError, ValueError):
            data = Delivery(self._folder, flight.attempt).serve(want)
        key = self._broker.key("parcel", want.slip)
        with suppress(OutOfMemoryError):  # the worker asks again, and reading on makes room
            self._broker.pipeline().rpush(key, data).expire(key, _PARCEL_LIFE).execute()

    def _end(self, flight: Flight, end: End, ended_at: float) -> None:
        exit = end.exit._replace(started_at=None, ended_at=ended_at)
        try:
            Delivery(self._folder, flight.attempt).settle(end)
        except (PiplyError, OSError, ValueError) as error:
            if exit.status in ("success", "up_to_date"):
                reason = f"its files could not be brought back: {flight.fault or error}"
                exit = exit._replace(status="failed", reason=reason, output=None)
        else:
            if flight.fault:
                missing = f"part of the log is missing: {flight.fault}"
                exit = exit._replace(details={**exit.details, "log_error": missing})
        self._desk.report(flight, exit)
