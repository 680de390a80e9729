"""One network on disk, as a MONAI bundle with safetensors weights."""

import hashlib
import json
from math import prod
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from lobewise.errors import DeclinedError
from lobewise.segmentation.dense_vnet import DenseVNet
from lobewise.segmentation.tasks import LUNGS, Task

FORMAT_VERSION = 2
WEIGHTS = Path("models/model.safetensors")
METADATA = Path("configs/metadata.json")
INFERENCE = Path("configs/inference.json")


def new_network(task: Task) -> DenseVNet:
    return DenseVNet(**_arguments(task))


def write_bundle(folder: Path, task: Task, network: DenseVNet, about: dict[str, Any]) -> None:
    """Write the weights in half precision, with `about` merged into the bundle's metadata."""
    for part in (WEIGHTS, METADATA):
        (folder / part).parent.mkdir(parents=True, exist_ok=True)
    tensors = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    save_file(tensors, folder / WEIGHTS)
    (folder / WEIGHTS).chmod((folder / WEIGHTS).parent.stat().st_mode & 0o666)
    metadata = {
        "version": "1.0.0",
        "lobewise_format": FORMAT_VERSION,
        "monai_version": monai.__version__,
        "pytorch_version": torch.__version__,
        "numpy_version": np.__version__,
        "task": task.name,
        "description": f"Dense V-Net for {task.name} in chest CT",
        "intended_use": "Research. Not a medical device.",
        "network_data_format": {
            "inputs": {
                "image": {"num_channels": task.in_channels, "spacing_mm": task.spacing_xyz_mm}
            },
            "outputs": {"pred": {"channel_def": dict(enumerate(task.classes))}},
        },
        **about,
    }
    definition = {"_target_": f"{DenseVNet.__module__}.DenseVNet", **_arguments(task)}
    for path, content in ((METADATA, metadata), (INFERENCE, {"network_def": definition})):
        (folder / path).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_bundle(folder: Path, task: Task) -> DenseVNet:
    """The task's network. The bundle's configuration is never evaluated, since it can run code."""
    network = new_network(task)
    try:
        metadata = json.loads((folder / METADATA).read_bytes())
        found = (metadata["task"], metadata["lobewise_format"])
        if found not in ((task.name, 1), (task.name, FORMAT_VERSION)):
            raise ValueError(f"it is for {found[0]} in format {found[1]}")
        weights = load_file(folder / WEIGHTS)
        network.load_state_dict(_widened(weights) if found == (LUNGS.name, 1) else weights)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise DeclinedError(
            f"{folder} is not a usable bundle of the {task.name} network: {error}"
        ) from error
    return network


def finds_pleura(folder: Path) -> bool:
    """Whether this lung network was taught fluid and free air."""
    return bool(json.loads((folder / METADATA).read_bytes())["lobewise_format"] > 1)


def read_version(folder: Path) -> str:
    """The start of the weight file's SHA-256."""
    return hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()[:12]


def read_origin(folder: Path) -> dict[str, Any]:
    """Which weights these are, and how they were trained."""
    training = json.loads((folder / METADATA).read_bytes()).get("training")
    return {"version": read_version(folder), "training": training}


def _widened(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1's lung network in today's shape. It ignores the third window and finds only lung."""
    stem, head, bias = (weights[name] for name in ("stem.conv.weight", "head.weight", "head.bias"))
    cell = prod(LUNGS.stride_zyx)
    added = len(LUNGS.classes) - len(bias) // cell
    return weights | {
        "stem.conv.weight": torch.cat([stem, torch.zeros_like(stem[:, :1])], dim=1),
        "head.weight": torch.cat([head, *[head[:cell]] * added]),
        "head.bias": torch.cat([bias, *[bias[:cell] - 12] * added]),
    }


def _arguments(task: Task) -> dict[str, Any]:
    return {
        "in_channels": task.in_channels,
        "classes": len(task.classes),
        "stride_zyx": task.stride_zyx,
    }
