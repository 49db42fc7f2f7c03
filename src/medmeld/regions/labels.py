"""Label volumes, with the names that 3D Slicer's .seg.nrrd or a BIDS table gives them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import starting_at
from medmeld.core.image import LABELS, Image
from medmeld.io import limits
from medmeld.io.files import File
from medmeld.io.scan import FoundScan
from medmeld.io.volumes.sidecar import companions
from medmeld.regions import freesurfer
from medmeld.regions.region import Colour, Region, Regions
from medmeld.regions.shapes import Mask
from medmeld.space.labels import Texture, texture_of, whole_numbers
from medmeld.system.spreadsheet import read_table

NAMES_KEY = "LabelNames"  # Under this key, `Image.header` may hold what its labels are called.
_FREESURFERS_ENDINGS = (".mgz", ".mgh", ".mgh.gz")  # FreeSurfer's own labels come with no table of names.
# Up to this, labels are their own places in a list.
_LARGEST_DIRECT = 2**16
# Labels whose boxes together hold the volume so many times over are quicker to handle all at once.
_MOST_BOXES_PER_VOLUME = 8


def from_labels(labels: Image, names: Mapping[int, str] | None = None) -> Regions:
    """A region for each number but 0 in a volume. One without a name is called by its number."""
    names = names or labels.header.get(NAMES_KEY, {})
    masks = label_masks(labels)
    regions = (Region(names.get(value, str(value)), mask, label=value) for value, mask in masks.items())
    return Regions(tuple(regions), labels.header, grid=labels.geometry)


def read_labels(scan: FoundScan) -> Regions:
    """The regions of a volume's file. Each of its frames is a layer, in which regions may overlap the others'."""
    frames = scan.read(range(len(scan.durations)))
    first = next(frames)
    layers = chain([first], frames)
    if scan.file and (segments := list(_slicer_segments(scan.file))):
        masks = {number: label_masks(replace(layer, modality=LABELS)) for number, layer in enumerate(layers)}
        if any(layer not in masks for layer, _, _ in segments):
            raise ValueError("it names a layer that it lacks")
        regions = [replace(region, shape=masks[layer].get(value), label=value) for layer, value, region in segments]
        return Regions(tuple(regions), grid=first.geometry)
    tables = name_tables(scan.file) if scan.file else []
    names = _read_names(tables[-1]) if tables else {}
    if not tables and scan.file and scan.file.name.lower().endswith(_FREESURFERS_ENDINGS):
        names = freesurfer.NAMES if freesurfer.is_freesurfer(np.unique(first.data.ravel("K")).tolist()) else {}
    if len(scan.durations) == 1:
        named = from_labels(replace(first, modality=LABELS) if names else first, names)
        return replace(named, regions=tuple(replace(r, given_name=names.get(r.label or 0, "")) for r in named))
    regions = []
    for number, layer in enumerate(layers, 1):
        found = label_masks(layer)
        for value, mask in found.items():
            regions.append(Region(str(number) if len(found) == 1 else f"{number}.{value}", mask))
        limits.require_few_regions(len(regions))
    return Regions(tuple(regions), grid=first.geometry)


def has_names(file: File) -> bool:
    return bool(name_tables(file)) or any(_slicer_segments(file))


def name_tables(file: File) -> list[File]:
    """The tables that may name a volume's labels, the nearest last."""
    return companions(file, ".tsv")


def label_masks(labels: Image) -> dict[int, Mask]:
    from scipy import ndimage

    is_volume = labels.is_volume and not labels.is_colour
    whole = whole_numbers(labels.data) if is_volume else None
    if whole is None or not (labels.is_labels or texture_of(whole) != Texture.SCAN):
        raise MedmeldError(
            "It is not a label volume, whose voxels are whole numbers in patches. Give an RTSTRUCT, a SEG or a mask. "
            "A map of probabilities needs a threshold first, and a mask is resampled with medmeld resample."
        )
    values, places = None, whole
    if whole.min() < 0 or whole.max() > _LARGEST_DIRECT:
        values = np.unique(whole[whole != 0])
        places = (np.searchsorted(values, whole.T) + 1).T * (whole != 0)
    # The transpose is the order in memory.
    found = enumerate(ndimage.find_objects(places.T))
    boxes = {place + 1 if values is None else int(values[place]): box[::-1] for place, box in found if box}
    limits.require_few_regions(len(boxes))
    if sum(whole[box].size for box in boxes.values()) > _MOST_BOXES_PER_VOLUME * whole.size:
        return {value: Mask(whole, labels.voxel_to_world, value) for value in boxes}
    return {
        value: Mask(whole[box], starting_at(labels.voxel_to_world, [side.start for side in box]), value)
        for value, box in boxes.items()
    }


def _read_names(table: File) -> dict[int, str]:
    names: dict[int, str] = {}
    for line, row in read_table(table, ("index", "name")):
        if not (index := re.fullmatch(r"(-?\d{1,18})([.,]0*)?", row["index"])):
            raise MedmeldError(f"{table}, line {line}, has {row['index']!r} for an index. Write a whole number.")
        if names.setdefault(int(index[1]), row["name"]) != row["name"]:
            raise MedmeldError(f"{table}, line {line}, gives the index {index[1]} a second name. Remove one.")
    return {index: name for index, name in names.items() if name}


def _slicer_segments(file: File) -> Iterator[tuple[int, int, Region]]:
    """The layer and the label of each segment, with its name and colour."""
    from medmeld.io.volumes.nrrd import key_values

    fields = key_values(file)
    numbers = sorted({int(match[1]) for key in fields if (match := re.match(r"Segment(\d+)_", key))})
    for number in numbers:
        name, colour, layer, value = (
            fields.get(f"Segment{number}_{key}", "") for key in ("Name", "Color", "Layer", "LabelValue")
        )
        # Before Slicer 4.11, each segment had a layer to itself.
        yield int(layer or (0 if value else number)), int(value or 1), Region.from_file(name, None, _colour(colour))


def _colour(text: str) -> Colour | None:
    if not text:
        return None
    red, green, blue = np.rint(255 * np.array(text.split(), float).clip(0, 1)).astype(int).tolist()
    return red, green, blue
