"""The worklist's search text and urgent-first order, and who has a study open."""

import sqlalchemy as sa
from alembic import op

from lobewise_services.store.search import SEARCHED, search_text

revision = "0005"
down_revision = "0004"

BATCH = 5000


def upgrade() -> None:
    op.add_column("studies", sa.Column("search_text", sa.Text, nullable=False, server_default=""))
    _fill_search_text()
    op.create_index("ix_studies_urgent_id", "studies", ["urgent", "id"])
    op.create_index("ix_studies_site_urgent_id", "studies", ["site", "urgent", "id"])
    op.create_table(
        "presences",
        sa.Column("study_id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("seen_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("study_id", "name", name="pk_presences"),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_presences_study_id", ondelete="CASCADE"
        ),
    )


def _fill_search_text() -> None:
    studies = sa.table("studies", *map(sa.column, ("id", "search_text", *SEARCHED)))
    read = sa.select(studies.c.id, *(studies.c[name] for name in SEARCHED)).order_by(studies.c.id)
    write = studies.update().where(studies.c.id == sa.bindparam("row"))
    connection, last = op.get_bind(), 0
    while rows := connection.execute(read.where(studies.c.id > last).limit(BATCH)).all():
        texts = [{"row": row.id, "search_text": search_text(*row[1:])} for row in rows]
        connection.execute(write, texts)
        last = rows[-1].id
