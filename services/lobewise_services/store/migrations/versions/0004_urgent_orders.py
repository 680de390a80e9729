"""Whether the order is urgent, apart from the study's place in the queue."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column(
        "studies", sa.Column("urgent", sa.Boolean, nullable=False, server_default=sa.false())
    )
    # Why a stored study was moved up is not known, and no urgent order may lose its label.
    studies = sa.table("studies", sa.column("urgent", sa.Boolean), sa.column("priority"))
    op.execute(studies.update().where(studies.c.priority > 0).values(urgent=True))
