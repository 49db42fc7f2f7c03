"""The lesion audit: plant lesions in the sources, fuse again, and see how much of each arrives."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from medmeld.core.choices import Device, MethodOptions, Weighting
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, require_same_patient
from medmeld.display.pair import Pair, make_pair
from medmeld.display.windows import WindowChoice
from medmeld.fusion.catalogue import MethodChoice, find_method
from medmeld.fusion.fuse import prepare
from medmeld.fusion.method import Fuser, Method, Slab
from medmeld.io.sources import ImageSource
from medmeld.quality.auditing.findings import Audit, MissingResultError
from medmeld.quality.auditing.lesions import Canvas, body_mask, fully_fused
from medmeld.quality.auditing.rounds import Round, run_round, worst_of
from medmeld.quality.elsewhere import Results, is_results_folder
from medmeld.system.threads import thread_map

if TYPE_CHECKING:
    from medmeld.regions.reading import RegionSource
    from medmeld.regions.region import Regions

_MOST_ROUNDS = 10_000  # More would take hours.
_LEAST_CONTRAST = 0.01  # A smaller share of the window is under three grey levels, which rounding would decide.
_SURVEYED_SLICES = 48  # So many are enough to tell how the body's volume is spread.


@dataclass(frozen=True)
class LesionPlan:
    """Which lesions are planted, and how often. `audit` explains the fields."""

    sizes: Sequence[float] = (4.0, 8.0, 16.0)
    contrasts: Sequence[float] = (0.05, 0.1, 0.3)
    rounds: int = 16
    seed: int = 0

    def __post_init__(self) -> None:
        if not len(self.sizes) or not all(size > 0 for size in self.sizes):
            raise MedmeldError(f"Lesion sizes must be above 0, but got {list(self.sizes)}.")
        if not len(self.contrasts) or not all(_LEAST_CONTRAST <= contrast <= 1 for contrast in self.contrasts):
            raise MedmeldError(
                f"Contrasts are shares of the window, from {_LEAST_CONTRAST} to 1, but got {list(self.contrasts)}."
            )
        if not 1 <= self.rounds <= _MOST_ROUNDS or self.seed < 0:
            raise MedmeldError(
                f"Give 1 to {_MOST_ROUNDS} rounds and a seed of 0 or more, not {self.rounds} and {self.seed}."
            )

    def kinds(self, extent: float) -> list[tuple[float, float]]:
        """The size and signed contrast of each lesion that is narrower than `extent`."""
        combinations = product(self.sizes, self.contrasts, (1, -1))
        return [(float(size), sign * float(contrast)) for size, contrast, sign in combinations if size < extent]


def audit(
    anatomical: ImageSource,
    other: ImageSource,
    method: MethodChoice | None = None,
    *,
    regions: "RegionSource | np.ndarray | None" = None,
    sizes: Sequence[float] = LesionPlan.sizes,
    contrasts: Sequence[float] = LesionPlan.contrasts,
    rounds: int = LesionPlan.rounds,
    seed: int = 0,
    weights: str | Path | None = None,
    device: Device = "cpu",
    weighting: Weighting | None = None,
    colour_guard: bool = True,
    allow_different_patients: bool = False,
    anatomical_window: WindowChoice = None,
    other_window: WindowChoice = None,
    colour_map: str | None = None,
    grey: bool = False,
) -> Audit:
    """Find out whether small lesions survive a method, and whether it adds structure of its own.

    Lesions are planted inside the body where both scans have data, in each scan in turn and in both at once.
    They go into the scans' values, so what a window clips or dims counts as lost.

    Args:
        anatomical: The first scan, as for `fuse`.
        other: The second scan, on the same grid.
        method: As for `fuse`; or the folder of results of a method that ran elsewhere.
        regions: Real tumours or other regions, whose outlines are audited too: a mask or labels on the scans' grid,
            or anything that `measure` takes, drawn on `anatomical`.
        sizes: The lesions' diameters: millimetres in a volume, pixels in a picture.
        contrasts: Their contrasts, as shares of the default window. Each is planted both brighter and darker.
        rounds: How often each source is planted. A round tries every size, contrast and sign once,
            on the picture or on one slice of the volume.
        seed: The same seed plants the same lesions, whatever the method.
        weights: As for `fuse`.
        device: As for `fuse`.
        weighting: As for `fuse`.
        colour_guard: As for `fuse`.
        allow_different_patients: As for `fuse`.
        anatomical_window: As for `fuse`.
        other_window: As for `fuse`.
        colour_map: As for `fuse`.
        grey: As for `fuse`.

    Examples:
        >>> mri = ct = np.full((128, 128), 0.5, np.float32)
        >>> found = audit(mri, ct, lambda anatomical, other: anatomical)
        >>> found.anatomical.lost, found.other.lost
        (0.0, 1.0)
    """
    options = MethodOptions.of(weights, device=device, weighting=weighting, colour_guard=colour_guard)
    pair = make_pair(
        anatomical,
        other,
        anatomical_window=anatomical_window,
        other_window=other_window,
        colour_map=colour_map,
        grey=grey,
    )
    if not allow_different_patients:
        require_same_patient(pair.anatomical.image, pair.other.image)
    drawn = None if regions is None else _as_regions(regions, pair.anatomical.image, allow_different_patients)
    plan = LesionPlan(sizes, contrasts, rounds, seed)
    return audit_pair(pair, find_audited(method, options.weights), options, regions=drawn, plan=plan)


def find_audited(choice: MethodChoice | None, weights: Path | None) -> Method:
    """`find_method`, which here also takes a folder of results."""
    return Results(Path(str(choice))).method() if is_results_folder(choice) else find_method(choice, weights)


def audit_pair(
    pair: Pair, method: Method, options: MethodOptions, *, regions: "Regions | None" = None, plan: LesionPlan
) -> Audit:
    """`audit` for a pair whose windows are already chosen, and regions in the anatomical scan's world."""
    fuser = prepare(pair, method, options)
    found = plant_and_measure(pair, fuser, method.name, plan)
    if not found.lesions:
        raise MedmeldError(
            "Found no room for a lesion: the anatomical scan shows no body where the other scan has data. "
            "Check the windows and the alignment, or ask for smaller sizes."
        )
    if found.missing:
        warnings.warn(
            f"Left out {len(found.missing)} of {plan.rounds} rounds, for lack of results such as {found.missing[0]}.",
            stacklevel=3,
        )
    if regions is None:
        return found
    from medmeld.quality.auditing.outlines import outline_probes

    fused = partial(fuse_slice, pair, fuser)
    return replace(found, outlines=tuple(probe.measure(fused) for probe in outline_probes(pair, regions)))


