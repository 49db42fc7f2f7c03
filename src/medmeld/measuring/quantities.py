"""What is derived from regions' own numbers: corrected means, composites, ratios to a reference, and asymmetry."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.measuring.statistics import PLACE_KEYS, Columns, Row, merged, noted
from medmeld.measuring.table import WHOLLY_COVERED
from medmeld.regions import freesurfer
from medmeld.regions.region import Regions

_FWHM_RANGE_MM = (0.3, 30.0)  # This runs from a scanner for mice to the coarsest SPECT.
_ASYMMETRIES = {"asymmetry": "mean", "corrected_asymmetry": "corrected_mean"}
_SIDES = {"left": "left", "lh": "left", "l": "left", "right": "right", "rh": "right", "r": "right"}
_SIDE_WORD = re.compile(rf"(?<![^\W_])({'|'.join(_SIDES)})(?![^\W_])[\W_]?", re.IGNORECASE)


@dataclass(frozen=True)
class Quantities:
    """What is asked for beside each region's own numbers.

    Attributes:
        reference: The region or composite whose mean divides the others' values.
        fwhm_mm: The scan's resolution, if partial volumes are to be corrected.
        reference_means: For each layer that is shown in SUVR, what its values are divided by.
    """

    reference: str | None = None
    fwhm_mm: float | None = None
    reference_means: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        (least, most), fwhm_mm = _FWHM_RANGE_MM, self.fwhm_mm
        if fwhm_mm is not None and not (isinstance(fwhm_mm, int | float | np.number) and least <= fwhm_mm <= most):
            raise MedmeldError(
                f"--fwhm (in Python, fwhm_mm=) is the scan's resolution, from {least:g} to {most:g} mm, "
                f"but got {fwhm_mm!r}."
            )


def named_for(regions: Regions, reference: str | None) -> Regions:
    """FreeSurfer's labels that are known only by number take their names when a reference is asked for by name."""
    if reference is None or str(reference).strip().isdecimal() or not _is_brain(regions):
        return regions
    names = {str(label): name for label, name in freesurfer.NAMES.items()}
    return replace(regions, regions=tuple(replace(each, name=names.get(each.name, each.name)) for each in regions))


def composites_of(regions: Regions) -> dict[str, list[int]]:
    """By name, which regions make up each lobe and composite. Only FreeSurfer's labels with names have any."""
    if not _is_brain(regions) or all(name.isdecimal() for name in regions.names):
        return {}
    groups = {}
    for name, parts in freesurfer.COMPOSITES.items():
        groups[name] = parts
        if name in freesurfer.PAIRED_COMPOSITES:
            groups |= {f"Left-{name}": parts[::2], f"Right-{name}": parts[1::2]}
    members = {name: [at for at, each in enumerate(regions) if each.label in parts] for name, parts in groups.items()}
    return {name: indices for name, indices in members.items() if indices and name not in regions.names}


def find_reference(sets: Sequence[Regions], reference: str) -> tuple[int, int]:
    """Which set has the reference, and which of its rows that is. Composites follow a set's own regions."""
    wanted, errors = str(reference).strip().casefold(), []
    for number, regions in enumerate(sets):
        try:
            return number, regions.index(reference)
        except MedmeldError as error:
            errors.append(error)
        others = [*(str(each.label) for each in regions), *map(str.casefold, composites_of(regions))]
        if _is_brain(regions) and wanted in others:
            return number, others.index(wanted)
    if brain := next(filter(_is_brain, sets), None):
        usual = ["cerebellum", "cerebellar-cortex", *["pons"] * (freesurfer.PONS in brain.labels), "white-matter"]
        raise MedmeldError(f"No region is called {reference!r}. Choose {', '.join(usual)}, or any row of the table.")
    raise errors[0]


def with_corrected(rows: list[Row], means: Sequence[float | None]) -> list[Row]:
    note = "The corrected mean is below zero, so the region is too small or too cold to be corrected."
    corrected = (merged(row, {"corrected_mean": mean}) for row, mean in zip(rows, means, strict=True))
    return [noted(row, note * ((row["corrected_mean"] or 0) < 0 < (row["mean"] or 0))) for row in corrected]


