"""Who has which study open. A page says so again and again, so a closed laptop drops out."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from lobewise_services.store.database import Store, insert_into
from lobewise_services.store.tables import Presence, now

LIFETIME = timedelta(seconds=45)


def arrive(store: Store, study_id: int, name: str) -> None:
    with store.write() as session:
        session.execute(delete(Presence).where(Presence.seen_at < now() - LIFETIME))
        insert = insert_into(session, Presence).values(study_id=study_id, name=name, seen_at=now())
        key = ["study_id", "name"]
        session.execute(insert.on_conflict_do_update(index_elements=key, set_={"seen_at": now()}))


def leave(store: Store, study_id: int, name: str) -> None:
    with store.write() as session:
        session.execute(delete(Presence).filter_by(study_id=study_id, name=name))


def others(session: Session, study_ids: Collection[int], name: str) -> dict[int, list[str]]:
    """For any of these studies, the names of everyone else who has it open."""
    query = select(Presence).where(
        Presence.study_id.in_(study_ids),
        Presence.name != name,
        Presence.seen_at >= now() - LIFETIME,
    )
    names = defaultdict(list)
    for each in session.scalars(query.order_by(Presence.name)):
        names[each.study_id].append(each.name)
    return names
