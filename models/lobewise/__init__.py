"""Chest CT analysis: lobes, pneumonia lesions, radiomics and diagnostic scores.

    analyze(scan)                          one scan's report, masks and features
    batch(folder, out)                     many scans, into one table
    fit(table, out, label=...)             the three papers' models, cross-validated
    validate(table, out, label=..., ...)   those models on other patients
    radiomics.extract(image, mask)         features alone; also extract_labels and extract_maps
    load_models(...)                       a site's own networks and models

Input that cannot be used raises `DeclinedError`, which says why.
"""

from importlib import import_module
from importlib.metadata import version
from typing import Any

from lobewise.errors import DeclinedError

__all__ = ["DeclinedError", "analyze", "batch", "fit", "load_models", "radiomics", "validate"]
__version__ = version("lobewise")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the listener and the gateway never import torch or numba.
    if name == "radiomics":
        return import_module("lobewise.radiomics")
    if name in __all__:
        return getattr(import_module("lobewise.api"), name)
    raise AttributeError(f"module 'lobewise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
