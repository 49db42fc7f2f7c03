"""Fitting a study's layers and their fusion into a page.

Grey scans travel as their values, rounded to a stated step and then compressed without loss. Whatever is only a
picture travels as PNG or, if it is large, as JPEG. To stay within the budget, the step is first made as coarse as the
screen's grey levels, and then blocks of voxels are merged.
"""

import io
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count

import cv2
import numpy as np
import PIL.Image
from isal import isal_zlib

from medmeld.core.blocks import block_maximum, block_mean
from medmeld.core.geometry import Geometry
from medmeld.display.pair import Source
from medmeld.report.deformation import STRETCH_STEP, DeformationLayers
from medmeld.report.focus import hottest_voxels
from medmeld.report.legend import as_bytes, round_step
from medmeld.system.threads import thread_map

_MOST_VOXELS = 75_000_000  # A phone's browser can hold so many, in all the layers and the fusion.
_MOST_LOSSLESS_VOXELS = 2**20
_MOST_PICTURE_SIDE = 4096  # Every browser gives a canvas of this size.
_JPEG_QUALITY = 93
_TRIAL_SLICES = 6
_STANDS_OUT = 0.1  # A hot spot lies this share of the window above its block's mean.
_MOST_CODE = 2**31 - 128  # This is the largest float32 that fits in 32 bits.

Slab = dict[str, str]  # It holds some slices of each layer, in Base64.


