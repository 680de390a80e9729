"""A site's fits, releases and records, and the studies in a report's trend."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

INTEGER = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_index("ix_studies_site_outcome", "studies", ["site", "outcome"])
    create(
        "fits",
        ["id"],
        sa.Column("id", INTEGER, nullable=False),
        *texts("site", "positive", "negative", "actor"),
        *(sa.Column(name, INTEGER, nullable=False) for name in ("keep_back_percent", "bootstraps")),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        *(sa.Column(name, INTEGER, nullable=False) for name in ("done", "total")),
        sa.Column("finished_at", sa.DateTime),
        *(sa.Column(name, sa.Text) for name in ("stage", "error", "notes", "page")),
        sqlite_autoincrement=True,
    )
    create(
        "fitted_models",
        ["fit_id", "name"],
        part_of("fitted_models", "fit_id", "fits"),
        *texts("name", "digest", "body"),
    )
    create(
        "fitted_on",
        ["fit_id", "study_uid"],
        part_of("fitted_on", "fit_id", "fits"),
        *texts("study_uid"),
    )
    create(
        "installed_models",
        ["digest"],
        *texts("digest"),
        sa.Column("first_seen_at", sa.DateTime, nullable=False),
    )
    create(
        "releases",
        ["site", "name"],
        *texts("site", "name", "digest", "actor"),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("validation", sa.JSON, nullable=False),
        sa.Column("shortfall", sa.Text),
    )
    meaning = ["site", "positive", "negative", "outcome"]
    create("meanings", meaning, *texts(*meaning), sa.Column("is_positive", sa.Boolean))
    create("ledger", ["study_id"], part_of("ledger", "study_id", "studies"), *texts("body"))
    create(
        "trend_quotes",
        ["prior_uid", "study_id"],
        *texts("prior_uid"),
        part_of("trend_quotes", "study_id", "studies"),
    )
    op.create_index("ix_trend_quotes_study_id", "trend_quotes", ["study_id"])


def create(table: str, key: list[str], *columns: sa.Column[Any], **options: Any) -> None:
    op.create_table(table, *columns, sa.PrimaryKeyConstraint(*key, name=f"pk_{table}"), **options)


def texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


def part_of(table: str, column: str, whole: str) -> sa.Column[int]:
    key = sa.ForeignKey(f"{whole}.id", name=f"fk_{table}_{column}", ondelete="CASCADE")
    return sa.Column(column, INTEGER, key, nullable=False)
