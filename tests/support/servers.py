"""Real Redis, PostgreSQL and archives, each on a free loopback port and in a folder of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

import httpx
import psycopg
import pytest
import redis

from tests.support.dicom import encode, save
from tests.support.environment import free_port, program, wait_until


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """As a context manager it starts and stops. `stop` and `start` keep its port and files."""

    user: str | None = None
    stop_signal = signal.SIGTERM

    def __init__(self) -> None:
        self.port = free_port()
        # Not pytest's folder, which PostgreSQL's own user could not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="lobewise-test-"))
        self.process: subprocess.Popen | None = None

    def command(self) -> list:
        raise NotImplementedError

    def is_up(self) -> bool:
        return is_listening(self.port)

    def start(self) -> None:
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command())),
                cwd=self.folder,
                user=self.user,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: self.process.poll() is not None or self.is_up())
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        shutil.rmtree(self.folder)


class Redis(Server):
    """It saves nothing, so a restart also empties it."""

    stop_signal = signal.SIGKILL

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self) -> list:
        return [program("redis-server"), "--port", self.port, "--bind", "127.0.0.1", "--save", ""]

    def empty(self) -> None:
        with redis.Redis(port=self.port, host="127.0.0.1") as client:
            client.flushall()


class Postgres(Server):
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    stop_signal = signal.SIGQUIT  # At once, as in a crash.

    def __init__(self) -> None:
        initdb = program("initdb")
        super().__init__()
        self.databases = 0
        if self.user:
            shutil.chown(self.folder, self.user)
        options = ["--auth=trust", "--username=lobewise", "--encoding=UTF8", "--no-sync"]
        subprocess.run(
            [initdb, *options, "data"],
            cwd=self.folder,
            user=self.user,
            check=True,
            capture_output=True,
        )

    def command(self) -> list:
        return [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]

    def url(self) -> str:
        return f"postgresql://lobewise@127.0.0.1:{self.port}/postgres"

    def is_up(self) -> bool:
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self) -> str:
        """The URL of an empty schema, which is far quicker to make than a database."""
        self.databases += 1
        name = f"lobewise_{self.databases}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"


class Orthanc(Server):
    """A PACS with Orthanc's defaults, but for its ports and the nodes that it knows."""

    ae_title = "ORTHANC"

    def __init__(self, **configuration) -> None:
        self.executable = program("Orthanc")
        super().__init__()
        self.http_port = free_port()
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.http_port}", timeout=120, trust_env=False
        )
        self.configuration = {
            "DicomAet": self.ae_title,
            "DicomPort": self.port,
            "HttpPort": self.http_port,
            "RemoteAccessAllowed": False,
            "StorageDirectory": "storage",
            "IndexDirectory": "storage",
            **configuration,
        }

    def command(self) -> list:
        (self.folder / "orthanc.json").write_text(json.dumps(self.configuration))
        return [self.executable, "orthanc.json"]

    def is_up(self) -> bool:
        return is_listening(self.http_port)

    def add(self, datasets) -> None:
        for dataset in datasets:
            self.http.post("/instances", content=encode(dataset)).raise_for_status()


def dicomweb_plugin() -> str:
    """Without it a test is skipped, but fails in CI."""
    plugin = "/usr/share/orthanc/plugins/libOrthancDicomWeb.so"
    if not Path(plugin).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("orthanc-dicomweb is not installed")
    return plugin


class Dcmqrscp(Server):
    """DCMTK's archive. It knows one node, LOBEWISE, at `our_port`."""

    ae_title = "DCMTK"

    def __init__(self, our_port: int) -> None:
        self.executable = program("dcmqrscp")
        super().__init__()
        (self.folder / "storage").mkdir()
        (self.folder / "config").write_text(
            f"NetworkTCPPort = {self.port}\nMaxPDUSize = 16384\nMaxAssociations = 16\n"
            f"HostTable BEGIN\nlobewise = (LOBEWISE, 127.0.0.1, {our_port})\nHostTable END\n"
            "VendorTable BEGIN\nVendorTable END\n"
            f"AETable BEGIN\n{self.ae_title} {self.folder}/storage RW (99, 99mb) ANY\nAETable END\n"
        )

    def command(self) -> list:
        return [self.executable, "--disable-host-lookup", "-c", "config"]

    def add(self, datasets) -> None:
        storage = self.folder / "storage"
        subprocess.run([program("dcmqridx"), storage, *save(datasets, storage)], check=True)
