"""Training any of the networks on a folder of pairs."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medmeld.core.choices import Device, RegistrationMode, Weighting
from medmeld.core.errors import MedmeldError
from medmeld.training.run_folder import run_folder
from medmeld.training.slices import digest, read_slices, split_by_case

if TYPE_CHECKING:
    from medmeld.training.recipe import Recipe

_EXTRA = ("torch", "onnx", "onnxscript", "safetensors")


@dataclass(frozen=True)
class Trained:
    """What a run came to.

    Attributes:
        weights: The ONNX file, for `fuse(..., weights=)`.
        step: How many of the `steps` are done; fewer if time ran out.
        history: Mean losses and validation scores along the way.
        split: What was held out for validation, in words.
        export_error: The largest difference between ONNX and PyTorch on a held-out slice, in grey levels.
    """

    weights: Path
    step: int
    steps: int
    history: list[dict[str, float]]
    split: str
    export_error: float


def train(
    folder: str | Path,
    output: str | Path,
    method: "str | type[Recipe]" = "meld",
    *,
    steps: int | None = None,
    batch: int | None = None,
    width: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    device: Device = "cpu",
    weighting: Weighting | None = None,
    register: RegistrationMode = "auto",
    start: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Trained:
    """Train a network and export it to ONNX. Needs the `train` extra.

    Args:
        folder: Pairs of pictures or volumes, laid out as for `medmeld benchmark`.
        output: The folder for the weights, the checkpoint, the loss curves and the samples.
        method: The network's name, or a `Recipe` subclass.
        steps: How many batches to learn from. This, `batch` and `width` default to the network's recipe.
        batch: Patches in a batch.
        width: Channels in the network's first layer.
        minutes: Stop and export after this long. `resume` goes on from there.
        seed: Decides the split, the first weights and every batch.
        device: Where to train.
        weighting: The MRIs' contrast, for networks that take tissue labels. By default each one's is recognised.
        register: How volumes are aligned, as for `register`. By default, those on one grid are taken as aligned.
        start: Weights to begin from, in place of random ones: "shipped", or an earlier run's `weights.onnx`.
        resume: Go on from the checkpoint in `output`, if there is one.
        overwrite: Replace an earlier run in `output`.
    """
    deadline = time.monotonic() + 60 * minutes if minutes else math.inf
    for name, value in (("steps", steps), ("batch", batch), ("width", width), ("minutes", minutes)):
        if value is not None and not value > 0:
            raise MedmeldError(f"--{name} must be above 0, but is {value}.")
    if seed < 0:
        raise MedmeldError(f"--seed must be 0 or more, but is {seed}.")
    files = run_folder(Path(output), [Path(folder)], resume=resume, overwrite=overwrite)
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise MedmeldError(f'Training needs {", ".join(missing)}. In the medmeld checkout, run: pip install ".[train]"')
    import torch

    from medmeld.training.checkpoint import RunSettings, State, read_state
    from medmeld.training.export import read_start
    from medmeld.training.loop import run_loop
    from medmeld.training.recipe import Setup

    kind = find_recipe(method) if isinstance(method, str) else method
    if device != "cpu" and not (device == "cuda" and torch.cuda.is_available()):
        raise MedmeldError(f"PyTorch finds no {device} device. Use --device cpu, or install a CUDA build of PyTorch.")
    first_weights = read_start(start, kind.name) if start else None
    saved = read_state(files.checkpoint) if resume and files.checkpoint.exists() else None
    # A run goes on with its own choices, though the defaults may have changed since it began.
    usual: Mapping[str, Any] = saved.settings if saved else {}
    weighting = weighting or usual.get("weighting")
    slices = read_slices(Path(folder), register, with_labels=kind.with_labels, weighting=weighting)
    training, validation, split = split_by_case(slices, seed)
    if saved and any(item.is_from_volume for item in slices):
        saved = read_state(files.checkpoint, has_volumes=True)
    steps, batch = steps or usual.get("steps", kind.steps), batch or usual.get("batch", kind.batch)
    width = width or usual.get("width", (first_weights or kind).width)
    origin = first_weights.checksum if first_weights else usual.get("start", 0)
    settings = RunSettings(
        method=kind.name, steps=steps, batch=batch, width=width, seed=seed, weighting=weighting, start=origin
    )
    settings["data"] = digest(slices)
    if saved:
        _require_same_run(saved.settings, settings, files.checkpoint)
    state = State(settings, saved.step, saved.history) if saved else State(settings)
    setup = Setup(training, validation, torch.device(device), steps, batch, width, is_fine_tuning=origin > 0)
    try:
        error = run_loop(kind, setup, state, files, deadline, first_weights)
    except torch.OutOfMemoryError as cause:
        raise MedmeldError("The GPU ran out of memory. Use a smaller --batch or --width.") from cause
    return Trained(files.weights, state.step, steps, state.history, split, error)


def find_recipe(name: str) -> "type[Recipe]":
    from medmeld.training.meld import Meld
    from medmeld.training.siamese import SiameseCnn
    from medmeld.training.ta_cgan import TaCgan, TaCganNoLabels, TaCganTuned

    recipes: dict[str, type[Recipe]] = {
        kind.name: kind for kind in (TaCgan, TaCganTuned, TaCganNoLabels, SiameseCnn, Meld)
    }
    if name.lower() not in recipes:
        raise MedmeldError(f"No network is called {name!r}. Choose from {', '.join(recipes)}.")
    return recipes[name.lower()]


def _require_same_run(saved: Mapping[str, object], asked: Mapping[str, object], path: Path) -> None:
    changed = [
        {"data": "other data", "start": "another --start"}.get(name, f"--{name} {saved.get(name)}")
        for name in asked
        if saved.get(name, asked[name]) != asked[name]
    ]
    if changed:
        raise MedmeldError(f"{path} was made with {' and '.join(changed)}. Use the same, or another output folder.")
