"""From two aligned scans to a figure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from medmeld.core.choices import Device, MethodOptions, Weighting
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, require_same_patient
from medmeld.display.pair import Pair, Source, make_pair
from medmeld.display.windows import WindowChoice
from medmeld.fusion.catalogue import MethodChoice, find_method
from medmeld.fusion.method import Method
from medmeld.io.sources import ImageSource, as_image
from medmeld.layers.layer import ANATOMICAL, AddedScan
from medmeld.measuring.findings import Findings, drawn, findings_of
from medmeld.measuring.wording import brief
from medmeld.regions.region import Region, Regions
from medmeld.report import DISCLAIMER
from medmeld.report.figure.columns import DEFAULT_COLUMNS, Content, find_columns, make_columns
from medmeld.report.figure.cuts import Places, choose_cuts, find_places, region_index, title_of
from medmeld.report.figure.layout import FULL_WIDTH, check_width, lay_out
from medmeld.report.figure.outlines import find_atlas, find_levels, find_outlines
from medmeld.report.figure.sheet import Sheet
from medmeld.report.legend import Levels, fused_source
from medmeld.report.regions import mark_regions

if TYPE_CHECKING:
    from medmeld.regions.reading import RegionSource

Item = TypeVar("Item")

_PREVIEW_DPI = 220


@dataclass(frozen=True, kw_only=True)
class Design:
    """The arguments of `figure` that say what it shows. An empty sequence means the default."""

    columns: Sequence[Content] = ()
    titles: Sequence[str] = ()
    planes: Sequence[str] = ()
    at: Places = None
    field: float | None = None
    outlines: Sequence[str] = ()
    width: float = FULL_WIDTH
    third: tuple[Source, Levels] | None = None

    def __post_init__(self) -> None:
        check_width(self.width)
        if self.titles and len(self.titles) != (count := len(self.columns or DEFAULT_COLUMNS)):
            raise MedmeldError(f"There are {count} columns, but {len(self.titles)} titles. Give one for each.")


def figure(
    anatomical: ImageSource,
    other: ImageSource,
    method: MethodChoice | None = None,
    *,
    columns: str | Sequence[MethodChoice | Image | np.ndarray] = DEFAULT_COLUMNS,
    titles: str | Sequence[str] = (),
    planes: str | Sequence[str] = (),
    at: Places = None,
    field: float | None = None,
    regions: "RegionSource | None" = None,
    outlines: str | Sequence[str] = (),
    width: float = FULL_WIDTH,
    weights: str | Path | None = None,
    device: Device = "cpu",
    weighting: Weighting | None = None,
    colour_guard: bool = True,
    allow_different_patients: bool = False,
    anatomical_window: WindowChoice = None,
    other_window: WindowChoice = None,
    colour_map: str | None = None,
    grey: bool = False,
) -> Sheet:
    """Draw two aligned scans and their fusion for a paper, with orientation letters, a scale bar and colour bars.

    Args:
        anatomical: The first scan, as for `fuse`.
        other: The second scan, on the same grid.
        method: What the column `"fused"` is made with, as for `fuse`.
        columns: Any of `"anatomical"`, `"other"`, `"fused"`, `"mip"` (of `other`), a method, and a fused image.
        titles: One for each column, in place of its own.
        planes: Any of `"axial"`, `"coronal"` and `"sagittal"`. The default is all three.
        at: Where the planes meet: a region's name, or RAS millimetres (in a picture, a column and a row); or a list
            of such places. The default is the tumour, found as in the report.
        field: Show a square of so many millimetres around that place (in a picture, pixels), and not the whole body.
        regions: Anything that `measure` takes, drawn on `anatomical`.
        outlines: The names of the regions to outline, or `"none"`. The default is all.
        width: As printed, in millimetres. Text is 7 and 8 points at any width.
        weights: As for `fuse`.
        device: As for `fuse`.
        weighting: As for `fuse`.
        colour_guard: As for `fuse`.
        allow_different_patients: As for `fuse`.
        anatomical_window: As for `fuse`.
        other_window: As for `fuse`.
        colour_map: As for `fuse`.
        grey: As for `fuse`.

    Returns:
        A Matplotlib figure. Draw on its `panels`, and write it with `save`.
    """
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
    design = design_of(
        pair, columns=columns, titles=titles, planes=planes, at=at, field=field, outlines=outlines, width=width
    )
    findings = []
    if regions is not None:
        from medmeld.regions.reading import as_regions
        from medmeld.regions.region import require_patient

        given, layer = as_regions(regions), AddedScan(name=ANATOMICAL, image=pair.anatomical.image).as_reference()
        if not allow_different_patients:
            require_patient(given, layer.image)
        findings = findings_of([drawn(given, ANATOMICAL, {ANATOMICAL: layer.image})], layer, {ANATOMICAL: layer})
    options = MethodOptions.of(weights, device=device, weighting=weighting, colour_guard=colour_guard)
    return figure_of_pair(pair, find_method(method, options.weights), options, findings, design)


def design_of(pair: Pair, *, columns: str | Sequence[Any] = (), **choices: Any) -> Design:
    """The design for the keyword arguments of `figure`, in which one word stands for a list of it."""
    results = [
        each if isinstance(each, str | Path | Method) or callable(each) else shown_result(pair, each)
        for each in _several(columns)
    ]
    choices |= {key: _several(choices[key]) for key in ("titles", "planes", "outlines") if key in choices}
    return Design(columns=find_columns(results), **choices)


def figure_of_pair(
    pair: Pair,
    fused: Method | Source,
    options: MethodOptions,
    findings: Sequence[Findings],
    design: Design,
    *,
    is_preview: bool = False,
) -> Sheet:
    """`figure`, for a pair whose windows are chosen. A preview also has the regions' numbers and the disclaimer."""
    choices = design.columns or DEFAULT_COLUMNS
    marks = mark_regions(findings, pair.anatomical.grid)
    regions = Regions(tuple(Region(mark.row["region"], None) for mark in marks))
    places = find_places(pair, regions, marks, design.at)
    cuts = choose_cuts(pair, places, design.planes, design.field, side_by_side=len(choices) == 1)
    atlas = [mark for mark in marks if mark.is_of_atlas and not design.outlines]
    if list(design.outlines) == ["none"]:
        marks = []
    elif design.outlines:
        marks = [marks[region_index(regions, name)] for name in design.outlines]
    columns = make_columns(pair, cuts, choices, fused, options)
    if design.titles:
        columns = [replace(column, title=title) for column, title in zip(columns, design.titles, strict=True)]
    names = {title_of(mark) + f": {brief(mark.row)}" * is_preview: mark for mark in marks if mark not in atlas}
    pictures = list(product(cuts, {column.kind == "mip" for column in columns}))
    outlines = find_outlines(names, pictures, next(iter(places.values())))
    outlines += find_atlas(atlas, pictures)
    outlines += find_levels(*design.third, pictures) if design.third else []
    return lay_out(pair, cuts, columns, outlines, DISCLAIMER * is_preview, design.width)


def write_preview(path: Path, pair: Pair, fused: Image, findings: Sequence[Findings] = ()) -> None:
    sheet = figure_of_pair(pair, fused_source(pair, fused), MethodOptions(), findings, Design(), is_preview=True)
    sheet.picture(_PREVIEW_DPI).save(path, "PNG", compress_level=1)


def _several(choice: str | Sequence[Item]) -> Sequence[str | Item]:
    return [choice] if isinstance(choice, str) else choice


def shown_result(pair: Pair, fused: ImageSource) -> Source:
    """Any method's result, read as `evaluate` reads it."""
    from medmeld.quality.evaluate import show_fused

    return show_fused(pair, as_image(fused))
