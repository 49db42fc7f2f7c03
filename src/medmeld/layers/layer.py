"""A study's scans, each on its own grid, and where each lies against the first."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from medmeld.core.choices import RegistrationMode
from medmeld.core.image import MODALITY_NAMES, Image
from medmeld.display.windows import WindowChoice
from medmeld.io.frames import Frames
from medmeld.io.sources import ScanSource
from medmeld.io.transforms import TransformSource
from medmeld.registration.alignment import Alignment
from medmeld.registration.steering import Part, Start, names_file
from medmeld.space.transforms import Transform, as_transform
from medmeld.system.outputs import beside

# The layers of a command that takes two scans.
ANATOMICAL, OTHER, VIA = "anatomical", "other", "via"
BEFORE, AFTER = "before", "after"


_WEIGHTING = re.compile(r"(?<![a-z0-9])(flair|stir|dwi|adc|t1|t2|pd)(?![0-9])")
_NUMBERED_KIND = re.compile(r"(ct|mri|pet|spect|dose|scan|flair|stir|dwi|adc|t1|t2|pd)(?:-(\d+))?")


class Aligning(TypedDict):
    """The keyword arguments of `Study.add` that say how a scan is aligned."""

    via: "ScanSource | None"
    register: RegistrationMode
    transform: TransformSource | None
    initial: "Start | None"
    within: "Part | None"


@dataclass(frozen=True, eq=False, kw_only=True)
class AddedScan:
    """A scan as it was added to a study, before it is aligned.

    Attributes:
        parent: The layer that it is aligned with. By default that is its own CT, or else the reference.
        mode: How it is to be aligned with its parent, unless a transform is `given`.
        initial: Where that starts, as for `register`.
        within: The part that it fits, as for `register`.
        is_found: It was not asked for, but lay beside a PET as its own CT.
        frames: The time points that it was read from, unless it was given as an `Image`.
        reading: The arguments of `load` that it was read with.
    """

    name: str
    image: Image
    parent: str | None = None
    window: WindowChoice = None
    colour_map: str | None = None
    grey: bool = False
    mode: RegistrationMode = "auto"
    given: TransformSource | None = field(default=None, repr=False)
    initial: "Start | None" = field(default=None, repr=False)
    within: "Part | None" = field(default=None, repr=False)
    is_found: bool = False
    frames: Frames | None = field(default=None, repr=False)
    reading: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def origin(self) -> Path | str:
        """What a message calls it."""
        return self.frames.path if self.frames and self.frames.scan.files else self.name or "the new scan"

    @property
    def files(self) -> list[Path]:
        """All that it was read from. A NIfTI's BIDS sidecar counts, as it is named as a run record would be."""
        given = [Path(str(each)) for each in (self.given, self.initial, self.within) if names_file(each)]
        if not (self.frames and self.frames.scan.files):
            return given
        return [self.frames.path, beside(self.frames.path, ".json"), *self.frames.scan.files, *given]

    def aligned(self, alignment: Alignment, parent: str | None) -> "Layer":
        held: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(AddedScan)}
        return replace(Layer(**held, alignment=alignment), parent=parent)

    def as_reference(self) -> "Layer":
        return self.aligned(Alignment(self.image, np.eye(4), math.nan, "none"), None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer(AddedScan):
    """One scan of a study. Numbers are measured on a layer's own voxels; only pictures are resampled.

    Attributes:
        name (str): What the study calls it.
        image (Image): The scan on its own grid.
        parent (str | None): The layer that it was aligned with; `None` for the reference.
        alignment: Its place against the reference, through its parent, and its picture on the reference's grid.
    """

    alignment: Alignment = field(repr=False)

    @property
    def transform(self) -> Transform:
        """From the reference's world to this scan's."""
        return as_transform(self.alignment.transform)


def kind_of(modality: str, description: str = "") -> str:
    """A layer's usual name, such as `pet` or `t1`. It is one of a few fixed words, so it can identify nobody."""
    kind, words = MODALITY_NAMES.get(modality, "scan").lower(), _WEIGHTING.findall(description.lower())
    # A FLAIR is also called a T2.
    return min(words, key=lambda word: word in ("t1", "t2")) if words and kind in ("mri", "scan") else kind


def titles_of(scans: Mapping[str, AddedScan]) -> dict[str, str]:
    """What a reader is shown for each layer's name. Those of a two-scan command are called by their modality."""
    titles = {
        name: title_of(kind_of(scan.image.modality) if name in (ANATOMICAL, OTHER, VIA) else name)
        for name, scan in scans.items()
    }
    first, second = titles.get(ANATOMICAL), titles.get(OTHER)
    if first == "Scan":
        titles[ANATOMICAL] = "Anatomical"
    elif first and first == second:
        titles |= {ANATOMICAL: f"First {first}", OTHER: f"Second {second}"}
    if second == "Scan":
        titles[OTHER] = "Second scan"
    if VIA in titles and titles[VIA] in (first, second):
        titles[VIA] = f"{second}'s {titles[VIA]}"
    return titles


def title_of(name: str) -> str:
    if name in (BEFORE, AFTER):
        return name.capitalize()
    if not (match := _NUMBERED_KIND.fullmatch(name)):
        return name
    kind = match[1].capitalize() if match[1] in ("dose", "scan") else match[1].upper()
    return f"{kind} ({match[2]})" if match[2] else kind
