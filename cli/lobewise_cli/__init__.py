"""The `lobewise` command."""
