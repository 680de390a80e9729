"""Load the large libraries quickly. Imports take a one-study command longer than its analysis."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

# MONAI imports each of these that is installed, for parts of it that we do not use.
MONAI_EXTRAS = ("matplotlib", "pandas", "sklearn", "scipy.signal", "scipy.stats")


@contextmanager
def quick_imports(monai: bool = False) -> Iterator[None]:
    """What is imported lives until the process ends, so the collector need never look at it."""
    gc.disable()
    try:
        if monai:
            _import_monai_alone()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _import_monai_alone() -> None:
    hidden = [name for name in MONAI_EXTRAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None blocks an import.
    try:
        import_module("monai")
    finally:
        for name in hidden:
            del sys.modules[name]
