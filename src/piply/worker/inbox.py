"""Celery's part in a worker: it carries orders in. It runs nothing, so its pool and time limits go unused."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from celery.worker import WorkController

from piply.runner.remote.broker import ORDERS, Broker, inbox
from piply.runner.remote.messages import Order, unpack

_RECONNECT_AFTER = 0.5

log = logging.getLogger("piply")


class Inbox:
    def __init__(self, broker: Broker, worker_id: str, wake: Callable[[], None]) -> None:
        self.orders: deque[Order] = deque()
        self._app = broker.celery
        self._worker_id = worker_id

        def receive(*orders: str) -> None:
            self.orders.extend(map(unpack, orders))
            wake()

        self._app.task(name=ORDERS, shared=False)(receive)
        # Celery's own waits between tries grow to 30 seconds, so it gives up at once and is started anew.
        self._app.conf.update(
            task_queues=[inbox(worker_id)],
            task_default_queue=inbox(worker_id).name,
            broker_connection_retry=False,
            broker_connection_retry_on_startup=False,
        )
        logging.getLogger("celery.worker").setLevel(logging.CRITICAL + 1)  # the worker tells of outages
        threading.Thread(target=self._consume, name="celery", daemon=True).start()

    def _consume(self) -> None:
        self._app.set_current()  # the solo pool looks tasks up in this thread's current app
        while True:
            try:
                WorkController(
                    app=self._app,
                    hostname=f"piply@{self._worker_id}",
                    pool_cls="solo",
                    concurrency=1,
                    without_gossip=True,
                    without_mingle=True,
                    without_heartbeat=True,
                ).start()
            except Exception as error:
                log.debug("Celery stopped: %s", error)
            time.sleep(_RECONNECT_AFTER)