@dataclass(frozen=True, eq=False)
class Plan:
    """How much detail goes into the page."""

    grid: Geometry  # Its voxels are the merged blocks.
    factors: np.ndarray
    steps: tuple[float, ...]
    is_deformed: bool

    @property
    def is_reduced(self) -> bool:
        return bool(self.factors.max() > 1)

    @property
    def is_lossless(self) -> bool:
        return self.grid.size <= _MOST_LOSSLESS_VOXELS

    @property
    def slab_slices(self) -> int:
        return max(1, _MOST_PICTURE_SIDE // self.grid.shape[1])


def layer_key(index: int) -> str:
    return f"layer{index}"


def keeps_maximum(source: Source, index: int) -> bool:
    """Whether a layer's merged blocks hold their highest value. A mean would dim a small hot spot.

    In a signed map, such as a difference, the highest value would hide every fall.
    """
    is_anatomy = (index == 0 or source.image.modality in ("CT", "MR")) and source.colour_map is None
    return not (is_anatomy or source.image.is_colour or source.window.scale == "signed")


def pack(
    sources: Sequence[Source],
    fused: Source | None,
    deform: Callable[[Geometry], DeformationLayers] | None,
    budget: int,
    own: Sequence[str] = (),
) -> tuple[Plan, list[Slab]]:
    """The most detailed plan that fits in `budget` bytes, and the slabs packed by it.

    The first two of `sources` were `fused`, and it is the second that was deformed. The layers whose keys are
    in `own` travel on their own voxels, and so are left out.
    """
    deformation_on = lru_cache(1)(lambda grid: deform(grid) if deform else None)
    for plan in _plans(sources, is_deformed=bool(deform)):
        pack_from = partial(_pack_slab, sources, fused, deformation_on(plan.grid), own, plan)
        slices = plan.grid.shape[0]
        if slices > 4 * _TRIAL_SLICES:
            starts = ((np.arange(_TRIAL_SLICES) + 0.5) * slices / _TRIAL_SLICES).astype(int).tolist()
            if size_of(thread_map(partial(pack_from, 1), starts)) * slices / _TRIAL_SLICES > budget:
                continue
        slabs = thread_map(
            partial(pack_from, plan.slab_slices), range(0, slices, plan.slab_slices), "Writing the report"
        )
        if size_of(slabs) <= budget:
            break
    return plan, slabs


def size_of(slabs: list[Slab]) -> int:
    return sum(len(text) for slab in slabs for text in slab.values())


def _plans(sources: Sequence[Source], *, is_deformed: bool) -> Iterator[Plan]:
    """Ever less detailed plans."""
    full = sources[0].grid
    choices = dict.fromkeys(zip(*map(steps_of, sources), strict=True))
    for factors in _ever_larger_blocks(full, sources[0].image.is_volume):
        grid = full.reduced(factors)
        if grid.size * (len(sources) + 1) <= _MOST_VOXELS and max(grid.shape[1:]) <= _MOST_PICTURE_SIDE:
            yield from (Plan(grid, factors, steps, is_deformed) for steps in choices)


def _ever_larger_blocks(grid: Geometry, is_volume: bool) -> Iterator[np.ndarray]:
    """Blocks that grow along whichever axis leaves them the least coarse. A picture's stay square."""
    if not is_volume:
        yield from (np.array([1, side, side]) for side in count(1))
    factors = np.ones(3, int)
    while (factors < grid.shape).any():
        yield factors.copy()
        factors[np.argmin(np.where(factors < grid.shape, (factors + 1) * grid.spacing.round(3), np.inf))] += 1
    yield factors


def steps_of(source: Source) -> tuple[float, float]:
    """A fine step between values, and one that is about as coarse as a grey level."""
    image, width = source.image, source.window.high - source.window.low
    # The lower half of the greys, which on a logarithmic scale spans far less than half of the window.
    lower_half = float(source.window.values(np.array(0.5))) - source.window.low
    coarse = round_step(lower_half / 200)
    fine = min(coarse, 10.0 ** np.floor(np.log10(width / 500)))
    # A window may be far wider than the values of interest, but these units are always read so finely.
    usual = {"HU": 1.0, **dict.fromkeys(("SUV", "SUL"), min(0.01, round_step(width / 200)))}.get(image.units)
    if usual:
        return usual, usual
    return (1.0, max(1.0, coarse)) if image.data.dtype.kind != "f" else (float(fine), coarse)


def _pack_slab(
    sources: Sequence[Source],
    fused: Source | None,
    deformation: DeformationLayers | None,
    own: Sequence[str],
    plan: Plan,
    slices: int,
    start: int,
) -> Slab:
    factors, slab = plan.factors, {}
    part = slice(start * factors[0], (start + slices) * factors[0])
    for index, (source, step) in enumerate(zip(sources, plan.steps, strict=True)):
        key, image = layer_key(index), source.image
        data = mean = whole = _read(source, part)
        if plan.is_reduced:
            mean = (block_picture if image.is_colour else block_mean)(whole, factors)
            data = block_maximum(whole, factors) if keeps_maximum(source, index) else mean
        if key not in own:
            slab[key] = _pack_picture(source, data, plan) if image.is_colour else pack_values(data, step)
        # A grey scan marks missing data among its values; a picture cannot.
        if image.is_colour and image.coverage is not None:
            slab[f"{key}-coverage"] = pack_values(block_maximum(source.stack(image.coverage)[part], factors), 1)
        if index == 1 and fused:
            picture = _read(fused, part)
            if plan.is_reduced:
                picture = _merge_keeping_hot_spots(picture, source, whole, data, mean, factors)
            slab["fused"] = _pack_picture(fused, picture, plan)
        if index == 1 and deformation:
            before, stretch = (layer[start : start + slices] for layer in deformation)
            slab["before"] = pack_values(before, step)
            slab["stretch"] = pack_values(np.where(np.isnan(data), np.nan, stretch), STRETCH_STEP)
    return slab


def _read(source: Source, part: slice) -> np.ndarray:
    """Some slices in the scan's own units, with NaN where a grey scan has no data."""
    data, coverage = source.stack(source.image.data)[part], source.image.coverage
    if coverage is None or source.image.is_colour or (covered := source.stack(coverage)[part]).all():
        return data
    return np.where(covered, data, np.float32(np.nan))


def block_picture(data: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """`block_mean` of what is only looked at. 8-bit slices are shrunk far faster, but may be a grey level off."""
    if data.dtype != np.uint8:
        return block_mean(data, factors)
    below, right = (-np.array(data.shape[1:3]) % factors[1:]).tolist()
    padded = (cv2.copyMakeBorder(each, 0, below, 0, right, cv2.BORDER_REPLICATE) for each in data)
    shrunk = np.stack([cv2.resize(each, None, None, 1 / factors[2], 1 / factors[1], cv2.INTER_AREA) for each in padded])
    return shrunk if factors[0] == 1 else block_mean(shrunk, np.array([factors[0], 1, 1]))


def _merge_keeping_hot_spots(
    picture: np.ndarray, source: Source, values: np.ndarray, highest: np.ndarray, mean: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """The fusion's blocks take the colour of their hottest voxel where that stands out."""
    merged = block_picture(picture, factors)
    if highest is not mean:
        blocks = np.argwhere(source.window.levels(highest) - source.window.levels(mean) > _STANDS_OUT)
        merged[tuple(blocks.T)] = picture[tuple(hottest_voxels(values, blocks, factors).T)]
    return merged


def pack_values(values: np.ndarray, step: float) -> str:
    """Multiples of `step`. The one that stands for no data lies just below the rest, to keep differences small."""
    scaled = np.multiply(values, 1 / step, dtype=np.float32)
    missing = ~np.isfinite(scaled)
    scaled[missing] = 0
    codes = np.rint(scaled, out=scaled).clip(-_MOST_CODE, _MOST_CODE, out=scaled).astype(np.int32, order="C")
    codes[missing] = no_data = int(codes.min()) - 1
    return pack_codes(codes, no_data)


def pack_codes(codes: np.ndarray, no_data: int = -(2**31)) -> str:
    """`no_data`, and then the codes less what their neighbours predict, as deflated planes of bytes.

    This uses up `codes`, and volumes.js undoes it.
    """
    # Differences may wrap around; so do the sums that undo them.
    codes[:, 1:] -= codes[:, :-1].copy()
    codes[:, :, 1:] -= codes[:, :, :-1].copy()
    # The sign moves to the lowest bit, so that small differences of either sign leave the high bytes zero.
    residuals = ((codes << 1) ^ (codes >> 31)).view(np.uint32)
    planes = max(1, -(-int(residuals.max()).bit_length() // 8))
    compressor = isal_zlib.compressobj(1)
    parts = [no_data.to_bytes(4, "little", signed=True)]
    parts += [compressor.compress((residuals >> 8 * plane).astype(np.uint8).data) for plane in range(planes)]
    return b64encode(b"".join([*parts, compressor.flush()])).decode()


def _pack_picture(source: Source, data: np.ndarray, plan: Plan) -> str:
    """The slices, one below another, as one picture."""
    is_ready = data.dtype == np.uint8 and source.window == (0, 255)
    pixels = data if is_ready else as_bytes(source.window.levels(data))
    return picture_as_base64(pixels.reshape(-1, *pixels.shape[2:]), plan.is_lossless)


def picture_as_base64(pixels: np.ndarray, is_lossless: bool = True) -> str:
    picture, file = PIL.Image.fromarray(pixels), io.BytesIO()
    if is_lossless:
        picture.save(file, "PNG", compress_level=1)
    else:
        picture.save(file, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4")
    return b64encode(file.getbuffer()).decode()
