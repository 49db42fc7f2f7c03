"""The files of one training run: its weights and checkpoint, and the curves and samples to look at."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from medmeld.core.errors import MedmeldError
from medmeld.system.outputs import check_output, staged
from medmeld.system.spreadsheet import write_rows

History = Sequence[dict[str, float]]
_TILE = 256


class RunFolder(NamedTuple):
    weights: Path
    checkpoint: Path
    table: Path
    curves: Path
    samples: Path


def run_folder(output: Path, inputs: Iterable[Path], *, resume: bool, overwrite: bool) -> RunFolder:
    """The run's files, once it is sure that they may be written. Nothing else in the folder is touched."""
    if resume and overwrite:
        raise MedmeldError("Choose either --resume, to go on, or --overwrite, to start again.")
    names = ("weights.onnx", "checkpoint.safetensors", "losses.csv", "losses.png", "samples.png")
    folder = RunFolder(*(output / name for name in names))
    if folder.checkpoint.exists() and not (resume or overwrite):
        raise MedmeldError(f"{output} already holds a run. Go on with --resume, or start again with --overwrite.")
    for path in folder:
        check_output(path, overwrite=overwrite or folder.checkpoint.exists(), inputs=inputs)
    return folder


def write_table(path: Path, history: History) -> None:
    with staged(path) as draft:
        write_rows(draft, history)


def write_curves(path: Path, history: History) -> None:
    # A run that an earlier release began may have had other losses.
    names = list(dict.fromkeys(name for row in history for name in row if name != "step"))
    columns = min(4, len(names))
    rows = math.ceil(len(names) / columns)
    figure = Figure((3.4 * columns, 2.8 * rows))
    figure.subplots_adjust(0.2 / columns, 0.18 / rows, 0.98, 1 - 0.12 / rows, wspace=0.35, hspace=0.5)
    for place, name in enumerate(names, 1):
        values = [row.get(name, math.nan) for row in history]
        axes = figure.add_subplot(rows, columns, place, title=name, xlabel="step")
        axes.plot([row["step"] for row in history], values, marker=".")
        axes.set_yscale("log" if 0 < 20 * np.nanmin(values) < np.nanmax(values) else "linear")
    with staged(path) as draft:
        figure.savefig(draft, dpi=80)


def write_samples(path: Path, rows: Sequence[Sequence[np.ndarray]]) -> None:
    """A grid of grey or RGB pictures, each from 0 to 1."""
    sheet = Image.new("RGB", (_TILE * len(rows[0]), _TILE * len(rows)))
    for row, pictures in enumerate(rows):
        for column, values in enumerate(pictures):
            tile = Image.fromarray(np.rint(255 * values.clip(0, 1)).astype(np.uint8))
            tile.thumbnail((_TILE, _TILE))
            sheet.paste(tile, (_TILE * column, _TILE * row))
    with staged(path) as draft:
        sheet.save(draft)
