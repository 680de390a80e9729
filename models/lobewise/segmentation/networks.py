"""The three networks, loaded once and ready to run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lobewise.errors import DeclinedError
from lobewise.segmentation.bundle import finds_pleura, read_bundle, read_version
from lobewise.segmentation.dense_vnet import DenseVNet
from lobewise.segmentation.tasks import TASKS

SHIPPED = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class Networks:
    """`versions` holds the start of each weight file's SHA-256."""

    lungs: DenseVNet
    lesions: DenseVNet
    lobes: DenseVNet
    device: str
    versions: dict[str, str]
    finds_pleura: bool

    def batch(self, array: NDArray[np.generic]) -> Tensor:
        """A [z, y, x] array as a batch of one, on the networks' device."""
        return torch.from_numpy(array)[None, None].to(self.device)


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or CUDA when there is one."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise DeclinedError(f"the device {name!r} cannot be used: {error}") from error


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def load_networks(folder: Path | None = None, device: str | None = None) -> Networks:
    """The shipped networks, each replaced by the bundle of its name in `folder` if there is one."""
    own = {name: folder / name for name in TASKS if folder and (folder / name).is_dir()}
    if folder and not own:
        raise DeclinedError(f"{folder} holds no folder named {', '.join(TASKS)}")
    target = choose_device(device)
    loaded, versions = {}, {}
    bundles = {name: SHIPPED / name for name in TASKS} | own
    for name, task in TASKS.items():
        bundle = bundles[name]
        loaded[name] = read_bundle(bundle, task).for_inference().to(target, fast_dtype(target))
        versions[name] = read_version(bundle)
    pleura = finds_pleura(bundles["lungs"])
    return Networks(**loaded, device=str(target), versions=versions, finds_pleura=pleura)


@torch.inference_mode()
def predict(network: DenseVNet, inputs: Tensor) -> Tensor:
    """The network's logits, in its own precision."""
    return network(inputs.to(network.head.weight.dtype))
