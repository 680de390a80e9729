"""What happened: each study's journal, the change feed, and running totals."""

from sqlalchemy.orm import Session

from lobewise_services.store.database import insert_into
from lobewise_services.store.tables import Change, Counter, Event, Status, Study


def record(
    session: Session, study: Study, kind: str, detail: str, actor: str | None = None
) -> None:
    session.add(Event(study_id=study.id, kind=kind, detail=detail, actor=actor))


def count(session: Session, name: str, amount: float = 1) -> float:
    """Add to a total and return it. Other writers of that total wait until this one commits."""
    insert = insert_into(session, Counter).values(name=name, value=amount)
    add = insert.on_conflict_do_update(
        index_elements=[Counter.name], set_={"value": Counter.value + amount}
    )
    return session.scalars(add.returning(Counter.value)).one()


def announce(session: Session, study: Study, status: Status) -> None:
    """Put a new report version, a skip or a failure on the change feed.

    A database sequence would not do: PostgreSQL may commit number 8 before number 7, and a reader
    whose cursor had passed 8 would never see 7. The counter's row lock puts commits in order.
    """
    reported = status is Status.REPORTED
    session.add(
        Change(
            id=int(count(session, "changes")),
            study_id=study.id,
            study_uid=study.uid,
            site=study.site,
            status=status,
            version=study.version if reported else None,
            reason=None if reported else study.reason,
        )
    )
    count(session, f"outcomes:{status}")
