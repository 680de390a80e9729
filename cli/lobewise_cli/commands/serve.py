"""`lobewise serve`, and one command for each of its roles."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

DataDir = Annotated[
    Path | None, typer.Option(help="Holds images and reports.", show_default="lobewise-data")
]
DicomHost = Annotated[str | None, typer.Option(help="C-STORE address.", show_default="127.0.0.1")]
DicomPort = Annotated[int | None, typer.Option(help="C-STORE port.", show_default="11112")]
HttpHost = Annotated[str | None, typer.Option(help="HTTP address.", show_default="127.0.0.1")]
HttpPort = Annotated[int | None, typer.Option(help="HTTP port.", show_default="8000")]
# Given by the supervisor to the processes that it starts.
Child = Annotated[str | None, typer.Option(hidden=True)]
ROLES_PANEL = "One role a process"


class Watched(StrEnum):
    LISTENER = "listener"
    SCHEDULER = "scheduler"
    WORKER = "worker"


@app.command()
def serve(
    data_dir: DataDir = None,
    dicom_port: DicomPort = None,
    http_port: HttpPort = None,
    dicom_host: DicomHost = None,
    http_host: HttpHost = None,
    workers: Annotated[int, typer.Option(min=1, help="Studies analysed at once.")] = 1,
    child: Child = None,
) -> None:
    """Run the whole service: listener, scheduler, worker and gateway."""
    from lobewise_cli import roles

    options = {"dicom_host": dicom_host, "dicom_port": dicom_port}
    options |= {"http_host": http_host, "http_port": http_port}
    raise typer.Exit(roles.serve({"data_dir": data_dir, **options}, workers, child))


@app.command(rich_help_panel=ROLES_PANEL)
def listener(
    data_dir: DataDir = None,
    dicom_port: DicomPort = None,
    dicom_host: DicomHost = None,
    child: Child = None,
) -> None:
    """Receive images by C-STORE."""
    from lobewise_cli import roles

    options = {"data_dir": data_dir, "dicom_host": dicom_host, "dicom_port": dicom_port}
    roles.listener(roles.begin("listener", options, child))


@app.command(rich_help_panel=ROLES_PANEL)
def scheduler(data_dir: DataDir = None, child: Child = None) -> None:
    """Queue complete studies, deliver results and apply retention."""
    from lobewise_cli import roles

    roles.scheduler(roles.begin("scheduler", {"data_dir": data_dir}, child))


@app.command(rich_help_panel=ROLES_PANEL)
def worker(data_dir: DataDir = None, child: Child = None) -> None:
    """Analyse queued studies, one at a time."""
    from lobewise_cli import roles

    if child is None:
        raise typer.Exit(roles.supervised_worker({"data_dir": data_dir}))
    roles.worker(roles.begin("worker", {"data_dir": data_dir}, child), child)


@app.command(rich_help_panel=ROLES_PANEL)
def gateway(
    data_dir: DataDir = None,
    http_port: HttpPort = None,
    http_host: HttpHost = None,
    child: Child = None,
) -> None:
    """Serve the API and the pages."""
    from lobewise_cli import roles

    options = {"data_dir": data_dir, "http_host": http_host, "http_port": http_port}
    roles.gateway(roles.begin("gateway", options, child))


@app.command(rich_help_panel=ROLES_PANEL)
def health(role: Watched, data_dir: DataDir = None) -> None:
    """Exit with 0 if this role is alive on this host, and with 1 if not."""
    from lobewise_cli import roles

    healthy = roles.is_healthy(role, {"data_dir": data_dir})
    print(f"{role}: {'healthy' if healthy else 'no sign of life on this host'}")
    raise typer.Exit(not healthy)
