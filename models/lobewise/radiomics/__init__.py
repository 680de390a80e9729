"""Radiomic features under pyradiomics' names and with its values, and Wu's contourlet texture."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lobewise.radiomics.extraction import extract, extract_arrays

__all__ = ["extract", "extract_arrays"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `names` can be imported without numba.
    if name in __all__:
        return getattr(import_module("lobewise.radiomics.extraction"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
