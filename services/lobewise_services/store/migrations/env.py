"""Alembic's entry point. `schema.alembic_config` supplies the connection."""

from alembic import context

from lobewise_services.store.tables import Base

context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
context.run_migrations()
