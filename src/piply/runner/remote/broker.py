"""The Redis that an owner and its workers share: its keys, claims and leases, and Celery on top of it."""

import hashlib
import json
import os
import re
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import redis

from piply import __version__
from piply.errors import ConflictError, InputError, StateError
from piply.store.roster import Roster, Worker

if TYPE_CHECKING:
    from celery import Celery
    from kombu import Queue

ORDERS = "piply.orders"
"""The one Celery task. Its arguments are packed orders."""
WITHDRAWN = "withdrawn"
"""The claim of an owner that has taken an attempt back."""

_DAY = 24 * 3600
_PROBES = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
_SOCKETS: dict[str, Any] = {
    "socket_timeout": 5.0,
    "socket_connect_timeout": 3.0,
    # Celery would wait for ever on a connection that the network has dropped without a word.
    "socket_keepalive": True,
    "socket_keepalive_options": {
        getattr(socket, name): n for name, n in _PROBES.items() if hasattr(socket, name)
    },
}
_TRANSPORT = {"max_retries": 0, "ack_emulation": False, **_SOCKETS}
_TLS_OPTIONS = frozenset({"ssl_ca_certs", "ssl_certfile", "ssl_keyfile"})
_ADDRESS = frozenset({"host", "port", "db", "username", "password", "connection_class"})
_SILENT_BELOW = 0.7  # of its lease left: a worker has then missed three beats


class Broker:
    """Safe to share between threads. Nothing connects until it is used.

    A full Redis refuses writes and transactions, and only an owner can empty it. So nothing that an
    owner does before it reads the reports needs either.
    """

    def __init__(self, url: str) -> None:
        self._options = _options(url)
        self._prefix = f"piply:{self._options.pop('project', 'default')}:"
        host = self._options["host"]
        self.address = f"{f'[{host}]' if ':' in host else host}:{self._options['port']}/{self._options['db']}"
        pool = redis.ConnectionPool(**self._options, **_SOCKETS, protocol=2, max_connections=1 << 16)
        self.redis: Any = redis.Redis.from_pool(pool)

    def key(self, *parts: str) -> str:
        return self._prefix + ":".join(parts)

    def pipeline(self) -> Any:
        return self.redis.pipeline(transaction=False)

    def explain(self, error: Exception) -> str:
        return f"cannot use the broker at {self.address}: {str(error).rstrip('.') or type(error).__name__}"

    def check(self) -> None:
        """Refuse a Redis that would forget claims."""
        facts = self.redis.info()
        if not facts.get("aof_enabled"):
            raise StateError(f"Redis at {self.address} keeps no append-only file: set `appendonly yes`")
        if facts.get("maxmemory") and facts.get("maxmemory_policy") != "noeviction":
            raise StateError(f"Redis at {self.address} may evict keys: set `maxmemory-policy noeviction`")

    def epoch(self) -> str:
        """Differs after a restart, a failover or a flush: after anything that may have lost a write."""
        mark = self._first(self.key("epoch"), os.urandom(8).hex())
        return hashlib.sha256(mark + str(self.redis.info("server")["run_id"]).encode()).hexdigest()[:12]

    def reserve(self, identity: str, location: str) -> None:
        """Keep the workers for one state folder. Another project's tasks would run this one's scripts."""
        key, ours = self.key("project"), json.dumps([identity, location])
        theirs = json.loads(self._first(key, ours))
        if identity != theirs[0] and location != theirs[1]:  # neither moved nor made anew
            raise ConflictError(
                f"the broker at {self.address} serves the project at {theirs[1]}: add ?project=NAME to "
                "PIPLY_BROKER here and on this project's workers, or if that one is gone, "
                f"delete the key {key}"
            )
        if theirs != [identity, location]:
            self.redis.set(key, ours)

    def _first(self, key: str, offer: str) -> bytes:
        """The key's value, which is the offer if it had none."""
        return bytes(self.redis.get(key) or self.pipeline().setnx(key, offer).get(key).execute()[1])

    def claim(self, tokens: Sequence[str], claimant: str) -> list[bool]:
        """Whether each dispatch is the claimant's. The first to ask has it, and may ask again."""
        keys = [self.key("claim", token) for token in tokens]
        pipeline = self.pipeline()
        for key in keys:
            pipeline.set(key, claimant, nx=True, ex=7 * _DAY if claimant == WITHDRAWN else None)
        return [holder == claimant.encode() for holder in pipeline.mget(keys).execute()[-1]]

    def renew(self, worker: Worker) -> bool:
        """Whether the worker still had its lease."""
        key, record = self.key("worker", worker.id), json.dumps(worker._asdict())
        renewal = self.redis.pipeline().exists(key).set(key, record, px=round(worker.lease * 1000))
        return bool(renewal.sadd(self.key("workers"), worker.id).execute()[0])

    def resign(self, worker_id: str) -> None:
        self.redis.delete(self.key("worker", worker_id))
        self._dismiss(worker_id)

    def _dismiss(self, worker_id: str) -> None:
        """Drop what is left for a worker that has gone."""
        self.pipeline().srem(self.key("workers"), worker_id).delete(self.key("inbox", worker_id)).execute()

    def leases(self, also: Iterable[str] = ()) -> Mapping[Worker, float]:
        """The workers that hold a lease, and when each runs out on this machine's monotonic clock."""
        ids = sorted({*also, *(member.decode() for member in self.redis.smembers(self.key("workers")))})
        pipeline = self.pipeline()
        for worker_id in ids:
            pipeline.get(self.key("worker", worker_id)).pttl(self.key("worker", worker_id))
        answers, now = pipeline.execute(), time.monotonic()
        found = {}
        for worker_id, record, left in zip(ids, answers[::2], answers[1::2], strict=True):
            if record:
                found[_worker(record, left / 1000)] = now + left / 1000
            else:
                self._dismiss(worker_id)
        return found

    def glance(self) -> Roster:
        """One look, for a process that owns no runs."""
        try:
            with self.redis:
                return Roster(tuple(self.leases()))
        except redis.RedisError as error:
            return Roster(problem=self.explain(error))

    def send(self, worker_id: str, orders: Sequence[str]) -> None:
        queue = inbox(worker_id)
        self.celery.send_task(ORDERS, orders, queue=queue, argsrepr="...", ignore_result=True, retry=False)

    @cached_property
    def celery(self) -> "Celery":
        from celery import Celery

        login = ":".join(quote(self._options.get(part, ""), safe="") for part in ("username", "password"))
        url = f"redis://{login}@{self.address}"
        app = Celery("piply", set_as_current=False, fixups=[])
        app.conf.update(
            # Not `broker_url`, which a user's own CELERY_BROKER_URL would override.
            broker_read_url=url,
            broker_write_url=url,
            # Spelled out: given only a rediss:// URL, Celery checks no certificate.
            broker_use_ssl={name: value for name, value in self._options.items() if name.startswith("ssl_")},
            broker_transport_options={"global_keyprefix": self._prefix, **_TRANSPORT},
            accept_content=["json"],
            task_serializer="json",
        )
        return app


