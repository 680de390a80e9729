"""Which processes are alive."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from lobewise_services.store.database import Store
from lobewise_services.store.tables import Heartbeat, now

INTERVAL_S = 2.0
SILENCE = timedelta(seconds=30)


def beat(
    store: Store,
    name: str,
    role: str,
    device: str | None = None,
    consuming: bool = False,
    busy: bool = False,
) -> None:
    with store.write() as session:
        session.merge(
            Heartbeat(
                name=name, role=role, device=device, seen_at=now(), consuming=consuming, busy=busy
            )
        )


def leave(store: Store, name: str) -> None:
    with store.write() as session:
        session.execute(delete(Heartbeat).where(Heartbeat.name == name))


def alive(session: Session, role: str) -> list[Heartbeat]:
    recent = Heartbeat.seen_at > now() - SILENCE
    return list(session.scalars(select(Heartbeat).where(Heartbeat.role == role, recent)))


def any_worker_consuming(session: Session) -> bool:
    """Whether a worker is analysing, or has lately taken a message from the broker."""
    return any(worker.consuming for worker in alive(session, "worker"))
