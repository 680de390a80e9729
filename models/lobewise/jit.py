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

_stamps: dict[str, object] = {}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`njit`, cached and releasing the GIL. Use it bare or with options."""
    if function is None:
        return partial(kernel, **options)
    compile_lazily = partial(numba.njit, function, nogil=True, **options)
    with suppress(RuntimeError):
        return _expire_with_callees(compile_lazily(cache=True))
    with suppress(OSError, RuntimeError):
        vars(numba.config)["CACHE_DIR"] = os.environ["NUMBA_CACHE_DIR"] = str(_private_folder())
        return _expire_with_callees(compile_lazily(cache=True))
    return compile_lazily()


def _expire_with_callees(compiled: Any) -> Any:
    """Make the cache follow the kernels imported from other files, which are compiled into it.

    numba looks only at a kernel's own file, so an upgrade could otherwise leave old code running.
    """
    if not numba.extending.is_jitted(compiled):  # NUMBA_DISABLE_JIT
        return compiled
    module, index = compiled.__module__, vars(compiled)["_cache"]._cache_file
    callees = filter(numba.extending.is_jitted, compiled.py_func.__globals__.values())
    imported = sorted({callee.__module__ for callee in callees} - {module})
    _stamps[module] = index._source_stamp = (index._source_stamp, *map(_stamps.get, imported))
    return compiled


def _private_folder() -> Path:
    """A temporary folder that only this user can write to, since the cache holds code."""
    folder = Path(tempfile.gettempdir(), f"lobewise-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users")
    return folder
