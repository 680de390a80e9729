"""Keep child processes running, and leave none behind."""

import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

log = logging.getLogger("lobewise.supervisor")

EXIT_DECLINED = 3
GRACE_S = 10.0
STEADY_S = 10.0
LONGEST_PAUSE_S = 15.0


class Child:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name, self.command, self.environment = name, command, environment
        self.pause_s = 0.0
        self.restart_at: float | None = None
        self.start()

    def start(self) -> None:
        # Nothing is written to the pipe: it closes when this process dies. See `follow_parent`.
        self.process = subprocess.Popen(
            self.command, stdin=subprocess.PIPE, env=self.environment, process_group=0
        )
        self.started_at = time.monotonic()
        self.restart_at = None

    def revive(self) -> None:
        """Start an ended child again, ever more slowly if it keeps ending at once."""
        moment = time.monotonic()
        if self.restart_at is None:
            status = self.process.returncode
            log.error(
                "a process ended and will restart", extra={"child": self.name, "exit": status}
            )
            self.kill()
            steady = moment - self.started_at > STEADY_S
            self.pause_s = 0 if steady else min(2 * self.pause_s + 0.25, LONGEST_PAUSE_S)
            self.restart_at = moment + self.pause_s
        if moment >= self.restart_at:
            self.start()

    def kill(self) -> None:
        """The child, and whatever it has started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


def supervise(
    commands: Mapping[str, Sequence[str]], environment: Mapping[str, str], stop: threading.Event
) -> int:
    """Run the commands until stopped, and return an exit status.

    A child that declines its settings would do so for ever, so that stops them all.
    """
    children: list[Child] = []
    try:
        children.extend(Child(name, command, environment) for name, command in commands.items())
        while not stop.wait(0.1):
            for child in children:
                if child.process.poll() == EXIT_DECLINED:
                    return EXIT_DECLINED
                if child.process.returncode is not None:
                    child.revive()
        return 0
    finally:
        running = [child for child in children if child.restart_at is None]
        for child in running:
            child.process.terminate()
        deadline = time.monotonic() + GRACE_S
        for child in running:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(deadline - time.monotonic(), 0))
            child.kill()


def follow_parent() -> None:
    """In a child: stop when the supervisor has gone, even if it was killed outright."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
