"""Finding the pairs of scans in a folder, for benchmarking and training."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from medmeld.core.choices import RegistrationMode
from medmeld.core.errors import MedmeldError
from medmeld.core.image import FUNCTIONAL_MODALITIES, Image, modality_called, require_same_patient
from medmeld.layers.loading import load

if TYPE_CHECKING:
    from medmeld.regions.region import Regions
    from medmeld.space.transforms import Transform

Item = TypeVar("Item")

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif")
_VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".mgz", ".mgh", ".zip")
_SUFFIXES = (*PICTURE_SUFFIXES, *_VOLUME_SUFFIXES)
_REGION_SUFFIXES = (".seg.nrrd", *_VOLUME_SUFFIXES, ".dcm")
_WEIGHTINGS = ("t1", "t2", "flair", "pd")
# A scan may have these names. Of two scans, the one listed first is the anatomical.
_KINDS = ("anatomical", "a", "mri", "mr", *_WEIGHTINGS, "ct", "pet", "pt", "spect", "nm", "functional", "other", "b")
# A name with one of these words holds regions. Of several, the surest to be a lesion is listed first.
_REGION_WORDS = (
    "tumour",
    "tumor",
    "lesion",
    "gtv",
    "region",
    "contour",
    "rtstruct",
    "rs",
    "seg",
    "segmentation",
    "mask",
)


@dataclass(frozen=True)
class PairPaths:
    """Where two scans of one subject lie.

    Attributes:
        task: The kind of pair, such as `pet-mri`.
        case: Whose scans they are. Slices of one case share it, and are not independent.
        name: Unique within the task.
        regions: The outlines of real lesions, if any lie beside the scans.
    """

    task: str
    case: str
    name: str
    anatomical: Path
    other: Path
    anatomical_modality: str = ""
    other_modality: str = ""
    regions: Path | None = None

    def __str__(self) -> str:
        return f"{self.task} pair {self.name}"

    def load(self, mode: RegistrationMode = "auto") -> tuple[Image, Image]:
        """Both scans on the anatomical one's grid. Those that already share a grid are taken as aligned."""
        return replace(self, regions=None).load_with_regions(mode)[:2]

    def load_with_regions(self, mode: RegistrationMode) -> tuple[Image, Image, "Regions | None"]:
        """The same, and the regions in the anatomical scan's world, whichever scan they were drawn on."""
        anatomical = load(self.anatomical, modality=self.anatomical_modality or None)
        other = load(self.other, modality=self.other_modality or None)
        require_same_patient(anatomical, other)
        if not anatomical.is_volume:
            return anatomical, other, None
        if anatomical.shares_grid(other) and mode in ("auto", "none"):
            return anatomical, other, self._regions_on(anatomical, other, np.eye(4))
        from medmeld.registration.register import register

        alignment = register(anatomical, other, mode=mode)
        return anatomical, alignment.image, self._regions_on(anatomical, other, alignment.transform)

    def _regions_on(self, anatomical: Image, other: Image, transform: "Transform | np.ndarray") -> "Regions | None":
        if not self.regions:
            return None
        from medmeld.regions.placement import drawn_on
        from medmeld.regions.reading import load_regions
        from medmeld.regions.region import placed_on

        try:
            regions = load_regions(self.regions)
            if drawn_on(regions, {"anatomical": anatomical, "other": other}, lambda *_: 0.0) == "other":
                return placed_on(regions, other).moved(transform, anatomical)
            return placed_on(regions, anatomical)
        except MedmeldError as error:
            # A case with no lesion has an empty mask, and one with three scans may have contours of the third.
            warnings.warn(f"The outlines in {self.regions.name} are left out. {error}", stacklevel=2)
            return None


def find_pairs(folder: Path, regions: str | None = None) -> list[PairPaths]:
    """Every pair at any depth under `folder`, sorted by task and name.

    A pair is two files of one name in sibling folders (`mri/7.png`, `pet/7.png`), or two scans named for
    their kind in one case's folder (`7/mri.nii.gz`, `7/pet/`). Letter case and file formats may differ.
    `regions` is a pattern for the name of the regions beside them, where they have no usual name.
    """
    if not folder.is_dir():
        raise MedmeldError(f"{folder} is not a folder. Give a folder of pairs.")
    try:
        pairs = _search(folder, regions, ())
    except OSError as error:
        raise MedmeldError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.") from error
    if not pairs:
        raise MedmeldError(
            f"Found no pairs in {folder}. Put files of the same name in two folders (mri/1.png, pet/1.png), or each "
            f"case in a folder of its own (1/mri.nii.gz, 1/pet.nii.gz). The names understood are {', '.join(_KINDS)}."
        )
    if regions and not any(pair.regions for pair in pairs):
        raise MedmeldError(f"Nothing beside the scans in {folder} is called {regions}. Give a name such as '*gtv.dcm'.")
    counts = Counter((pair.task, pair.name) for pair in pairs)
    pairs = [
        replace(pair, name=f"{pair.anatomical.parents[1].relative_to(folder).as_posix()}/{pair.name}")
        if counts[pair.task, pair.name] > 1
        else pair
        for pair in pairs
    ]
    return sorted(pairs, key=lambda pair: (pair.task, pair.name))


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]


