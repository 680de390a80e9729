import json
import subprocess
import sys

PROGRAM = """
import logging, threading, warnings, pydicom
from lobewise_services.logs import configure_logging

configure_logging("worker", "DEBUG")
name = "Doe" + "^Jane"
logging.getLogger("lobewise.test").info("stored\\nforged line", extra={"study": 7})
logging.getLogger("pynetdicom").error("bad value %s", name)
warnings.warn(name)
pydicom.Dataset().StudyInstanceUID = name
thread = threading.Thread(target=int, args=(name,))
thread.start()
thread.join()
try:
    {}[name]
except KeyError as error:
    raise ValueError(name) from error
"""


def test_logs_are_json_lines_that_place_a_fault_without_quoting_a_value():
    errors = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr
    assert "Jane" not in errors
    ours, library, *_, in_thread, fatal = map(json.loads, errors.splitlines())
    assert (ours["role"], ours["study"], ours["message"]) == ("worker", 7, "stored\nforged line")
    assert (library["logger"], library["at"]) == ("pynetdicom", "<string>:8")
    assert in_thread["error"]["type"] == "ValueError"
    assert fatal["error"]["cause"] == {"type": "KeyError", "stack": ["<string>:15 <module>"]}
