"""Celery's part in a worker: its consumer carries orders in.

Celery's pool, time limits and `revoke` go unused: they leave a task's children alive, and the supervisor does
not. Nothing is acknowledged, so Redis delivers nothing again. The owner sends a lost order anew.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from piply.runner.remote.broker import Broker, inbox
from piply.runner.remote.messages import Order, unpack

_RECONNECT_AFTER = 0.5

log = logging.getLogger("piply")


class Inbox:
    def __init__(self, broker: Broker, worker_id: str, wake: Callable[[], None]) -> None:
        self.orders: deque[Order] = deque()
        self._redis, self._app = broker.redis, broker.celery
        self._queue = inbox(worker_id)
        self._wake = wake
        threading.Thread(target=self._keep_consuming, name="celery", daemon=True).start()

    def _keep_consuming(self) -> None:
        while True:
            try:
                self._consume()
            except Exception as error:  # the worker's own loop tells of outages
                log.debug("Celery lost the broker: %s", error)
            time.sleep(_RECONNECT_AFTER)

    def _consume(self) -> None:
        self._redis.ping()  # a connection that Celery fails to make keeps a descriptor until it is collected
        with (
            self._app.connection_for_read() as connection,
            self._app.amqp.TaskConsumer(connection, [self._queue], callbacks=[self._take], no_ack=True),
        ):
            while True:
                connection.drain_events()

    def _take(self, body: Any, _: object) -> None:
        try:
            self.orders.extend(map(unpack, body[0]))  # the task's positional arguments
        except (LookupError, TypeError, ValueError) as error:
            log.warning("dropped an order that it cannot read: %r", error)
        self._wake()
