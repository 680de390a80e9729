"""Chest CT analysis: lobes, pneumonia lesions, radiomics and diagnostic scores."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

__version__ = version("lobewise")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the listener and the gateway never import torch or numba.
    if name == "analyze":
        return import_module("lobewise.analysis").analyze
    if name == "radiomics":
        return import_module("lobewise.radiomics")
    raise AttributeError(f"module 'lobewise' has no attribute {name!r}")
