"""What a figure's columns show: a scan, a projection, or a fusion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from medmeld.core.choices import MethodOptions
from medmeld.core.errors import MedmeldError
from medmeld.display.colour_maps import luma
from medmeld.display.pair import Pair, Source
from medmeld.fusion.catalogue import MethodChoice, find_method
from medmeld.fusion.fuse import prepare
from medmeld.fusion.method import Fuser, Method, Slab
from medmeld.report.figure.cuts import Cut
from medmeld.report.legend import as_bytes, is_projected_in_grey, scan_names
from medmeld.system.threads import thread_map

Kind = Literal["anatomical", "other", "mip", "fused"]
Content = str | Method | Source  # A column shows one of the words, a method to run, or a result.

DEFAULT_COLUMNS = ("anatomical", "other", "fused")
_WORDS = (*DEFAULT_COLUMNS, "mip", "mri", "ct", "pet", "spect")
_MOST_COLUMNS = 48


@dataclass(frozen=True, eq=False)
class Column:
    """For each cut, an 8-bit grey or RGB picture of its box, and where in that the other scan has no data."""

    title: str
    kind: Kind
    pictures: dict[Cut, np.ndarray]
    gaps: dict[Cut, np.ndarray]


def find_columns(choices: Sequence[MethodChoice | Source]) -> list[Content]:
    """Look the methods up, which needs no scan, so that a mistake shows before any work is done."""
    if len(choices) > _MOST_COLUMNS:
        raise MedmeldError(f"A figure has at most {_MOST_COLUMNS} columns, but got {len(choices)}. Make several.")
    return [choice if isinstance(choice, Source) else _find_column(choice) for choice in choices]


def _find_column(choice: MethodChoice) -> str | Method:
    if isinstance(choice, str) and choice.lower() in _WORDS:
        return choice.lower()
    try:
        return find_method(choice)
    except MedmeldError as error:
        raise MedmeldError(f"{error} A column may also be anatomical, other, fused or mip.") from error


def make_columns(
    pair: Pair, cuts: Sequence[Cut], contents: Sequence[Content], fused: Method | Source, options: MethodOptions
) -> list[Column]:
    """The column "fused" shows `fused`, which alone gets the weights in `options`."""
    is_comparison = any(not isinstance(content, str) for content in contents)

    def column(content: Content) -> Column:
        if content == "fused":
            made = _fused_column(pair, cuts, fused, options)
            return made if is_comparison else replace(made, title="Fused")
        if isinstance(content, str):
            return _scan_column(pair, cuts, content)
        device = options.device if isinstance(content, Method) and content.is_network else "cpu"
        return _fused_column(pair, cuts, content, replace(options, weights=None, device=device))

    return list(map(column, contents))


def _scan_column(pair: Pair, cuts: Sequence[Cut], word: str) -> Column:
    first, second = scan_names(pair)
    if word in ("anatomical", first.lower()):
        return Column(first, "anatomical", _pictures(pair.anatomical, cuts), {})
    if word in ("other", second.lower()):
        return Column(second, "other", _pictures(pair.other, cuts), _gaps(pair, cuts))
    if word != "mip":
        raise MedmeldError(f"The column {word} names neither scan, or both. Call it anatomical or other.")
    if not pair.other.image.is_volume:
        raise MedmeldError("A MIP needs volumes, and these are pictures. Leave that column out.")
    pictures = _pictures(pair.other, cuts, is_projected=True)
    return Column(f"{second} MIP", "mip", pictures, _gaps(pair, cuts, is_projected=True))


def _fused_column(pair: Pair, cuts: Sequence[Cut], content: Method | Source, options: MethodOptions) -> Column:
    if isinstance(content, Source):
        title, pictures = "Fused", _pictures(content, cuts)
    else:
        title, pictures = content.name.rpartition(":")[2], _fused_pictures(pair, prepare(pair, content, options), cuts)
    gaps = _gaps(pair, cuts)
    # Hatching marks a gap in every column alike, so a method's own stripes would only clutter it.
    for cut, gap in gaps.items():
        if (picture := pictures[cut]).ndim == 3:
            picture[gap] = np.rint(luma(picture[gap]))[:, None]
    return Column(title, "fused", pictures, gaps)


def _plane(stack: np.ndarray, cut: Cut, is_projected: bool) -> np.ndarray:
    planes = np.moveaxis(stack, cut.view.axis, 0)[:, *cut.box]
    return np.fmax.reduce(planes) if is_projected else planes[cut.index]


def _pictures(source: Source, cuts: Sequence[Cut], *, is_projected: bool = False) -> dict[Cut, np.ndarray]:
    stack = source.stack(source.image.data)
    paint = (lambda levels: 1 - levels) if is_projected and is_projected_in_grey(source) else source.paint
    return {cut: as_bytes(paint(source.levels_of(_plane(stack, cut, is_projected)))) for cut in cuts}


def _gaps(pair: Pair, cuts: Sequence[Cut], *, is_projected: bool = False) -> dict[Cut, np.ndarray]:
    if pair.other.image.coverage is None:
        return {}
    coverage = pair.other.stack(pair.other.image.coverage)
    return {cut: gap for cut in cuts if (gap := ~_plane(coverage, cut, is_projected)).any()}


def _fused_pictures(pair: Pair, fuser: Fuser, cuts: Sequence[Cut]) -> dict[Cut, np.ndarray]:
    """Only the slices that a cut shows are fused, each whole, so that the pixels are those of `fuse`."""
    positions = {cut: range(len(pair))[cut.box[0]] if cut.view.axis else [cut.index] for cut in cuts}

    def parts_of(position: int) -> dict[Cut, np.ndarray]:
        one = slice(position, position + 1)
        fused = fuser(Slab(pair.anatomical[one], pair.other[one], [position]))[0]
        return {cut: as_bytes(_rows_in(fused, cut)) for cut in cuts if position in positions[cut]}

    needed = sorted(set().union(*positions.values()))
    slices = thread_map(parts_of, needed, "Fusing" if len(needed) > 1 else "")
    return {cut: np.concatenate([parts[cut] for parts in slices if cut in parts]) for cut in cuts}


def _rows_in(fused: np.ndarray, cut: Cut) -> np.ndarray:
    """What one slice gives to a cut's picture: all of it, or one row if the cut crosses the slices."""
    if cut.view.axis == 0:
        return fused[cut.box]
    return np.moveaxis(fused, cut.view.axis - 1, 0)[None, cut.index, cut.box[1]]
