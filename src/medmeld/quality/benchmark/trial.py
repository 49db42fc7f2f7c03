"""Running every contender on one pair."""

import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from medmeld.core.choices import MethodOptions, RegistrationMode
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.display.pair import DisplayOptions, Pair, Source, make_pair
from medmeld.fusion.custom.adapter import like_other
from medmeld.fusion.fuse import fuse_pair, prepare
from medmeld.fusion.method import Method, Slab
from medmeld.layers.loading import load
from medmeld.quality.auditing.audit import LesionPlan, choose_slices, fuse_slice, plant_and_measure
from medmeld.quality.auditing.findings import PAIRINGS, SOURCES, MissingResultError
from medmeld.quality.auditing.outlines import OutlineProbe, outline_probes
from medmeld.quality.benchmark.contenders import Contender
from medmeld.quality.elsewhere import exporter
from medmeld.quality.evaluate import applicable, show_fused
from medmeld.quality.pairs import PairPaths
from medmeld.quality.scores import score_slices

Pictures = dict[str, np.ndarray]

_ROUNDS_PER_PICTURE = 1  # A folder of slices gives as many rounds as it has pictures.
# This process has already run these, and so has compiled or loaded them.
_warm: set[tuple[object, ...]] = set()


@dataclass(frozen=True)
class Procedure:
    """What is done to every pair."""

    contenders: Sequence[Contender]
    metrics: Sequence[str]
    options: MethodOptions
    display: DisplayOptions
    audit: bool
    seed: int
    register: RegistrationMode


class PairResult(NamedTuple):
    """One contender's figures on one pair."""

    task: str
    case: str
    name: str
    method: str
    values: dict[str, float]


class Trial(NamedTuple):
    """All that came of one pair."""

    rows: list[PairResult]
    pictures: Pictures  # Both sources and each result are kept in 8 bits.
    missing: dict[str, str]  # Each contender that lacks a result has a message that names it.


def run_pair(paths: PairPaths, procedure: Procedure) -> Trial:
    with _naming(paths):
        anatomical, other, regions = paths.load_with_regions(procedure.register)
        pair = make_pair(anatomical, other, **procedure.display)
        probes = outline_probes(pair, regions) if regions else []
        position = _middle(pair)
        sources = {"Anatomical scan": pair.anatomical, "Other scan": pair.other}
        trial = Trial([], {title: _picture(source, position) for title, source in sources.items()}, {})
        for contender in procedure.contenders:
            if contender.results and (paths.task, paths.name) not in contender.results:
                continue
            try:
                fused, figures = _run_contender(pair, paths, contender, procedure)
            except MissingResultError as error:
                trial.missing[contender.name] = str(error)
                continue
            scores = score_slices(pair, fused, applicable(procedure.metrics, pair))
            values = scores | _outline_figures(probes, fused) | figures
            trial.rows.append(PairResult(paths.task, paths.case, paths.name, contender.name, values))
            trial.pictures[contender.shown] = _picture(fused, position)
    return trial


def export_pair(paths: PairPaths, procedure: Procedure, folder: Path) -> None:
    """Write every slice that `run_pair` would give a method."""
    with _naming(paths):
        pair = make_pair(*paths.load(procedure.register), **procedure.display)
        method = exporter(folder, paths.task)
        if procedure.audit:
            _audit_figures(pair, paths, method, procedure)
        fuse_pair(pair, method, procedure.options)


@contextmanager
def _naming(paths: PairPaths) -> Iterator[None]:
    try:
        yield
    except MedmeldError as error:
        raise MedmeldError(f"On the {paths}: {error}") from error


def _run_contender(
    pair: Pair, paths: PairPaths, contender: Contender, procedure: Procedure
) -> tuple[Source, dict[str, float]]:
    if contender.results:
        return _ready_result(pair, paths, contender), {}
    method, figures = contender.method(paths.task), {}
    if procedure.audit:
        figures = _audit_figures(pair, paths, method, procedure)
    elif (kind := (contender.name, pair.other.is_colour, pair.slice_shape)) not in _warm:
        fuse_slice(pair, prepare(pair, method, procedure.options), _middle(pair))
        _warm.add(kind)
    start = time.process_time()
    fused = fuse_pair(pair, method, procedure.options)
    if not contender.ran_elsewhere:
        figures["cpu_seconds"] = time.process_time() - start
    return _at_full_scale(pair, fused), figures


def _ready_result(pair: Pair, paths: PairPaths, contender: Contender) -> Source:
    """A result that was made from the scans themselves. Luminance gets its colour back, as any method's does."""
    fused = show_fused(pair, load(contender.results[paths.task, paths.name]))
    of_task = tuple(path for (task, _), path in contender.results.items() if task == paths.task)
    if fused.is_colour or not pair.other.is_colour or _has_colour(of_task):
        return fused

    def coloured(slab: Slab) -> np.ndarray:
        return like_other(fused[np.array(slab.positions)], slab.other)

    return _at_full_scale(pair, fuse_pair(pair, Method(contender.name, "", lambda *_: coloured), MethodOptions()))


@cache
def _has_colour(results: tuple[Path, ...]) -> bool:
    return any(load(path).is_colour for path in results)


def _at_full_scale(pair: Pair, fused: Image) -> Source:
    return show_fused(pair, fused, (0, np.iinfo(fused.data.dtype).max))


def _audit_figures(pair: Pair, paths: PairPaths, method: Method, procedure: Procedure) -> dict[str, float]:
    # A pair gets the same lesions whichever others are run with it.
    seed = procedure.seed + zlib.crc32(paths.name.encode(errors="replace"))
    plan = LesionPlan(rounds=LesionPlan.rounds if len(pair) > 1 else _ROUNDS_PER_PICTURE, seed=seed)
    found = plant_and_measure(pair, prepare(pair, method, procedure.options), method.name, plan)
    if found.missing:
        raise MissingResultError(method.name, found.missing[0])
    lost = {f"lost_{source}": getattr(found, source).lost for source in (*SOURCES, *PAIRINGS)}
    transfer = {f"transfer_{source}": getattr(found, source).transfer for source in SOURCES}
    return lost | transfer | {"added_structure": found.added_structure}


def _outline_figures(probes: Sequence[OutlineProbe], fused: Source) -> dict[str, float]:
    """Means over the regions whose outline either scan shows."""
    outlines = [found for probe in probes if (found := probe.measure(fused.__getitem__)).points]
    fields = ("hidden", "kept", "grain") if outlines else ()
    return {f"outline_{name}": float(np.mean([getattr(found, name) for found in outlines])) for name in fields}


def _middle(pair: Pair) -> int:
    return (choose_slices(pair, 1) or [len(pair) // 2])[0]


def _picture(source: Source, position: int) -> np.ndarray:
    """One slice; a volume's is turned as a radiologist would view it, with square pixels."""
    picture = np.rint(source[position] * 255).astype(np.uint8)
    if not source.image.is_volume:
        return picture
    steps = np.delete(source.image.voxel_to_world[:3, :3], source.axis, axis=1).T
    spacing, world_axes = np.linalg.norm(steps, axis=1), np.abs(steps).argmax(axis=1)
    for axis in range(2):
        stretch = spacing[axis] / spacing.min()
        indices = (np.arange(int(picture.shape[axis] * stretch)) / stretch).astype(int)
        picture = picture.take(indices[::-1] if steps[axis, world_axes[axis]] > 0 else indices, axis)
    return picture.swapaxes(0, 1) if world_axes[0] < world_axes[1] else picture
