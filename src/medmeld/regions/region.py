"""Regions as one type, whatever they were read from."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import Geometry
from medmeld.core.image import Image, is_same_patient, may_share_frame
from medmeld.io.identifiers import without_identifiers
from medmeld.io.sources import ScanSource, as_image
from medmeld.io.transforms import TransformSource, transform_from
from medmeld.io.volumes.template import header_in_space_of
from medmeld.regions.patch import Patch, rasterise
from medmeld.regions.shapes import Shape
from medmeld.regions.slabs import Canvas
from medmeld.space.transforms import IDENTITY, Affine, Transform

if TYPE_CHECKING:
    from medmeld.io.dicom.header import Header

Colour = tuple[int, int, int]

# The first four are far from the greys of anatomy and the red and yellow of uptake.
COLOURS = ((60, 255, 120), (0, 220, 255), (190, 130, 255), (90, 140, 255), (255, 255, 255), (0, 170, 140))
_MOST_NAME_LETTERS = 200  # This is three times what DICOM allows.
_MOST_NAMES_LISTED = 30


@dataclass(frozen=True)
class Provenance:
    """What DICOM says of a region beside its shape. Each part is empty if unknown.

    Attributes:
        algorithm: MANUAL, SEMIAUTOMATIC or AUTOMATIC.
        kind: What it is to a planning system, such as GTV or ORGAN.
        category_code: A code's value, scheme and meaning, like `type_code`.
    """

    algorithm: str = ""
    algorithm_name: str = ""
    kind: str = ""
    category_code: tuple[str, ...] = ()
    type_code: tuple[str, ...] = ()

    @classmethod
    def of(cls, item: "Header", algorithm: str) -> "Provenance":
        """From a segment's item, or a structure's with its observation."""
        return cls(
            algorithm if algorithm in ("MANUAL", "SEMIAUTOMATIC", "AUTOMATIC") else "",
            item.text("SegmentAlgorithmName") or item.text("ROIGenerationDescription"),
            item.code("RTROIInterpretedType"),
            item.coded("SegmentedPropertyCategoryCodeSequence"),
            item.coded("SegmentedPropertyTypeCodeSequence") or item.coded("RTROIIdentificationCodeSequence"),
        )


class Drawing(Protocol):
    """A region as its file has it, before a scan has shown the slices and pixels that the file leaves open."""

    def on(self, canvas: Canvas) -> Shape: ...


@dataclass(frozen=True, eq=False)
class Region:
    """One named part of a patient.

    Attributes:
        shape: `None` if nothing with a volume was drawn.
        colour: Red, green and blue from 0 to 255.
        note: What was left out in reading it.
        label: Its value in the label volume that it came from.
        given_name: The name that a person gave it, which may identify the patient. Only DICOM is written with it.
        drawing: What gives its final shape, until it is placed on a scan.
    """

    name: str
    shape: Shape | None = field(repr=False)
    colour: Colour | None = None
    note: str = ""
    label: int | None = None
    provenance: Provenance = field(default=Provenance(), repr=False)
    given_name: str = field(default="", repr=False)
    drawing: Drawing | None = field(default=None, repr=False)

    @classmethod
    def from_file(cls, name: str, shape: Shape | None, colour: Colour | None = None, **rest: Any) -> "Region":
        return cls(name, shape, colour, given_name=name, **rest)


@dataclass(frozen=True, eq=False)
class Regions:
    """Named regions, which may overlap. They keep the form in which they were drawn, however they are moved.

    Attributes:
        header: The patient and frame of reference, as in `Image.header`.
        series_uid: The DICOM series that they were drawn on, if the file says.
        transform: From the world in which they were drawn to the one in which they now lie.
        grid: That of the label volume that they were read from, or of the scan that they were moved onto.
    """

    regions: tuple[Region, ...]
    header: Mapping[str, Any] = field(default_factory=dict, repr=False)
    series_uid: str = field(default="", repr=False)
    transform: Transform = field(default=IDENTITY, repr=False)
    grid: Geometry | None = field(default=None, repr=False)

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
            for known in (self.names, [region.given_name for region in self]):
                names, wanted = list(map(spell, known)), spell(str(name).strip())
                if names.count(wanted) == 1:
                    return names.index(wanted)
        raise MedmeldError(
            f"No one region is called {name!r}. Choose from: {', '.join(self.names[:_MOST_NAMES_LISTED])}."
        )

    def without_identifiers(self, *headers: Mapping[str, Any]) -> "Regions":
        """With names that hold no ID, name or date of birth from their own header or from these."""

        def public(region: Region) -> Region:
            name = without_identifiers(region.name, (self.header, *headers)) if region.given_name else region.name
            return replace(region, name=name)

        return replace(self, regions=tuple(map(public, self)))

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
        return replace(self, header=header, series_uid="", transform=self.transform.then(to_onto), grid=onto.geometry)

    def patches(self, grid: Geometry) -> list[Patch]:
        """Each region on a grid in their world."""
        to_voxels = self.transform.then(Affine(grid.affine).inverse())
        return rasterise([region.shape for region in self], to_voxels, grid)

    def masks(self, scan: ScanSource) -> dict[str, np.ndarray]:
        """Each region by name, as booleans on the grid of a scan in their world."""
        scan, masks = as_image(scan), {}
        for name, patch in zip(self.names, placed_on(self, scan).patches(scan.geometry), strict=True):
            masks[name] = np.zeros(scan.shape, bool, order="F")
            masks[name][patch.box] = patch.mask
        return masks


def placed_on(regions: Regions, scan: Image, *, allow_different_patients: bool = False) -> Regions:
    """`regions`, checked to be this patient's and in this scan's space, with their final shapes and public names."""
    if not scan.is_volume:
        raise MedmeldError("Regions lie in a volume, and this scan is a picture. Give the scan they were drawn on.")
    if not allow_different_patients:
        require_patient(regions, scan)
    if not may_share_frame(regions, scan):
        raise MedmeldError(
            "The regions were drawn in another frame of reference than the scan's. Name the scan that they were drawn "
            "on with --like (in Python, like=)."
        )
    grid = Geometry(scan.shape, np.linalg.solve(regions.transform.matrix_part, scan.voxel_to_world))
    is_own = is_source(regions, scan)
    canvas = Canvas(grid, scan.source if is_own else None, bool(scan.source and regions.series_uid and not is_own))
    placed = (replace(r, shape=r.drawing.on(canvas), drawing=None) if r.drawing else r for r in regions)
    return replace(regions, regions=tuple(placed)).without_identifiers(scan.header)


def require_patient(regions: Regions, scan: Image) -> None:
    if not is_same_patient(regions.header, scan.header):
        raise MedmeldError(
            "The regions and the scan are of different patients. If both are one person's, go on with "
            "--allow-different-patients (in Python, allow_different_patients=True)."
        )


def is_source(regions: Regions, scan: Image) -> bool:
    """Whether the scan is the DICOM series that the regions refer to, as it was read."""
    return bool(scan.source and scan.is_as_stored and regions.series_uid and scan.source.uid == regions.series_uid)


def _named_apart(regions: Iterable[Region]) -> Iterator[Region]:
    """Every region with a name of its own, on one line."""
    taken, counts = set[str](), Counter[str]()
    for number, region in enumerate(regions, 1):
        printable = "".join(
            letter if letter.isprintable() or letter == "\N{IDEOGRAPHIC SPACE}" else " " for letter in region.name
        )
        name = stem = printable.strip()[:_MOST_NAME_LETTERS] or f"Region {number}"
        while name in taken:
            counts[stem] += 1
            name = f"{stem} ({counts[stem] + 1})"
        taken.add(name)
        yield replace(region, name=name)
