"""Compile kernels with numba, and keep them on disk wherever that is possible.

numba caches in NUMBA_CACHE_DIR, else beside the source, else in the user's cache folder, and
raises at import when none of them is writable, as for a service account on a read-only install.
"""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`njit`, cached and releasing the GIL. Use it bare or with options."""
    if function is None:
        return partial(kernel, **options)
    compile_lazily = partial(numba.njit, function, nogil=True, **options)
    with suppress(RuntimeError):
        return compile_lazily(cache=True)
    with suppress(OSError, RuntimeError):
        vars(numba.config)["CACHE_DIR"] = os.environ["NUMBA_CACHE_DIR"] = str(_private_folder())
        return compile_lazily(cache=True)
    return compile_lazily()


def _private_folder() -> Path:
    """A temporary folder that only this user can write to, since the cache holds code."""
    folder = Path(tempfile.gettempdir(), f"lobewise-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users")
    return folder
