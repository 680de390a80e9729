"""Sessions of people who signed in at an OpenID Connect provider."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("browser_sessions", sa.Column("person", sa.JSON(none_as_null=True)))
