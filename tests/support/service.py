"""The service as its users run it: real `lobewise` processes, reached by DICOM and HTTP."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import httpx
import psutil

from lobewise_services.settings import Settings
from lobewise_services.store.database import Store
from tests.support.environment import free_port, wait_until
from tests.support.servers import is_listening

TOKEN = "a-token-that-only-these-tests-use"
ROLES = ("listener", "scheduler", "worker", "gateway")


class Service:
    """`lobewise serve`, or one process for each of `commands`. Keywords are settings."""

    def __init__(self, folder: Path, commands=("serve",), **settings) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.commands = commands
        self.log = folder / "service.log"
        self.data_dir = folder / "data"
        self.dicom_port, self.http_port = free_port(), free_port()
        self.settings = {
            "data_dir": str(self.data_dir),
            "dicom_port": self.dicom_port,
            "http_port": self.http_port,
            "api_token": TOKEN,
            "min_free_disk_mb": 1,
            **settings,
        }
        self.processes: list[subprocess.Popen] = []
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.http_port}",
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=120,
            trust_env=False,
        )

    @cached_property
    def store(self) -> Store:
        return Store(Settings(**self.settings))

    def environment(self) -> dict[str, str]:
        ours = {
            f"LOBEWISE_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in self.settings.items()
        }
        return {k: v for k, v in os.environ.items() if not k.startswith("LOBEWISE_")} | ours

    def launch(self, command: str) -> subprocess.Popen:
        with self.log.open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "lobewise_cli", *command.split()],
                env=self.environment(),
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def start(self) -> None:
        for command in self.commands:
            self.launch(command)
        wait_until(self.is_ready, 240)

    def is_ready(self) -> bool:
        assert all(each.poll() is None for each in self.processes), self.log.read_text()
        if self.commands == ("listener",):
            return is_listening(self.dicom_port)
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200 and is_listening(self.dicom_port)
        return False

    def errors(self) -> list[str]:
        return [line for line in self.log.read_text().splitlines() if '"level": "error"' in line]

    def family(self) -> list[psutil.Process]:
        parents = [psutil.Process(each.pid) for each in self.processes if each.poll() is None]
        return parents + [child for each in parents for child in each.children(recursive=True)]

    def find(self, role: str) -> list[psutil.Process]:
        """The processes that do a role's work, as opposed to supervising it."""
        found = []
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                words = process.cmdline()
                if role in words and (role != "worker" or "--child" in words):
                    found.append(process)
        return found

    def kill(self, role: str, name: str = "") -> None:
        """Kill a role outright. Whatever no supervisor restarts is started as compose would."""
        victims = {each.pid: each for each in self.find(role) if name in " ".join(each.cmdline())}
        for process in victims.values():
            process.kill()
        for process in [each for each in self.processes if each.pid in victims]:
            process.wait()
            self.processes.remove(process)
            self.launch(role)

    def stop(self) -> list[int]:
        """SIGTERM to each process that was launched. Returns their exit statuses."""
        processes, self.processes = self.processes, []
        for process in processes:
            process.terminate()
        return [process.wait(60) for process in processes]

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        self.http.close()

    def study(self, uid: str) -> dict:
        """Empty while the study is unknown or the service is away."""
        with suppress(httpx.TransportError):
            answer = self.http.get(f"/api/v1/studies/{uid}")
            return answer.json() if answer.status_code == 200 else {}
        return {}

    def wait_for(self, uid: str, *statuses: str, timeout_s: float = 240) -> dict:
        def reached() -> dict | None:
            study = self.study(uid)
            assert "failed" in statuses or study.get("status") != "failed", self.errors()
            if study.get("status") in statuses:
                return study
            # A long poll spares the cores, and returns early if the study settles.
            if study and not set(statuses) & {"queued", "running"}:
                with suppress(httpx.TransportError):
                    self.http.get(f"/api/v1/studies/{uid}/report", params={"wait": 1})
            return None

        return wait_until(reached, timeout_s)

    def report(self, uid: str, version: int = 1) -> dict:
        """Wait until the study has settled at this version or a later one."""

        def settled() -> dict | None:
            self.wait_for(uid, "reported")
            report = self.http.get(f"/api/v1/studies/{uid}/report").json()
            return report if report.get("version", 0) >= version else None

        return wait_until(settled, 240)

    def changes(self, uid: str) -> list[dict]:
        items, cursor = [], {}
        while (page := self.http.get("/api/v1/changes", params=cursor).json())["items"]:
            items += page["items"]
            cursor = {"since": page["next"]}
        return [item for item in items if item["study_instance_uid"] == uid]
