"""Celery and its broker, which carries only wake-up calls. The queue itself is in the database.

So a message that is lost, late or delivered twice does no harm, and urgent studies go first on
any broker.
"""

import json
from pathlib import Path
from queue import Empty
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from kombu.transport import sqlalchemy
from sqlalchemy import URL, delete, select

from lobewise.errors import DeclinedError
from lobewise_services.settings import Settings

QUEUE = "lobewise"
ANALYZE = "lobewise.analyze"
EMBEDDED_FILE = "broker.sqlite"


class EmbeddedChannel(sqlalchemy.Channel):
    def _get(self, queue: str, timeout: float | None = None) -> Any:
        """kombu's own takes the write lock at every poll, and keeps each message for ever."""
        message, session = self.message_cls, self.session
        try:
            waiting = select(message.id).filter_by(queue_id=self._get_or_create(queue).id)
            first = session.scalar(waiting.order_by(message.id).limit(1))
            take = delete(message).filter_by(id=first).returning(message.payload)
            payload = first and session.scalar(take)
            session.commit()
        finally:
            session.rollback()
        if not payload:
            raise Empty
        return json.loads(payload)


class EmbeddedTransport(sqlalchemy.Transport):
    Channel = EmbeddedChannel
    # As an option it would also reach SQLAlchemy, which rejects it. kombu's own is a second.
    polling_interval = 0.1


def make_app(settings: Settings, root: Path) -> Celery:
    app = Celery("lobewise", set_as_current=False, fixups=[])
    if settings.broker_url is None:
        url = str(URL.create("sqlite", database=str(root / EMBEDDED_FILE)))
    else:
        url = settings.broker_url.get_secret_value().removeprefix("sqla+")
    scheme = urlsplit(url).scheme
    if scheme == "sqlite":
        app.conf.broker_transport = f"{__name__}:EmbeddedTransport"
        options: dict[str, Any] = {"connect_args": {"timeout": 30}}
    elif scheme in ("redis", "rediss"):
        options = {"socket_connect_timeout": 5, "socket_timeout": 10, "socket_keepalive": True}
    else:
        raise DeclinedError("LOBEWISE_BROKER_URL must name Redis or SQLite")
    app.conf.update(
        # Unlike `broker_url`, these do not yield to another program's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport_options=options,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,  # The scheduler calls again anyway.
        # A busy worker then holds no call that an idle one could take.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        accept_content=["json"],
    )
    return app


def call_workers(app: Celery, times: int = 1, queue: str = QUEUE) -> None:
    """On a connection of its own: a pooled one may have died with the broker's last restart."""
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        for _ in range(times):
            app.send_task(ANALYZE, queue=queue, connection=connection, ignore_result=True)
