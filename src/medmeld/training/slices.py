"""The slices that networks learn from, and their split by case."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from medmeld.core.choices import RegistrationMode, Weighting
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.display.pair import Pair, make_pair
from medmeld.fusion.networks.ta_cgan import weighting_of
from medmeld.quality.pairs import PairPaths, find_pairs, spread
from medmeld.system.threads import thread_map
from medmeld.tissue.weighting import UnknownWeightingError

SLICES_PER_VOLUME = 64
_HELD_OUT = 0.15  # This share of the cases is used for validation.
_GAP = 0.03  # Neighbouring slices are nearly alike, so this share on each side of those held out is not used.
_MOST_UNKNOWN = 0.1  # Most series have a few slices at their ends that show too little brain to be told.
_LEAST_RANGE = 0.1  # A slice that spans less of the window is blank.


@dataclass(frozen=True, eq=False)
class Slice:
    """One aligned pair as fusion sees it, windowed and coloured, in 8 bits."""

    anatomical: np.ndarray
    other: np.ndarray  # It is grey, or has a last axis of RGB.
    task: str
    case: str
    is_from_volume: bool = False  # A volume has the scanner's noise, which a published picture has mostly lost.
    weighting: Weighting | None = None  # It is given only for a brain MRI, and a network that takes labels.

    @property
    def planes(self) -> np.ndarray:
        """`(4, rows, columns)`: the anatomical source, then the other as RGB."""
        rgb = np.broadcast_to(np.atleast_3d(self.other), (*self.anatomical.shape, 3))
        return np.concatenate([self.anatomical[None], np.moveaxis(rgb, 2, 0)])


def read_slices(
    folder: Path, register: RegistrationMode = "auto", *, with_labels: bool = False, weighting: Weighting | None = None
) -> list[Slice]:
    """Every pair of pictures in `folder`, and evenly spaced slices of every pair of volumes. Blanks are left out.

    For tissue labels, so are the few pairs whose weighting is neither given nor recognised.
    """
    pairs, unknown = find_pairs(folder), {}

    def read(paths: PairPaths) -> list[Slice]:
        try:
            pair = _pair_of(paths, register)
            return _slices_of(pair, paths, weighting_of(pair, weighting) if with_labels else None)
        except UnknownWeightingError as error:
            unknown[paths.anatomical] = error
            return []
        except MedmeldError as error:
            raise MedmeldError(f"Cannot train on {paths.anatomical} with {paths.other}. {error}") from error

    found = thread_map(read, pairs, "Reading")
    if unknown:
        first = min(unknown)
        if len(unknown) > _MOST_UNKNOWN * len(pairs):
            raise MedmeldError(f"Cannot label {len(unknown)} of {len(pairs)} MRIs, such as {first}. {unknown[first]}")
        warnings.warn(
            f"Left out {len(unknown)} MRIs that are not plainly T1, T2 or FLAIR, such as {first}.", stacklevel=2
        )
    return [item for slices in found for item in slices]


def split_by_case(slices: Sequence[Slice], seed: int) -> tuple[list[Slice], list[Slice], str]:
    """Training slices, validation slices, and what was held out in words.

    Whole cases are held out, from every task in which they appear. A task with no case to spare gives up
    a run of neighbouring slices instead, and those beside the run are used for neither purpose.
    """
    tasks: dict[str, list[Slice]] = {}
    for item in slices:
        tasks.setdefault(f"{item.task} (volumes)" if item.is_from_volume else item.task, []).append(item)
    held = _held_out_cases([{item.case for item in items} for items in tasks.values()], seed)
    training, validation, notes = [], [], []
    for task, items in tasks.items():
        if cases := sorted(held & {item.case for item in items}):
            training += [item for item in items if item.case not in held]
            validation += [item for item in items if item.case in held]
            notes.append(f"{task} is validated on {', '.join(cases)}.")
            continue
        count, gap = int(np.ceil(_HELD_OUT * len(items))) * (len(items) > 1), round(_GAP * len(items))
        start = (len(items) - count) // 2
        training += items[: start - gap] + items[start + count + gap :]
        validation += items[start : start + count]
        notes.append(
            f"{task} has no case to spare: its scores, from {count} of its slices, say nothing of other people."
        )
    if not validation:
        raise MedmeldError("Training needs at least two pairs of one kind that are not blank. Add more.")
    return training, validation, " ".join(notes)


def digest(slices: Sequence[Slice]) -> str:
    """Changes whenever the data or their order do."""
    whole = hashlib.sha256()
    for item in slices:
        whole.update(repr((item.task, item.case, item.other.shape)).encode())
        whole.update(item.anatomical.tobytes() + item.other.tobytes())
    return whole.hexdigest()


def shrink(picture: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return cv2.resize(picture, (shape[1], shape[0]), interpolation=cv2.INTER_AREA)


def _held_out_cases(tasks: Sequence[set[str]], seed: int) -> set[str]:
    order = np.random.default_rng(seed).permutation(sorted(set().union(*tasks))).tolist()
    held: set[str] = set()
    for cases in tasks:
        for case in order:
            is_wanted = case in cases and len(cases & held) < max(1, round(_HELD_OUT * len(cases)))
            if is_wanted and all(others - held - {case} for others in tasks):
                held.add(case)
    return held


def _pair_of(paths: PairPaths, register: RegistrationMode) -> Pair:
    anatomical, other = paths.load(register)
    return make_pair(_reduced_to(anatomical, other), other)


def _slices_of(pair: Pair, paths: PairPaths, weighting: Weighting | None) -> list[Slice]:
    positions = [n for n in pair.covered_positions().tolist() if np.ptp(pair.anatomical[n]) > _LEAST_RANGE]
    is_volume = pair.anatomical.image.is_volume
    return [
        Slice(_bytes(pair.anatomical[n]), _bytes(pair.other[n]), paths.task, paths.case, is_volume, weighting)
        for n in spread(positions, SLICES_PER_VOLUME)
    ]


def _reduced_to(anatomical: Image, other: Image) -> Image:
    """Where the PET picture has half the MRI's resolution, Kang et al. reduce the MRI to match."""
    if anatomical.is_volume or anatomical.shape != tuple(2 * length for length in other.shape):
        return anatomical
    values = shrink(anatomical.data.astype(np.float32), other.shape)
    return replace(anatomical, data=values.astype(anatomical.data.dtype), affine=None)


def _bytes(levels: np.ndarray) -> np.ndarray:
    return np.rint(255 * levels).astype(np.uint8)