def scans_by_name(folder: Path, suffixes: Sequence[str] = _SUFFIXES) -> dict[str, Path]:
    """The pictures, volumes and subfolders in `folder`, by name in lower case and without the suffix."""
    scans: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        name = path.name.lower()
        suffix = next((suffix for suffix in suffixes if name.endswith(suffix)), "")
        if not name.startswith((".", "__")) and (suffix or path.is_dir()):
            scans.setdefault(name.removesuffix(suffix), path)
    return scans


def _search(folder: Path, pattern: str | None, ancestors: tuple[Path, ...]) -> list[PairPaths]:
    if folder.resolve() in ancestors:
        return []
    entries, ancestors = scans_by_name(folder), (*ancestors, folder.resolve())
    below = {name: _search(path, pattern, ancestors) for name, path in entries.items() if path.is_dir()}
    # The Harvard repository repeats its slices there, split at random.
    if any(found for name, found in below.items() if name != "mydatasets"):
        below.pop("mydatasets", None)
    pairs = [pair for found in below.values() for pair in found]
    kinds = [name for name in entries if _kind(name) and not below.get(name)]
    kinds.sort(key=lambda name: _KINDS.index(_kind(name)))
    for first, second in combinations(kinds, 2):
        # Beside an MRI, a CT is also the anatomy for its own PET or SPECT.
        if first == kinds[0] or (_modality(first) == "CT" and _modality(second) in FUNCTIONAL_MODALITIES):
            regions = _find_regions(folder, pattern, _kind(first), _kind(second))
            pairs += _match(entries[first], entries[second], first, second, regions)
    return pairs


def _words(name: str) -> list[str]:
    return re.split(r"[\s_.-]+", name.lower())


def _kind(name: str) -> str:
    """`pet` for `pet` and `pet_images`, but nothing for `pet_001`, which is one of many, or for `pet_mask`."""
    first, *rest = _words(name)
    is_scan = len(rest) < 2 and not "".join(rest).isdigit() and not _region_ranks(name)
    return first if first in _KINDS and is_scan else ""


def _modality(name: str) -> str:
    return "MR" if _kind(name) in _WEIGHTINGS else modality_called(_kind(name))


def _region_ranks(name: str) -> list[int]:
    words = {form for word in _words(name) for form in (word, word.removesuffix("s"))}
    return [rank for rank, word in enumerate(_REGION_WORDS) if word in words]


def _find_regions(folder: Path, pattern: str | None, anatomical_kind: str, other_kind: str) -> Path | None:
    """Of several, those named for the anatomical scan come first, then for no scan, and then for the other."""
    if pattern:
        found = [path for path in sorted(folder.iterdir()) if fnmatch(path.name.lower(), pattern.lower())]
    else:
        found = [path for path in scans_by_name(folder, _REGION_SUFFIXES).values() if _region_ranks(path.name)]

    def rank(path: Path) -> tuple[list[int], list[bool]]:
        kinds = set(_KINDS).intersection(_words(path.name))
        return _region_ranks(path.name)[:1], [anatomical_kind not in kinds, bool(kinds), other_kind not in kinds]

    return min(found, key=rank, default=None)


def _match(
    anatomical: Path, other: Path, anatomical_label: str, other_label: str, regions: Path | None
) -> Iterator[PairPaths]:
    task = f"{other_label}-{anatomical_label}"
    modalities = _modality(anatomical_label), _modality(other_label)
    first, second = _members(anatomical, anatomical_label), _members(other, other_label)
    shared = first.keys() & second.keys()
    if not shared:
        if not any(path.is_file() for path in (*first.values(), *second.values())):
            case = anatomical.parent.resolve().name
            yield PairPaths(task, case, case, anatomical, other, *modalities, regions)
        return
    if lone := [path for name, path in (first | second).items() if name not in shared]:
        warnings.warn(f"Left out {len(lone)} with no partner of the same name, such as {lone[0]}.", stacklevel=2)
    outlines = scans_by_name(regions, _REGION_SUFFIXES) if regions and regions.is_dir() else {}
    for name in shared:
        case = _case_of_slice(name) if first[name].suffix.lower() in PICTURE_SUFFIXES else name
        yield PairPaths(task, case, name, first[name], second[name], *modalities, outlines.get(name))


def _members(path: Path, label: str) -> dict[str, Path]:
    """A folder's scans, with `pet_7` and `7_pet` in the folder `pet` both called `7`."""
    if not path.is_dir():
        return {}
    kind = _kind(label)
    return {re.sub(rf"^{kind}([_-]|(?=\d))|[_-]{kind}$", "", name): scan for name, scan in scans_by_name(path).items()}


def _case_of_slice(name: str) -> str:
    """`case16` for `case16_010`, and `16` for the Harvard repository's `16010`."""
    match = re.fullmatch(r"(.*\d.*?)[_-](?:slice|z)?[_-]?\d+|([1-9]\d?)\d{3}", name)
    return (match[1] or match[2]) if match else name
