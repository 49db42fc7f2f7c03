"""What a scan's values mean where its format has no place to say so, and which of them were not measured."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import AIR_HU, STAMP_VERSION, Image, Inference, modality_called
from medmeld.io.volumes.sidecar import Sidecar, stem_of
from medmeld.space.labels import looks_like_labels

_STAMP = re.compile(r"medmeld (\d+);([ -:<-~]*);([ -:<-~]*);(inverted)?(?:;missing (-?\d+))?")
_TRACERS = (
    "fdg|psma|av45|av1451|pib|fbb|florbetapir|florbetaben|flutemetamol|flortaucipir|mk6240|fdopa|dotatate|dotatoc|fapi"
    "|ucbj|raclopride"
)
_SEQUENCES = "flair|mprage|mp2rage|stir|swi|dixon|ute|zte|dwi|adc|bold"
# SPM puts a letter before a name for each step, and a subject's number often runs into it.
_PREFIX = r"(?:[rw]{1,2}|s[rw]{1,2}|\w*\d)?"
# "pt" is left out because it usually stands for a patient.
_NAME_HINTS = {
    "PT": re.compile(rf"{_PREFIX}(pet(ct|mri?)?|suv(bw|r)?|({_TRACERS})(pet)?)\d*"),
    "NM": re.compile(rf"{_PREFIX}((dat|hmpao|ecd)?spect(ct)?|spet|datscan)\d*"),
    "CT": re.compile(r"(ct|cta|ctac|ctres|cbct|ldct|petct|spectct)\d*"),
    "MR": re.compile(rf"(mri?|petmri?|anat|{_SEQUENCES})\d*|[rw]?t[12](w|c|ce|gd|fs|star)?|pdw"),
}
_FREESURFER_MRI = re.compile(r"(\d{3}|rawavg|orig|orig_nu|nu|norm|brain|brainmask|brain\.finalsurfs)\.mg[zh]")
# No anatomical scan is so coarse along every axis. MRIs that are, such as BOLD, reach twice their usual value, and the
# PETs and SPECTs of 22 patients reach over 3 times.
_LEAST_UPTAKE_VOXEL_MM, _LEAST_UPTAKE_CONTRAST = 1.9, 3.0
_MOST_UPTAKE_UNDERSHOOT = 0.1  # This is a share of the maximum. A statistical map is as negative as positive.
# Only a structural scan has detail this fine in voxels this small. The sharpest PET tried, a simulation, has 0.84 mm.
_MOST_STRUCTURAL_VOXEL_MM, _MOST_STRUCTURAL_DETAIL_MM = 1.1, 0.75
# Nor does uptake rise through its whole range within this distance: that PET takes 5.2 mm, and most MRIs 2 to 4.
_MOST_STRUCTURAL_EDGE_MM = 4.4
# Noise is fine and sharp too, but everywhere: its steepest steps are about 6 times the median, and most MRIs' over 7.
_LEAST_EDGE_TO_NOISE = 7.0
_BLOCKY_SHARE = 0.45  # Where each voxel was doubled, nearly half of all neighbours are equal.
_LEAST_SCAN_SIDE = 32  # Even a SPECT's slices have 64 voxels a side.
_SAMPLE_VOXELS = 100_000
_SOFT_TISSUE_HU, _BETWEEN_HU, _PEAK_WIDTH_HU, _FAT_HU = 0, -450, 125, -50
# Each peak holds this share of all voxels, and this many times what lies between the two.
_LEAST_PEAK_SHARE, _LEAST_PEAK_RATIO = 0.005, 1.5
_LABEL_WORDS = {"mask", "label", "labels", "labelmap", "seg", "dseg", "aseg", "segmentation"}


@dataclass(frozen=True)
class Meaning:
    """An image's modality, units and polarity, and how they were found.

    Attributes:
        missing: The value that stands for a voxel that was not measured, in a CT that medmeld wrote.
    """

    modality: str = ""
    units: str = ""
    inverted: bool = False
    inference: Inference = field(default_factory=Inference)
    missing: int | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return notes_on(self.modality, self.inference)


def notes_on(modality: str, inference: Inference) -> tuple[str, ...]:
    said = (
        inference.basis and f"Taken as {modality} from {inference.basis}.",
        inference.may_be_uptake and "Nothing says what it is, and its voxels may be a PET's.",
        inference.no_suv and f"SUV is not possible because {inference.no_suv}. Its values stay as stored.",
    )
    return tuple(note for note in said if isinstance(note, str) and note)


def _inferred(image: Image, inference: Inference, **changes: Any) -> Image:
    """`image` with another inference, and the notes that are made from it."""
    outdated = notes_on(image.modality, image.inference)
    image = replace(image, inference=inference, **changes)
    kept = (note for note in image.notes if note not in outdated)
    return replace(image, notes=(*kept, *notes_on(image.modality, inference)))


def modality_code(name: str) -> str:
    """The DICOM code for a modality as a user types it."""
    if not (code := modality_called(str(name))):
        raise MedmeldError(f"No modality is called {name!r}. Use CT, MR, PET, SPECT or dose.")
    return code


def read_stamp(text: str) -> Meaning | None:
    match = _STAMP.fullmatch(text.strip())
    if match and int(match[1]) > STAMP_VERSION:
        raise MedmeldError("It was written by a newer medmeld. Upgrade to read it.")
    return Meaning(match[2], match[3], bool(match[4]), missing=int(match[5]) if match[5] else None) if match else None


def meaning_of(name: str, sidecar: Sidecar) -> Meaning:
    """The meaning that a file's sidecar gives, or else its name."""
    units = sidecar.units
    stated = modality_called(sidecar.text("Modality")) or ("PT" if sidecar.is_pet else "")
    if stated:
        return Meaning(stated, units)
    words = _words(name)
    hints = {code for code, pattern in _NAME_HINTS.items() if any(map(pattern.fullmatch, words))}
    hints = {"MR"} if _FREESURFER_MRI.fullmatch(name) else hints
    # Either half of a PET/CT may be named after both; `with_hounsfield` tells them apart.
    if len(hints) == 2 and "CT" in hints and "MR" not in hints:
        hints.remove("CT")
    if len(hints) != 1 or not may_be_scan(name):
        return Meaning(units=units)
    modality = hints.pop()
    if modality == "PT" and {"suv", "suvbw"}.intersection(words):
        units = units or "SUV"
    return Meaning(modality, units, inference=Inference("the file's name"))


