"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INTEGER = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("study_uid", sa.Text),
        sa.Column("site", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_study_uid", "audit", ["study_uid"])
    op.create_table(
        "browser_sessions",
        sa.Column("secret_hash", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("secret_hash", name="pk_browser_sessions"),
    )
    op.create_table(
        "counters",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_counters"),
    )
    op.create_table(
        "erasures",
        sa.Column("folder", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("folder", name="pk_erasures"),
    )
    op.create_table(
        "heartbeats",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("device", sa.Text),
        sa.Column("seen_at", sa.DateTime, nullable=False),
        sa.Column("consuming", sa.Boolean, nullable=False),
        sa.Column("busy", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_heartbeats"),
    )
    op.create_table(
        "studies",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("folder", sa.Text, nullable=False),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("patient_id", sa.Text, nullable=False),
        sa.Column("patient_name", sa.Text, nullable=False),
        sa.Column("birth_date", sa.Text, nullable=False),
        sa.Column("sex", sa.Text, nullable=False),
        sa.Column("accession_number", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("study_date", sa.Text, nullable=False),
        sa.Column("study_time", sa.Text, nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("updated_at", sa.DateTime, nullable=False),
        sa.Column("last_received_at", sa.DateTime, nullable=False),
        sa.Column("images_removed_at", sa.DateTime),
        sa.Column("replaceable", sa.Boolean, nullable=False),
        sa.Column("priority", INTEGER, nullable=False),
        sa.Column("queued_at", sa.DateTime),
        sa.Column("not_before", sa.DateTime),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("rerun", sa.Boolean, nullable=False),
        sa.Column("lease", sa.Text),
        sa.Column("lease_holder", sa.Text),
        sa.Column("lease_expires_at", sa.DateTime),
        sa.Column("version", INTEGER),
        sa.Column("verified_version", INTEGER),
        sa.Column("severity_score", INTEGER),
        sa.Column("lesion_percent", sa.Double, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("outcome_at", sa.DateTime),
        sa.Column("correction", sa.Text),
        sa.Column("correction_series_uid", sa.Text),
        sa.Column("correction_author", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_studies"),
        sa.UniqueConstraint("uid", name="uq_studies_uid"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_studies_accession_number_id", "studies", ["accession_number", "id"])
    op.create_index(
        "ix_studies_images_removed_at_last_received_at",
        "studies",
        ["images_removed_at", "last_received_at"],
    )
    op.create_index("ix_studies_lesion_percent_id", "studies", ["lesion_percent", "id"])
    op.create_index("ix_studies_patient_id_id", "studies", ["patient_id", "id"])
    op.create_index("ix_studies_patient_name", "studies", ["patient_name"])
    op.create_index(
        "ix_studies_site_accession_number_id", "studies", ["site", "accession_number", "id"]
    )
    op.create_index("ix_studies_site_id", "studies", ["site", "id"])
    op.create_index(
        "ix_studies_site_lesion_percent_id", "studies", ["site", "lesion_percent", "id"]
    )
    op.create_index("ix_studies_site_patient_id_id", "studies", ["site", "patient_id", "id"])
    op.create_index("ix_studies_site_status_id", "studies", ["site", "status", "id"])
    op.create_index("ix_studies_status_id", "studies", ["status", "id"])
    op.create_index(
        "ix_studies_status_lesion_percent_id", "studies", ["status", "lesion_percent", "id"]
    )
    op.create_table(
        "tokens",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("secret_hash", sa.Text, nullable=False),
        sa.Column("roles", sa.Text, nullable=False),
        sa.Column("site", sa.Text),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("name", name="uq_tokens_name"),
        sa.UniqueConstraint("secret_hash", name="uq_tokens_secret_hash"),
    )
    op.create_table(
        "arrivals",
        sa.Column("study_id", INTEGER, nullable=False),
        sa.Column("transfer", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("closed", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_arrivals_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "transfer", name="pk_arrivals"),
    )
    op.create_table(
        "changes",
        sa.Column("id", INTEGER, autoincrement=False, nullable=False),
        sa.Column("study_id", INTEGER, nullable=False),
        sa.Column("study_uid", sa.Text, nullable=False),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("version", INTEGER),
        sa.Column("reason", sa.Text),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_changes_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_changes"),
    )
    op.create_index("ix_changes_at", "changes", ["at"])
    op.create_index("ix_changes_site_id", "changes", ["site", "id"])
    op.create_index("ix_changes_study_id", "changes", ["study_id"])
    op.create_table(
        "deliveries",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("study_id", INTEGER, nullable=False),
        sa.Column("version", INTEGER, nullable=False),
        sa.Column("destination", sa.Text, nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("delivered_at", sa.DateTime),
        sa.Column("error", sa.Text),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_deliveries_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_deliveries_state_destination_due_at", "deliveries", ["state", "destination", "due_at"]
    )
    op.create_index("ix_deliveries_study_id", "deliveries", ["study_id"])
    op.create_table(
        "events",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("study_id", INTEGER, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("actor", sa.Text),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_events_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
    )
    op.create_index("ix_events_study_id", "events", ["study_id"])
    op.create_table(
        "instances",
        sa.Column("study_id", INTEGER, nullable=False),
        sa.Column("file", sa.Text, nullable=False),
        sa.Column("size", INTEGER, nullable=False),
        sa.Column("modified_ns", INTEGER, nullable=False),
        sa.Column("series_uid", sa.Text, nullable=False),
        sa.Column("header", sa.Text),
        sa.Column("problem", sa.Text),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_instances_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "file", name="pk_instances"),
    )
    op.create_table(
        "reports",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("study_id", INTEGER, nullable=False),
        sa.Column("version", INTEGER, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("author", sa.Text),
        sa.Column("verified", sa.Boolean, nullable=False),
        sa.Column("series_uid", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("instances", INTEGER, nullable=False),
        sa.Column("analysis", sa.Text, nullable=False),
        sa.Column("timings", sa.JSON),
        sa.Column("body", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_reports_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_reports"),
        sa.UniqueConstraint("study_id", "version", name="uq_reports_study_id_version"),
    )
    op.create_index("ix_reports_created_at", "reports", ["created_at"])
    op.create_table(
        "series",
        sa.Column("study_id", INTEGER, nullable=False),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("modality", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("instances", INTEGER, nullable=False),
        sa.Column("used", sa.Boolean, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("rank", INTEGER),
        sa.Column("gap_free", sa.Boolean, nullable=False),
        sa.Column("header_reason", sa.Text, nullable=False),
        sa.Column("verdict", sa.String(16)),
        sa.Column("verdict_reason", sa.Text),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_series_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "uid", name="pk_series"),
    )
