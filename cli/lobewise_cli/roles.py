"""Start the service's processes. Each role imports only what it needs."""

import logging
import os
import socket
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NoReturn

from lobewise.errors import DeclinedError
from lobewise_cli.start_up import quick_imports
from lobewise_services.lifecycle import beat_until, open_store, process_name, stop_on_signals
from lobewise_services.logs import configure_logging
from lobewise_services.settings import Settings, load_settings
from lobewise_services.store import heartbeats
from lobewise_services.store.database import Store
from lobewise_services.store.files import locked
from lobewise_services.studies.leases import reclaim
from lobewise_services.studies.sites import check_sites
from lobewise_services.supervisor import follow_parent, supervise

log = logging.getLogger("lobewise")

Options = Mapping[str, Any]
WORKER_NICENESS = 5


def begin(role: str, options: Options, child: str | None) -> Settings:
    os.umask(0o077)
    if child:
        follow_parent()
    settings = load_settings(**options)
    configure_logging(role, settings.log_level)
    return settings


def open_checked(settings: Settings) -> Store:
    """For the roles that take in, show or send a site's studies."""
    store = open_store(settings)
    check_sites(store)
    return store


def command(role: str, name: str) -> list[str]:
    # -P keeps the working folder off the import path, as the `lobewise` script does.
    return [sys.executable, "-P", "-m", "lobewise_cli", role, "--child", name]


def environment(options: Options) -> dict[str, str]:
    given = {name: value for name, value in options.items() if value is not None}
    return os.environ | {f"LOBEWISE_{name.upper()}": str(value) for name, value in given.items()}


def serve(options: Options, workers: int, child: str | None) -> int:
    settings = begin("serve", options, child)
    check_port("DICOM", settings.dicom_host, settings.dicom_port)
    check_port("HTTP", settings.http_host, settings.http_port)
    store = open_checked(settings)
    store.close()
    with ExitStack() as held:
        try:
            held.enter_context(locked(store.root / "serve.lock", wait=False))
        except BlockingIOError:
            raise DeclinedError(f"another `lobewise serve` is using {store.root}") from None
        # The lock makes these names unique, and a worker that keeps its name across a restart
        # can at once release the study that it died on.
        names = [process_name("worker", f"embedded-{number + 1}") for number in range(workers)]
        commands = {name: command("worker", name) for name in names}
        commands |= {role: command(role, role) for role in ("listener", "gateway", "scheduler")}
        children = environment(options)
        if workers > 1:
            from joblib import cpu_count  # Unlike the one in `os`, it knows a container's limit.

            cores_each = str(max(cpu_count() // workers, 1))
            children = (
                dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], cores_each) | children
            )
        scheme = "https" if settings.http_tls_cert_file else "http"
        print(
            f"DICOM  {settings.ae_title} at {settings.dicom_host}:{settings.dicom_port}\n"
            f"HTTP   {scheme}://{settings.http_host}:{settings.http_port}\n"
            f"Data   {store.root}",
            flush=True,
        )
        return supervise(commands, children, stop_on_signals())


def check_port(protocol: str, host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise DeclinedError(f"cannot listen for {protocol} on {host}: {error.strerror}") from None


def supervised_worker(options: Options) -> int:
    """The work happens in a child, so that a study which kills it does not end the role."""
    begin("worker", options, None)
    name = process_name("worker")
    return supervise({name: command("worker", name)}, environment(options), stop_on_signals())


def listener(settings: Settings) -> NoReturn:
    from lobewise_services.intake.listener import listening

    store, stop = open_checked(settings), stop_on_signals()
    with listening(store):
        log.info("listening", extra={"host": settings.dicom_host, "port": settings.dicom_port})
        beat_until(stop, store, "listener")
    leave(0)


def scheduler(settings: Settings) -> NoReturn:
    from lobewise_services.scheduler.role import run_scheduler

    run_scheduler(open_checked(settings), stop_on_signals())
    leave(0)


def worker(settings: Settings, name: str) -> NoReturn:
    os.nice(WORKER_NICENESS)  # Receiving and answering come first on a shared machine.
    store = open_store(settings)
    # Settle a dead namesake's affairs before the slow imports, so that another can take over.
    reclaim(store, holder=name)
    heartbeats.leave(store, name)

    with quick_imports(monai=True):
        from lobewise_worker.job import load_work
        from lobewise_worker.role import Worker

    work = load_work(settings)
    log.info("models loaded", extra={"device": work.device})
    leave(Worker(store, name, work, stop_on_signals()).run())


def gateway(settings: Settings) -> None:
    from lobewise_gateway.server import run

    open_checked(settings).close()
    run(settings)


def leave(status: int) -> NoReturn:
    """Without waiting for threads: whatever they are doing is safe to interrupt, and is redone."""
    logging.shutdown()
    os._exit(status)


def is_healthy(role: str, options: Options) -> bool:
    from sqlalchemy.exc import OperationalError

    try:
        with Store(load_settings(**options)).read() as session:
            beats = heartbeats.alive(session, role)
    except OperationalError:
        return False
    here = [beat for beat in beats if beat.name.endswith(f"@{socket.gethostname()}")]
    return any(beat.consuming or role != "worker" for beat in here)