def with_ratios(row: Columns, reference: Columns) -> Row:
    if reference["mean"] is None:
        raise MedmeldError(f"The reference region {reference['region']!r} has no voxel in the scan. Choose another.")
    ratios = {"suvr": ("mean", "mean"), "suvr_max": ("max", "mean"), "suvr_peak": ("peak", "mean")}
    ratios |= {"corrected_suvr": ("corrected_mean", "corrected_mean")} if "corrected_mean" in reference else {}
    # A dynamic scan's first frames may be empty.
    known = {name: (row[key], reference[base]) for name, (key, base) in ratios.items()}
    return merged(row, {name: own / base if base and own is not None else None for name, (own, base) in known.items()})


def with_asymmetry(rows: list[Row]) -> list[Row]:
    """Where two names differ only by their side, both rows get left less right, over the mean of the two."""
    pairs: dict[str, dict[str, list[Columns]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if match := _SIDE_WORD.search(row["region"]):
            structure = (row["region"][: match.start()] + row["region"][match.end() :]).strip("-_ ()")
            pairs[structure][_SIDES[match[1].lower()]].append(row)
    keys = {name: key for name, key in _ASYMMETRIES.items() if rows and key in rows[0]}
    added: dict[str, Columns] = {}
    for structure, sides in pairs.items():
        if len(sides["left"]) == len(sides["right"]) == 1:
            (left,), (right,) = sides["left"], sides["right"]
            indices = {name: _asymmetry(left[key], right[key]) for name, key in keys.items()}
            added |= {sides[side][0]["region"]: {"structure": structure, "side": side, **indices} for side in sides}
    unpaired = dict.fromkeys(("structure", "side", *keys))
    return [merged(row, added.get(row["region"], unpaired)) for row in rows] if added else rows


def with_same_keys(rows: Sequence[Row]) -> list[Row]:
    """One table from the rows of several sets of regions."""
    blank = dict.fromkeys(key for row in rows for key in row)
    return [merged(blank, row) for row in rows]


def _is_brain(regions: Regions) -> bool:
    return freesurfer.is_freesurfer(region.label for region in regions)


def combined(name: str, parts: Sequence[Columns]) -> Row:
    """The row of regions that do not overlap, taken together. A threshold is each one's own, so it has none."""
    row = dict.fromkeys(parts[0]) | {"region": name, "units": parts[0]["units"]}
    if not (seen := [part for part in parts if part["mean"] is not None]):
        return merged(row, {"volume_ml": 0.0, "coverage": 0.0, "note": "The region lies outside the scan."})
    hottest = max(seen, key=lambda part: part["max"])
    row |= {key: hottest[key] for key in ("max", *PLACE_KEYS)}
    for key, combine in (("volume_ml", sum), ("total", sum), ("peak", max), ("min", min)):
        values = [part[key] for part in seen]
        row[key] = None if None in values else combine(values)
    for key in ("mean", "corrected_mean"):
        if known := [part for part in seen if part.get(key) is not None]:
            row[key] = float(np.average([part[key] for part in known], weights=[part["volume_ml"] for part in known]))
    variances = [part["sd"] ** 2 + (part["mean"] - row["mean"]) ** 2 for part in seen]
    row["sd"] = float(np.average(variances, weights=[part["volume_ml"] for part in seen])) ** 0.5
    # A part that the scan misses altogether is taken to be as large as the others.
    whole_ml = len(parts) * np.mean([part["volume_ml"] / (part["coverage"] or 1) for part in seen])
    coverage = float(row["volume_ml"] / whole_ml)
    note = f"The scan covers only about {coverage:.0%} of the region, and the numbers are of that part."
    return merged(row, {"coverage": coverage, "note": note if coverage < WHOLLY_COVERED else ""})


def _asymmetry(left: float | None, right: float | None) -> float | None:
    return None if left is None or right is None or min(left, right) <= 0 else 2 * (left - right) / (left + right)
