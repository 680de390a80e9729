"""One JSON object a line on standard error, with no patient details.

Our own messages are fixed phrases with fields beside them. Other code may quote a tag value in a
warning or an exception, so of those only the kind and the place are logged.
"""

import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any

# These log only about connections and their own state.
TRUSTED = ("lobewise", "uvicorn", "celery", "kombu", "alembic")
STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message", "data"}

log = logging.getLogger("lobewise")


class JsonFormatter(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self.role = role

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self.role,
            "logger": record.name,
        }
        if record.name.startswith(TRUSTED):
            line["message"] = record.getMessage()
            line |= {
                key: value for key, value in vars(record).items() if key not in STANDARD_FIELDS
            }
        else:
            line |= {"message": "library message", "at": f"{record.filename}:{record.lineno}"}
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = describe(error)
        return json.dumps(line, default=str)


def describe(error: BaseException) -> dict[str, Any]:
    """An exception without its message."""
    frames = traceback.extract_tb(error.__traceback__, limit=-12)
    described: dict[str, Any] = {
        "type": type(error).__name__,
        "stack": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
    }
    if isinstance(error, OSError) and error.strerror:
        described["system"] = error.strerror
    if error.__cause__:
        described["cause"] = describe(error.__cause__)
    return described


def configure_logging(role: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(role))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(level)
    logging.getLogger("pydicom").setLevel(logging.ERROR)  # It logs each of its warnings as well.
    warnings.showwarning = lambda _, category, filename, lineno, *rest: log.debug(
        "library warning", extra={"kind": category.__name__, "at": f"{filename}:{lineno}"}
    )
    sys.excepthook = lambda *error: log.critical("unhandled error", exc_info=error)
    threading.excepthook = lambda hook: log.critical("unhandled error", exc_info=hook.exc_value)
