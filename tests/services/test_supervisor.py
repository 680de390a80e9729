import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil

from lobewise_services import supervisor
from lobewise_services.supervisor import EXIT_DECLINED, supervise
from tests.support.environment import wait_until


def child(pids, then: str) -> list[str]:
    """A program that notes its process id."""
    setup = "import os, signal, sys; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    return [
        sys.executable,
        "-c",
        f"{setup}; print(os.getpid(), file=open({str(pids)!r}, 'a')); {then}",
    ]


def started(pids) -> list[int]:
    return list(map(int, pids.read_text().split())) if pids.exists() else []


def test_a_child_that_dies_restarts_and_one_that_will_not_stop_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "GRACE_S", 0.1)
    dying, stubborn, stop = tmp_path / "dying", tmp_path / "stubborn", threading.Event()
    commands = {"dying": child(dying, "sys.exit(1)"), "stubborn": child(stubborn, "signal.pause()")}
    with ThreadPoolExecutor() as pool:
        status = pool.submit(supervise, commands, os.environ, stop)
        wait_until(lambda: len(started(dying)) >= 2 and started(stubborn))
        stop.set()
    assert status.result() == 0
    assert not any(map(psutil.pid_exists, started(dying) + started(stubborn)))


def test_a_child_that_declines_its_settings_is_not_restarted(tmp_path):
    commands = {"declining": child(tmp_path / "pids", "sys.exit(3)")}
    assert supervise(commands, os.environ, threading.Event()) == EXIT_DECLINED
    assert len(started(tmp_path / "pids")) == 1