def inbox(worker_id: str) -> "Queue":
    """Each worker has a Celery queue of its own, so that the owner decides which slot a task gets."""
    from kombu import Queue

    return Queue(f"inbox:{worker_id}", no_declare=True)


def _worker(record: bytes, seconds_left: float) -> Worker:
    fields = json.loads(record)
    worker = Worker(*map(fields.get, Worker._fields))
    if worker.version != __version__:
        return worker._replace(state="incompatible")
    return worker._replace(state="silent") if seconds_left < _SILENT_BELOW * worker.lease else worker


def _options(url: str) -> dict[str, Any]:
    """No message here quotes the URL, which may hold a password."""
    try:
        options: dict[str, Any] = redis.connection.parse_url(url)  # type: ignore[no-untyped-call]
    except ValueError:
        options = {}
    secure = url.startswith("rediss://")
    if "host" not in options or "@" in url.partition("://")[2].partition("/")[2].partition("?")[0]:
        raise InputError(
            "PIPLY_BROKER must look like redis://[:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS, "
            "with special characters of the password percent-encoded"
        )
    if options.keys() - _ADDRESS - {"project"} - (_TLS_OPTIONS if secure else frozenset()):
        for_tls = ", ".join(sorted(_TLS_OPTIONS))
        raise InputError(f"PIPLY_BROKER takes only the options project and, with rediss://, {for_tls}")
    if not re.fullmatch(r"[\w.-]+", options.get("project", "default")):
        raise InputError("the project in PIPLY_BROKER may hold only letters, digits, '.', '_' and '-'")
    verified = {"ssl_cert_reqs": "required", "ssl_check_hostname": True} if secure else {}
    return {"port": 6379, "db": 0, **options, **verified}