def plant_and_measure(pair: Pair, fuser: Fuser, name: str, plan: LesionPlan) -> Audit:
    """The audit of a method that is already prepared. It has no lesions if there is no room for any."""
    kinds = plan.kinds(min(np.multiply(pair.slice_shape, pair.spacing[1:])))
    positions = choose_slices(pair, plan.rounds)
    canvases = Canvas(pair.anatomical), Canvas(pair.other)
    # All of a picture's rounds share its one result without lesions.
    before = fuse_slice(pair, fuser, 0) if len(pair) == 1 else None

    def run(number: int) -> Round | MissingResultError:
        position, random = positions[number], np.random.default_rng([plan.seed, number])
        try:
            return run_round(pair, canvases, position, partial(_fuse, fuser, position), kinds, random, before)
        except MissingResultError as error:
            return error

    ends = thread_map(run, range(len(positions)), "Auditing" if len(pair) > 1 else "")
    rounds = [end for end in ends if isinstance(end, Round)]
    errors = [end for end in ends if isinstance(end, MissingResultError)]
    if errors and not rounds:
        raise errors[0]
    return Audit(
        name,
        "mm" if pair.anatomical.image.is_volume else "px",
        tuple(lesion for each in rounds for lesion in each.lesions),
        sum(each.added_pixels for each in rounds) / max(1, sum(each.body_pixels for each in rounds)),
        tuple(worst_of([example for each in rounds for example in each.worst])),
        tuple(lesion for each in rounds for lesion in each.paired),
        missing=tuple(error.name for error in errors),
    )


def choose_slices(pair: Pair, count: int) -> list[int]:
    """Slices spread through the body, each as often as its share of the body's volume calls for."""
    candidates = pair.covered_positions()
    surveyed = candidates[:: max(1, len(candidates) // max(count, _SURVEYED_SLICES))]
    anatomy = pair.anatomical.as_usual()
    volume = np.cumsum([(body_mask(anatomy[int(at)]) & fully_fused(pair, at)).sum() for at in surveyed])
    if not volume.any():
        return []
    return surveyed[np.searchsorted(volume, (np.arange(count) + 0.5) / count * volume[-1])].tolist()


def fuse_slice(pair: Pair, fuser: Fuser, position: int) -> np.ndarray:
    return _fuse(fuser, position, pair.anatomical[position], pair.other[position])


def _fuse(fuser: Fuser, position: int, anatomical: np.ndarray, other: np.ndarray) -> np.ndarray:
    return fuser(Slab(anatomical[None], other[None], [position]))[0]


def _as_regions(source: "RegionSource | np.ndarray", scan: Image, allow_different_patients: bool) -> "Regions":
    from medmeld.regions.reading import as_regions
    from medmeld.regions.region import placed_on

    if isinstance(source, np.ndarray):
        if source.shape != scan.shape:
            raise MedmeldError(f"The mask has shape {source.shape}, but the scans {scan.shape}. Give one of theirs.")
        source = Image(source, scan.affine)
    return placed_on(as_regions(source), scan, allow_different_patients=allow_different_patients)
