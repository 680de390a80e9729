"""`lobewise token`: create, list and revoke API tokens."""

from contextlib import closing
from typing import Annotated

import typer

from lobewise_cli.existing_store import DataDir, open_existing_store
from lobewise_services.access.roles import Role

app = typer.Typer()
tokens = typer.Typer(help="Create, list and revoke API tokens.", no_args_is_help=True)
app.add_typer(tokens, name="token")


@tokens.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose it is. A reader signs under this name.")],
    role: Annotated[list[Role], typer.Option(case_sensitive=False, help="Repeat it for several.")],
    site: Annotated[str | None, typer.Option(help="Limit the token to this site.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    from lobewise_services.access.tokens import create_token
    from lobewise_services.settings import load_settings
    from lobewise_services.store.database import Store

    with closing(Store(load_settings(data_dir=data_dir))) as store:
        print(create_token(store, name, role, site))
        typer.echo(f"This token is for the service whose data folder is {store.root}.", err=True)


@tokens.command("list")
def show(data_dir: DataDir = None) -> None:
    """List the tokens, without their secrets."""
    from rich.console import Console
    from rich.table import Table

    from lobewise_services.access.tokens import list_tokens

    table = Table("Name", "Roles", "Site", "Created", "Revoked", box=None)
    with closing(open_existing_store(data_dir)) as store:
        for token in list_tokens(store):
            days = [f"{at:%Y-%m-%d}" if at else "" for at in (token.created_at, token.revoked_at)]
            table.add_row(token.name, token.roles, token.site or "all", *days)
    Console(markup=False, emoji=False).print(table)


@tokens.command()
def revoke(name: str, data_dir: DataDir = None) -> None:
    """Shut a token out at once, with the browsers that signed in with it."""
    from lobewise_services.access.tokens import revoke_token

    with closing(open_existing_store(data_dir)) as store:
        revoke_token(store, name)
