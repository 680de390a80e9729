"""The training loop, with checkpoints."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from lobewise.errors import DeclinedError
from lobewise.segmentation.bundle import new_network, read_bundle, read_origin, write_bundle
from lobewise.segmentation.networks import fast_dtype
from lobewise.segmentation.tasks import Task, windows
from lobewise.training.batches import Batches
from lobewise.training.cases import Case
from lobewise.training.loss import partial_label_loss, unsteady_loss
from lobewise.training.recipe import Recipe

CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_EVERY_S = 30


def train(
    cases: Sequence[Case],
    task: Task,
    recipe: Recipe,
    out: Path,
    device: torch.device,
    start_from: Path | None = None,
    on_step: Callable[[int, float], None] = lambda step, loss: None,
) -> None:
    """Write the bundle `out`. An interrupted run goes on from the checkpoint that it left there."""
    if not cases:
        raise DeclinedError("no scan is left to train on")
    torch.manual_seed(recipe.seed)
    network = read_bundle(start_from, task) if start_from else new_network(task)
    network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimiser = _Optimiser(network)
    start = read_origin(start_from) if start_from else None
    run = json.dumps({**asdict(recipe), "cases": len(cases), "start_from": start})
    done = _resume(out / CHECKPOINT, run, network, optimiser)
    batches = Batches(cases, task, recipe, device)
    # oneDNN's bfloat16 weight gradients hold garbage when the deepest stack is 2 voxels thick.
    thin = min(np.divide(recipe.patch_zyx, task.stride_zyx)) < 16
    dtype = torch.float32 if thin and device.type == "cpu" else fast_dtype(device)
    torch.backends.cudnn.benchmark = True
    predict = torch.autocast(device.type, dtype, enabled=dtype != torch.float32)(network.forward)

    saved_at = time.monotonic()
    last_loss = torch.zeros(())
    for step in range(done, recipe.steps):
        network.train(step < (1 - recipe.fixed_norm_share) * recipe.steps)
        # Further training must not meet the first run's patches again.
        random = np.random.default_rng([recipe.seed, step, *([1] if start_from else [])])
        torch.manual_seed(int(random.integers(2**62)))
        batch = batches.draw(random)
        if step > done:  # read a step late, so that the GPU is not kept waiting
            on_step(step, _finite(last_loss))
        logits = predict(batch.inputs)
        loss = partial_label_loss(logits, batch.bits, task)
        if recipe.steady:
            with torch.no_grad():
                plain_logits = predict(windows(batch.plain_hu))
            loss = loss + unsteady_loss(logits, plain_logits)
        loss.backward()
        warm_up, decay = (step + 1) / min(100, recipe.steps), 1.5 * (1 - step / recipe.steps)
        optimiser.step(recipe.learning_rate * min(warm_up, decay, 1))
        last_loss = loss.detach()
        if time.monotonic() - saved_at >= CHECKPOINT_EVERY_S:
            _save(out / CHECKPOINT, run, step + 1, network, optimiser)
            saved_at = time.monotonic()
    on_step(recipe.steps, _finite(last_loss))
    write_bundle(out, task, network, {"training": json.loads(run)})
    (out / CHECKPOINT).unlink(missing_ok=True)


def _finite(loss: Tensor) -> float:
    if not loss.isfinite():
        raise FloatingPointError("training diverged, so no weights were written")
    return loss.item()


class _Optimiser:
    """Muon for the inner convolutions, and AdamW for the stem, the head and the norms.

    Muon takes only matrices, so it gets a flat view of each channels-last kernel.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.kernels: list[Tensor] = []
        rest: list[Tensor] = []
        for name, value in network.named_parameters():
            inner = value.ndim == 5 and not name.startswith(("stem", "head"))
            (self.kernels if inner else rest).append(value)
        self.matrices = [
            kernel.detach().movedim(1, -1).view(len(kernel), -1) for kernel in self.kernels
        ]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.Muon(self.matrices, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, weight_decay=0),
        ]

    def step(self, learning_rate: float) -> None:
        nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.movedim(1, -1).reshape(matrix.shape)
        for part in self.parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()
        self.network.zero_grad()


def _save(path: Path, run: str, step: int, network: nn.Module, optimiser: _Optimiser) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for number, part in enumerate(optimiser.parts):
        for index, state in part.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    contiguous = {name: value.cpu().contiguous() for name, value in tensors.items()}
    save_file(contiguous, partial, {"run": run, "step": str(step)})
    partial.replace(path)


def _resume(path: Path, run: str, network: nn.Module, optimiser: _Optimiser) -> int:
    if not path.exists():
        return 0
    with safe_open(path, "pt") as file:
        about = file.metadata()
    if about["run"] != run:
        raise DeclinedError(
            f"{path} belongs to a run with other settings, {about['run']}: "
            "repeat those, or delete it to start again"
        )
    weights: dict[str, Tensor] = {}
    states: list[dict[str, Any]] = [part.state_dict() for part in optimiser.parts]
    for key, value in load_file(path).items():
        owner, *names = key.split("/")
        if owner == "network":
            weights[names[0]] = value
        else:
            states[int(owner)]["state"].setdefault(int(names[0]), {})[names[1]] = value
    network.load_state_dict(weights)
    for part, state in zip(optimiser.parts, states, strict=True):
        part.load_state_dict(state)
    return int(about["step"])
