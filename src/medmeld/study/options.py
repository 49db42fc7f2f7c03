"""The choices of a run. The commands take their flags, and their help, from these classes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from medmeld.core.choices import ComparedPart, Device, MethodOptions, RegistrationMode, Weighting
from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError

if TYPE_CHECKING:
    from medmeld.display.pair import DisplayOptions
    from medmeld.display.windows import WindowChoice
    from medmeld.layers.layer import Aligning
    from medmeld.layers.loading import Reading

# The help lists a command's own flags first, and then these groups, from what most people need to what few do.
_TITLES = "Regions", "Alignment", "Windows and colours", "Which scans to read", "SUV", "For method authors"
REGIONS, ALIGNING, SHOWING, READING, SUV, METHODS = (
    Parameter(group=Group(title, sort_key=order)) for order, title in enumerate(_TITLES)
)
SIGNED = Parameter(allow_leading_hyphen=True)


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """How two scans are read, aligned and shown.

    Args:
        register: auto checks every pair of volumes. It keeps a hybrid scan as it was scanned, keeps heads and tracer
            scans rigid, and deforms a body that has bent. It takes pictures as aligned.
        via: The CT that was taken with a PET or SPECT, to register in its place. One in its folder is found.
        transform: Your own ITK transform from ANATOMICAL to OTHER (.tfm, .mat or a displacement field), used
            in place of registration. It is checked, and never changed.
        start: Where registration starts: a transform's file, to refine it; a shift and a rotation, as six numbers in
            millimetres and degrees; or three pairs of RAS points, each on ANATOMICAL and then on OTHER, as 18 numbers.
        within: Fit rigidly on this part of ANATOMICAL alone: a file of regions, the name of one of --regions, or a
            box as the six RAS numbers of two opposite corners.
        anatomical_series: Which series of ANATOMICAL: its number, description or UID.
        other_series: Which series of OTHER.
        frame: Which time points of a dynamic OTHER: an index from 0, or the mean of a range such as 4-7, or mean.
        anatomical_frame: Which time points of a dynamic ANATOMICAL.
        modality: What OTHER is, where its file does not say: CT, MR, PET or SPECT.
        anatomical_modality: What ANATOMICAL is, where its file does not say.
        anatomical_window: The values of ANATOMICAL to show: LOW,HIGH, or brain, soft-tissue, lung, bone or suv.
        other_window: The values of OTHER to show.
        colour_map: For a grey OTHER: a Matplotlib map; or brain, trunk or limb, one of which a tracer gets.
        grey: Fuse two grey volumes in grey, without the tint that says which is the brighter.
        lean_mass: Give a PET's SUV by lean body mass, as SUL.
        fill_gaps: Interpolate slices that are missing from a DICOM series.
        allow_different_patients: Go on although the patient IDs differ.
    """

    via: Annotated[Path | None, ALIGNING] = None
    register: Annotated[RegistrationMode, ALIGNING] = "auto"
    transform: Annotated[Path | None, ALIGNING] = None
    start: Annotated[str | None, ALIGNING, SIGNED] = None
    within: Annotated[str | None, ALIGNING, SIGNED] = None
    anatomical_window: Annotated[str | None, SHOWING] = None
    other_window: Annotated[str | None, SHOWING] = None
    colour_map: Annotated[str | None, SHOWING] = None
    grey: Annotated[bool, SHOWING] = False
    anatomical_series: Annotated[str | None, READING] = None
    other_series: Annotated[str | None, READING] = None
    frame: Annotated[int | str | None, READING] = None
    anatomical_frame: Annotated[int | str | None, READING] = None
    modality: Annotated[str | None, READING] = None
    anatomical_modality: Annotated[str | None, READING] = None
    fill_gaps: Annotated[bool, READING] = False
    allow_different_patients: Annotated[bool, READING] = False
    lean_mass: Annotated[bool, SUV] = False
    dosing: Dosing = Dosing()

    @property
    def anatomical_reading(self) -> "Reading":
        return {
            "series": self.anatomical_series,
            "frame": self.anatomical_frame,
            "modality": self.anatomical_modality,
            "fill_gaps": self.fill_gaps,
        }

    @property
    def other_reading(self) -> "Reading":
        return {
            "series": self.other_series,
            "frame": self.frame,
            "modality": self.modality,
            "fill_gaps": self.fill_gaps,
            "dosing": self.dosing,
            "lean_mass": self.lean_mass,
        }

    @property
    def display(self) -> "DisplayOptions":
        return {
            "anatomical_window": parse_window(self.anatomical_window),
            "other_window": parse_window(self.other_window),
            "colour_map": self.colour_map,
            "grey": self.grey,
        }


@dataclass(frozen=True, kw_only=True)
class FusionOptions(InputOptions):
    """How two scans are fused, and which regions go with them.

    Args:
        regions: An RTSTRUCT, a SEG or a label volume, drawn on either scan, to show and to measure.
        regions_on: Which scan the regions were drawn on, where neither their header nor their grid shows it.
        other_regions: Regions drawn on OTHER. Those named as in --regions check the alignment, by Dice and distance.
        method: A name from medmeld methods, or your own as file.py:name or an ONNX file. The default is meld, or the
            network that --weights holds.
        weights: An ONNX file from medmeld train, in place of a network's own.
        device: Where a network runs.
        weighting: The MRI's contrast, for methods that label tissues. By default it is recognised.
        no_colour_guard: Let near-black pixels turn into vivid specks, as the papers' methods do.
    """

    regions: Annotated[Path | None, REGIONS] = None
    regions_on: Annotated[Literal["anatomical", "other", "via"] | None, REGIONS] = None
    other_regions: Annotated[Path | None, REGIONS] = None
    method: Annotated[str | None, METHODS] = None
    weights: Annotated[Path | None, METHODS] = None
    device: Annotated[Device, METHODS] = "cpu"
    weighting: Annotated[Weighting | None, METHODS] = None
    no_colour_guard: Annotated[bool, METHODS] = False

    @property
    def for_method(self) -> MethodOptions:
        return MethodOptions(self.weights, self.device, self.weighting, not self.no_colour_guard)


@dataclass(frozen=True, kw_only=True)
class BrainOptions:
    """Which regions are found in a brain, and how regions are measured.

    Args:
        parcellate: Find a brain's regions in its T1, and measure them.
        template: Parcellate with this average T1, in place of ICBM 152 2009c.
        atlas: Parcellate with these labels, which lie on the template.
        reference: The region whose mean divides the others' values (SUVR): cerebellum, cerebellar-cortex, pons or any
            other. Colours and their window are then in SUVR too.
        fwhm: The scan's resolution in millimetres, to correct partial volumes with.
    """

    parcellate: Annotated[bool, REGIONS] = False
    template: Annotated[Path | None, REGIONS] = None
    atlas: Annotated[Path | None, REGIONS] = None
    reference: Annotated[str | None, REGIONS] = None
    fwhm: Annotated[float | None, REGIONS] = None

    @property
    def is_parcellated(self) -> bool:
        return bool(self.parcellate or self.template or self.atlas)


@dataclass(frozen=True, kw_only=True)
class RunOptions(BrainOptions, FusionOptions):
    """Everything that decides a run's result.

    Args:
        audit: Run the lesion audit too, and put it in the record and the report.
    """

    audit: Annotated[bool, METHODS] = False


@dataclass(frozen=True, kw_only=True)
class VisitOptions:
    """How two visits are read, aligned and compared.

    Args:
        on: An MRI or CT to show the visits on. Places and points are in its world, or else in that of BEFORE.
        part: Follow a body's lesions, or subtract a brain. auto takes a head for a brain.
        regions: An RTSTRUCT, a SEG or a label volume. In a body they are followed, and in a brain they name clusters.
        before_regions: Regions that were drawn on BEFORE. Each is paired with the one of its name in --after-regions.
        after_regions: Regions that were drawn on AFTER.
        regions_on: Which scan the regions were drawn on, where neither their header nor their grid shows it.
        threshold: Where a body's outlines end: a share of each maximum, or a value such as 4. The default is 41%.
        sphere: The centre of a reference sphere, such as PERCIST takes in the liver: 12,-3,40 or R12,P3,S40.
        sphere_mm: The sphere's diameter.
        exclude: Leave this out: a spot's name, a point on a spot, a file of regions, or one region of a file, as
            organs.dcm:bladder. May be given several times.
        parcellate: Name a brain's clusters by the regions that are found in the T1 of --on.
        register: How to align AFTER. Without --via, auto aligns it rigidly with BEFORE. none keeps every header.
        via: The CT that was taken with AFTER. Through it, a body can be bent to fit --on.
        transform: Your own ITK transform from --on, or else from BEFORE, to AFTER.
        start: Where that alignment starts, as in fuse.
        within: The part of --on, or else of BEFORE, to fit: a file of regions or a box, as in fuse.
        before_series: Which series of BEFORE: its number, description or UID.
        after_series: Which series of AFTER.
        on_series: Which series of --on.
        frame: Which time points of dynamic scans: an index from 0, or the mean of a range such as 4-7, or mean.
        modality: What the two scans are, where their files do not say: PET or SPECT.
        fill_gaps: Interpolate slices that are missing from a DICOM series.
        allow_different_patients: Go on although the patient IDs differ.
        lean_mass: Give SUV by lean body mass, as SUL, which PERCIST uses.
    """

    on: Path | None = None
    part: ComparedPart = "auto"
    regions: Annotated[Path | None, REGIONS] = None
    before_regions: Annotated[Path | None, REGIONS] = None
    after_regions: Annotated[Path | None, REGIONS] = None
    regions_on: Annotated[Literal["before", "after", "anatomical"] | None, REGIONS] = None
    threshold: Annotated[str | None, REGIONS] = None
    sphere: Annotated[str | None, REGIONS] = None
    sphere_mm: Annotated[float, REGIONS] = 30
    exclude: Annotated[tuple[str, ...], REGIONS] = ()
    parcellate: Annotated[bool, REGIONS] = False
    register: Annotated[RegistrationMode, ALIGNING] = "auto"
    via: Annotated[Path | None, ALIGNING] = None
    transform: Annotated[Path | None, ALIGNING] = None
    start: Annotated[str | None, ALIGNING, SIGNED] = None
    within: Annotated[str | None, ALIGNING, SIGNED] = None
    before_series: Annotated[str | None, READING] = None
    after_series: Annotated[str | None, READING] = None
    on_series: Annotated[str | None, READING] = None
    frame: Annotated[int | str | None, READING] = None
    modality: Annotated[str | None, READING] = None
    fill_gaps: Annotated[bool, READING] = False
    allow_different_patients: Annotated[bool, READING] = False
    lean_mass: Annotated[bool, SUV] = False
    before_dosing: Annotated[Dosing, Parameter(name="before")] = Dosing()
    after_dosing: Annotated[Dosing, Parameter(name="after")] = Dosing()

    @property
    def readings(self) -> "tuple[Reading, Reading]":
        shared: Reading = {
            "frame": self.frame,
            "modality": self.modality,
            "fill_gaps": self.fill_gaps,
            "lean_mass": self.lean_mass,
        }
        return (
            {**shared, "series": self.before_series, "dosing": self.before_dosing},
            {**shared, "series": self.after_series, "dosing": self.after_dosing},
        )


def aligning_of(options: InputOptions | VisitOptions) -> "Aligning":
    return {
        "via": options.via,
        "register": options.register,
        "transform": options.transform,
        "initial": options.start,
        "within": options.within,
    }


def excluded_file(text: str) -> tuple[Path, str] | None:
    """The file and the region's name in `organs.dcm:bladder`, or in a path alone. Either may hold colons itself."""
    ends = [len(text), *(colon.start() for colon in re.finditer(":", text))]
    paths = ((os.path.expanduser(text[:end]), text[end + 1 :]) for end in ends)  # noqa: PTH111
    return next(((Path(path), name) for path, name in paths if os.path.exists(path)), None)  # noqa: PTH110


def parse_window(text: str | None) -> "WindowChoice":
    if text is None or text[:1].isalpha():
        return text
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise MedmeldError(f"Cannot read the window {text!r}. Write LOW,HIGH with decimal points: 0,4.5.") from None
    return low, high
