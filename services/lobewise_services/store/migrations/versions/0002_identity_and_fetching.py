"""One set of details for each study, their corrections, and fetching."""

import json
import re
from contextlib import suppress
from datetime import date
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

INTEGER = sa.BigInteger().with_variant(sa.Integer, "sqlite")
BATCH = 1000
# Each column of `studies`, and its field in an instance header's identity.
DETAILS = {
    "patient_id": "patient_id",
    "issuer": "issuer_of_patient_id",
    "patient_name": "patient_name",
    "birth_date": "patient_birth_date",
    "sex": "patient_sex",
    "patient_age": "patient_age",
    "accession_number": "accession_number",
    "description": "study_description",
    "study_date": "study_date",
    "study_time": "study_time",
    "study_number": "study_id",
    "referring_physician": "referring_physician_name",
}


def upgrade() -> None:
    add_columns()
    add_tables()
    connection = op.get_bind()
    fill_priors(connection)
    fill_details(connection)
    # Which site a stored study now belongs to depends on the settings: see `studies/sites.py`.
    op.execute("INSERT INTO counters SELECT 'sites_unchecked', 1 FROM studies LIMIT 1")


def add_columns() -> None:
    for name in ("issuer", "patient_age", "study_number", "referring_physician"):
        op.add_column("studies", sa.Column(name, sa.Text, nullable=False, server_default=""))
    for column in (
        sa.Column("amendment", sa.String(16)),
        sa.Column("details_version", INTEGER, nullable=False, server_default="1"),
        sa.Column("unconfirmed_clinical", sa.JSON),
        sa.Column("unconfirmed_outcome", sa.Text),
        sa.Column("held", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("fetched", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("deliver", sa.Boolean, nullable=False, server_default=sa.true()),
    ):
        op.add_column("studies", column)
    op.add_column("reports", sa.Column("prior_uid", sa.Text))
    op.create_index("ix_reports_prior_uid", "reports", ["prior_uid"])


def of_study(table: str, column: str = "study_id") -> sa.Column[Any]:
    key = sa.ForeignKey("studies.id", name=f"fk_{table}_{column}", ondelete="CASCADE")
    return sa.Column(column, INTEGER, key, nullable=False)


def add_tables() -> None:
    op.create_table(
        "other_details",
        sa.Column("id", INTEGER, nullable=False),
        of_study("other_details"),
        sa.Column("standing", sa.String(16), nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("came_again_at", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_other_details"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_other_details_study_id", "other_details", ["study_id"])
    op.create_index("ix_other_details_standing", "other_details", ["standing"])
    op.create_table(
        "matches",
        of_study("matches"),
        of_study("matches", "prior_id"),
        sa.Column("same", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("study_id", "prior_id", name="pk_matches"),
    )
    op.create_index("ix_matches_prior_id", "matches", ["prior_id"])
    op.create_table(
        "prior_searches",
        of_study("prior_searches"),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("failures", INTEGER, nullable=False),
        sa.Column("candidates", sa.Text),
        sa.PrimaryKeyConstraint("study_id", "source", name="pk_prior_searches"),
    )
    op.create_table(
        "fetches",
        sa.Column("study_uid", sa.Text, nullable=False),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("deliver", sa.Boolean, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("study_uid", name="pk_fetches"),
    )


def fill_priors(connection: sa.Connection) -> None:
    query = sa.text("SELECT id, body FROM reports WHERE id > :last ORDER BY id LIMIT :most")
    update = sa.text("UPDATE reports SET prior_uid = :uid WHERE id = :id")
    last = 0
    while rows := connection.execute(query, {"last": last, "most": BATCH}).all():
        changes = {row.id: json.loads(row.body).get("change") for row in rows}
        quoting = [{"id": key, "uid": x["study_instance_uid"]} for key, x in changes.items() if x]
        if quoting:
            connection.execute(update, quoting)
        last = rows[-1].id


def fill_details(connection: sa.Connection) -> None:
    """A study's row came from its first instance, and its report from the reported series."""
    query = sa.text(
        """SELECT s.*, r.body, (
            SELECT i.header FROM instances i WHERE i.study_id = s.id AND i.header IS NOT NULL
            AND i.series_uid = coalesce(r.series_uid, i.series_uid) LIMIT 1
        ) AS header
        FROM studies s LEFT JOIN reports r ON r.study_id = s.id AND r.version = s.version
        WHERE s.id > :last ORDER BY s.id LIMIT :most"""
    )
    columns = ", ".join(f"{name} = :{name}" for name in DETAILS)
    update = sa.text(f"UPDATE studies SET {columns} WHERE id = :id")
    last = 0
    while rows := connection.execute(query, {"last": last, "most": BATCH}).mappings().all():
        connection.execute(update, [{"id": row["id"], **details_of(row)} for row in rows])
        last = rows[-1]["id"]


def details_of(row: sa.RowMapping) -> dict[str, str]:
    found = {column: row[column] for column in DETAILS}
    if row["header"]:
        identity = json.loads(row["header"])["identity"]
        found = {column: identity[field][:256] for column, field in DETAILS.items()}
    elif row["body"]:  # Retention has removed the headers.
        report = json.loads(row["body"])
        patient = report["patient"]
        reported = {
            "patient_id": patient["id"],
            "issuer": patient["issuer"],
            "patient_name": patient["name"],
            "birth_date": patient["birth_date"],
            "sex": patient["sex"],
            "accession_number": report["study"]["accession_number"],
        }
        found |= {column: value[:256] for column, value in reported.items() if value}
    dates = {column: as_date(found[column]) for column in ("birth_date", "study_date")}
    return found | dates | {"study_time": found["study_time"].replace(":", "")}


def as_date(text: str) -> str:
    with suppress(ValueError):
        return date.fromisoformat(re.sub(r"[./-]", "", text)).isoformat().replace("-", "")
    return ""
