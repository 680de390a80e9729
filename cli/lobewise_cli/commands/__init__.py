"""One module per job, each with a Typer `app`. Heavy imports stay inside the commands."""
