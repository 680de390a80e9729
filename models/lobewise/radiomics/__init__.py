"""Radiomic features under pyradiomics' names and with its values, and Wu's contourlet texture."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lobewise.radiomics.extraction import extract, extract_arrays, extract_labels
    from lobewise.radiomics.maps import extract_maps

__all__ = ["extract", "extract_arrays", "extract_labels", "extract_maps"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `names` can be imported without numba.
    if name in __all__:
        module = "maps" if name == "extract_maps" else "extraction"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
