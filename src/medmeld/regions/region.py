"""Regions as one type, whatever they were read from."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.io.sources import ScanSource, as_image
from medmeld.io.transforms import TransformSource, transform_from
from medmeld.io.volumes.template import header_in_space_of
from medmeld.regions.patch import Patch, rasterise
from medmeld.regions.shapes import Shape
from medmeld.space.transforms import IDENTITY, Affine, Transform
from medmeld.system.threads import thread_map

Colour = tuple[int, int, int]

# The first four are far from the greys of anatomy and the red and yellow of uptake.
COLOURS = ((60, 255, 120), (0, 220, 255), (190, 130, 255), (90, 140, 255), (255, 255, 255), (0, 170, 140))
_MOST_NAME_LETTERS = 200  # three times what DICOM allows
_MOST_NAMES_LISTED = 30  # in an error message


@dataclass(frozen=True, eq=False)
class Region:
    """One named part of a patient.

    Attributes:
        shape: `None` if nothing with a volume was drawn.
        colour: Red, green and blue from 0 to 255.
        note: What was left out in reading it.
        label: Its value in the label volume that it came from.
    """

    name: str
    shape: Shape | None = field(repr=False)
    colour: Colour | None = None
    note: str = ""
    label: int | None = None


@dataclass(frozen=True, eq=False)
class Regions:
    """Named regions, which may overlap. They keep the form in which they were drawn, however they are moved.

    Attributes:
        header: The patient and frame of reference, as in `Image.header`.
        series_uid: The DICOM series that they were drawn on, if the file says.
        transform: From the world in which they were drawn to the one in which they now lie.
    """

    regions: tuple[Region, ...]
    header: Mapping[str, Any] = field(default_factory=dict, repr=False)
    series_uid: str = field(default="", repr=False)
    transform: Transform = field(default=IDENTITY, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "regions", tuple(_named_apart(self.regions)))

    def __iter__(self) -> Iterator[Region]:
        return iter(self.regions)

    def __len__(self) -> int:
        return len(self.regions)

    @property
    def names(self) -> list[str]:
        return [region.name for region in self]

    @property
    def colours(self) -> list[Colour]:
        return [region.colour or COLOURS[index % len(COLOURS)] for index, region in enumerate(self)]

    @property
    def labels(self) -> list[int]:
        """A value for each in a label volume: the one that it had, if all have their own."""
        own = [region.label for region in self if region.label]
        return own if len(set(own)) == len(self) else list(range(1, len(self) + 1))

    @property
    def frame_of_reference(self) -> str:
        return str(self.header.get("FrameOfReferenceUID", ""))

    def index(self, name: str) -> int:
        """Which region has this name. Letter case counts only where it tells two apart."""
        for spell in (str, lambda text: unicodedata.normalize("NFKC", text).casefold()):
            names, wanted = list(map(spell, self.names)), spell(str(name).strip())
            if names.count(wanted) == 1:
                return names.index(wanted)
        raise MedmeldError(
            f"No one region is called {name!r}. Choose from: {', '.join(self.names[:_MOST_NAMES_LISTED])}."
        )

    def moved(self, transform: TransformSource, onto: ScanSource, *, inverse: bool = False) -> "Regions":
        """The regions in another scan's world.

        Args:
            transform: As for `resample`: from points of `onto` to the scan that the regions lie on.
            onto: The scan that they are to lie on.
            inverse: The transform leads from the regions' scan to `onto` instead.
        """
        onto = as_image(onto)
        to_onto = transform_from(transform, onto, self, inverse=inverse).inverse()
        header = {**header_in_space_of(onto, self.header), "FrameOfReferenceUID": onto.frame_of_reference}
        return replace(self, header=header, series_uid="", transform=self.transform.then(to_onto))

    def patches(self, grid: Geometry) -> list[Patch]:
        """Each region on a grid in their world."""
        to_voxels = self.transform.then(Affine(grid.affine).inverse())
        return thread_map(lambda region: rasterise(region.shape, to_voxels, grid), self.regions)

    def masks(self, scan: ScanSource) -> dict[str, np.ndarray]:
        """Each region by name, as booleans on the grid of a scan in their world."""
        from medmeld.regions.placement import placed_on

        scan, masks = as_image(scan), {}
        for name, patch in zip(self.names, placed_on(self, scan).patches(scan.geometry), strict=True):
            masks[name] = np.zeros(scan.shape, bool, order="F")
            masks[name][patch.box] = patch.mask
        return masks


def _named_apart(regions: Iterable[Region]) -> Iterator[Region]:
    """Every region with a name of its own, on one line."""
    taken, counts = set[str](), Counter[str]()
    for number, region in enumerate(regions, 1):
        printable = "".join(letter if letter.isprintable() else " " for letter in region.name)
        name = stem = printable.strip()[:_MOST_NAME_LETTERS] or f"Region {number}"
        while name in taken:
            counts[stem] += 1
            name = f"{stem} ({counts[stem] + 1})"
        taken.add(name)
        yield replace(region, name=name)