def may_be_scan(name: str) -> bool:
    return not is_named_as_labels(name) and "fused" not in _words(name)


def is_named_as_labels(name: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(_words(name))


def with_uptake(image: Image) -> Image:
    """Recognise a PET or SPECT that nothing names by its coarse voxels and hot spots, or note that it may be one."""
    if image.modality or image.is_colour:
        return image
    sample = np.nan_to_num(_sample(image), posinf=0, neginf=0)
    body = sample[sample > max(sample.mean(), 0)]
    if not body.size or sample.min() < -_MOST_UPTAKE_UNDERSHOOT * sample.max():
        return image
    has_hot_spots = np.percentile(body, 99.9) >= _LEAST_UPTAKE_CONTRAST * np.median(body)
    if _looks_structural(image, has_hot_spots):
        return _inferred(image, Inference(is_structural=True))
    is_uptake = has_hot_spots and min(image.spacing) >= _LEAST_UPTAKE_VOXEL_MM
    if not (is_uptake or sorted(image.shape)[1] >= _LEAST_SCAN_SIDE) or looks_like_labels(image.data):
        return image
    if is_uptake:
        return _inferred(image, Inference("its coarse voxels and its hot spots"), modality="PT")
    return _inferred(image, Inference(may_be_uptake=True))


def require_no_hidden_uptake(anatomical: Image, other: Image) -> None:
    """Refuse to show two scans as structural ones while either may be a PET."""
    if other.is_functional or other.is_colour:
        return
    for image, place, option in ((other, "second", "--modality"), (anatomical, "first", "--anatomical-modality")):
        if not image.modality and image.inference.may_be_uptake:
            raise MedmeldError(
                f"Nothing says what the {place} scan is, and it may be a PET or SPECT, which would be shown in grey. "
                f"Say which with {option} (in Python, load it with modality=): CT, MR, PET or SPECT."
            )


def as_modality(image: Image, modality: str) -> Image:
    """`image` as what the user says it is, without what was guessed."""
    if image.modality == modality:
        return _inferred(image, replace(image.inference, basis=""))
    named = _inferred(image, Inference(), modality=modality, units="" if image.modality else image.units)
    return with_hounsfield(named, is_guess=False) if named.is_volume else named


def _looks_structural(image: Image, has_hot_spots: bool) -> bool:
    """By the steps between neighbours along the finest axis."""
    spacing, step = min(image.spacing), max(1, round((image.data.size / _SAMPLE_VOXELS) ** (1 / 2)))
    rows = np.moveaxis(image.data, int(np.argmin(image.spacing)), 2)[::step, ::step]
    rows = np.nan_to_num(rows.astype(float), posinf=0, neginf=0)
    low, high = np.minimum(rows[..., :-1], rows[..., 1:]), np.maximum(rows[..., :-1], rows[..., 1:])
    # A mask or the end of the field cuts any scan sharply to zero.
    is_inner = (low > 0) & (high > rows.mean())
    if not is_inner.any():
        return False
    usual, steepest = np.percentile((high - low)[is_inner], [50, 99])
    # A coarse scan that was enlarged by repeating its voxels is flat between its steps.
    if np.mean((high == low)[is_inner]) >= _BLOCKY_SHARE:
        return False
    has_clear_edges = bool(steepest >= _LEAST_EDGE_TO_NOISE * usual)
    if _has_fine_detail(rows, spacing):
        return has_clear_edges or not has_hot_spots
    is_sharp = spacing * np.percentile(high[is_inner], 99) < _MOST_STRUCTURAL_EDGE_MM * steepest
    return bool(is_sharp and has_clear_edges and not has_hot_spots)


def _has_fine_detail(rows: np.ndarray, spacing: float) -> bool:
    """The size of detail is the body's mean slope over its mean curvature."""
    if spacing > _MOST_STRUCTURAL_VOXEL_MM:
        return False
    before, middle, after = rows[..., :-2], rows[..., 1:-1], rows[..., 2:]
    is_body = np.minimum(before, after) > rows.mean()
    slope, curvature = np.abs(after - before)[is_body] / 2, np.abs(after + before - 2 * middle)[is_body]
    return bool(spacing * slope.sum() < _MOST_STRUCTURAL_DETAIL_MM * curvature.sum())


def _sample(image: Image) -> np.ndarray:
    step = max(1, round((image.data.size / _SAMPLE_VOXELS) ** (1 / 3)))
    return image.data[::step, ::step, ::step]


def with_hounsfield(image: Image, *, is_guess: bool) -> Image:
    """Recognise a CT by its air and soft tissue, which no other modality puts at -1000 and 0."""
    if image.is_colour or image.data.dtype.kind in "bu" or (image.units and not is_guess):
        return image
    sample = _sample(image)
    air, between, tissue = (
        np.mean(np.abs(sample - np.float32(centre)) <= _PEAK_WIDTH_HU)
        for centre in (AIR_HU, _BETWEEN_HU, _SOFT_TISSUE_HU)
    )
    if image.modality == "CT":
        # A crop may hold no air, but fat is still well below zero.
        return replace(image, units="HU") if np.any(sample <= _FAT_HU) else image
    if is_guess and min(air, tissue) > max(_LEAST_PEAK_SHARE, _LEAST_PEAK_RATIO * between):
        return _inferred(image, Inference("its Hounsfield-like values"), modality="CT", units="HU")
    return image


def _words(name: str) -> list[str]:
    """The words of a name that say what it is, without those that say which space it is in."""
    stem = re.sub(r"(?<![a-z])(sub|ses|space|desc|acq|rec)-[a-z0-9]+", "", stem_of(name), flags=re.IGNORECASE)
    stem = re.sub(r"(?<=[a-z]{3})(?=PET|SPECT)|(?<=PET)(?=[a-z]{3})", "_", stem).lower()
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z]{2})2(?=[a-z]{2}|t[12])", "_to_", stem))
    return next((words[:at] for at, word in enumerate(words) if at and word in ("to", "on", "in", "onto")), words)


def with_missing(image: Image, covered: np.ndarray, kind: str) -> Image:
    """`image`, whose voxels outside `covered` were a `kind` of missing value and already hold its background."""
    note = f"{covered.size - np.count_nonzero(covered):,} voxels are {kind}, and count as not measured."
    coverage = covered if image.coverage is None else covered & image.coverage
    return replace(image, coverage=coverage, notes=(*image.notes, note))


def without_non_finite(image: Image) -> Image:
    """Changes the data in place."""
    data = image.data
    if data.dtype.kind != "f" or np.isfinite([data.min(), data.max()]).all():
        return image
    covered = np.isfinite(data)
    data[~covered] = image.background
    return with_missing(image, covered.all(axis=-1) if image.is_colour else covered, "not finite")


def without_padding(image: Image, value: int | None) -> Image:
    """Changes the data in place."""
    if value is None or (covered := image.data != value).all():
        return image
    image.data[~covered] = image.background
    return with_missing(image, covered, "padding")
