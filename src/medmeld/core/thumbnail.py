"""What a notebook shows of an image."""

import io

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont, ImageOps

from medmeld.core.geometry import Geometry
from medmeld.core.views import View, views_of

_ROOM, _MARGIN = (780, 300), 8  # These are in pixels.
_TEXT_SIZE, _CAPTION_HEIGHT, _LETTER_COLOUR = 13, 22, "#6cc7ff"
_MOST_ELONGATION = 2.5  # A thinner view is given a wider frame, so that its letters fit.
_SAMPLES_PER_AXIS = 96
_BRIGHTEST_PERCENTILE, _SOFT_TISSUE_HU = 99.5, (-160.0, 240.0)


def thumbnail_png(data: np.ndarray, grid: Geometry | None, units: str, *, is_uptake: bool, is_inverted: bool) -> bytes:
    """A picture, which has no `grid`, as itself; or three views of a volume, through its hottest uptake or centre."""
    shape = np.array(grid.shape if grid else data.shape[:2])
    is_colour, steps = data.ndim > len(shape), -(-shape // _SAMPLES_PER_AXIS)
    sample = np.nan_to_num(data[*(slice(None, None, step) for step in steps)].astype(float), posinf=0, neginf=0)
    if is_colour or (data.dtype == np.uint8 and not grid):
        shown = 0.0, 255.0 if data.dtype == np.uint8 else max(1, sample.max())
    else:
        shown = _SOFT_TISSUE_HU if units == "HU" else _range(sample)

    def painted(plane: np.ndarray) -> np.ndarray:
        levels = np.nan_to_num(np.interp(plane, shown, (0, 255))).round().astype(np.uint8)
        if is_colour:
            return levels
        if is_uptake:
            return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]
        return np.dstack([255 - levels if is_inverted else levels] * 3)

    if grid:
        voxel = np.unravel_index(sample.argmax(), sample.shape) * steps if is_uptake and not is_colour else shape // 2
        planes = [painted(np.moveaxis(data, axis, 0)[index]) for axis, index in enumerate(voxel)]
        low, high = (f"{float(f'{end:.3g}'):g}" for end in shown)
        sheet = _three_views(planes, grid, "" if is_colour else f"Shown from {low} to {high} {units}")
    else:
        sheet = PIL.Image.fromarray(painted(data))
        sheet.thumbnail((_ROOM[0], _ROOM[0]))
    sheet.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _range(sample: np.ndarray) -> tuple[float, float]:
    """The air, which is below the mean, does not count towards the brightest value."""
    low, bright = sample.min(), sample[sample > sample.mean()]
    return low, np.percentile(bright, _BRIGHTEST_PERCENTILE) if bright.size else low + 1


def _three_views(planes: list[np.ndarray], grid: Geometry, caption: str) -> PIL.Image.Image:
    """`planes` has a painted one across each axis."""
    views = views_of(grid, is_volume=True)
    extents = np.array([view.extent(grid.shape) for view in views])
    extents = np.maximum(extents, extents.max() / _MOST_ELONGATION)
    scale = min(_ROOM[0] / extents[:, 0].sum(), _ROOM[1] / extents[:, 1].max())
    height, tiles = round(scale * extents[:, 1].max()), []
    for view, (width, _) in zip(views, extents, strict=True):
        tile = _tile(planes[view.axis], view, scale, (round(scale * width), height))
        tiles.append(np.asarray(ImageOps.expand(tile, _MARGIN)))
    sheet = PIL.Image.fromarray(np.pad(np.hstack(tiles), ((0, _CAPTION_HEIGHT), (0, 0), (0, 0))))
    _write(sheet, sheet.width / 2, sheet.height - _CAPTION_HEIGHT / 2, caption, "white")
    return sheet


def _tile(plane: np.ndarray, view: View, scale: float, size: tuple[int, int]) -> PIL.Image.Image:
    to_plane = np.linalg.inv(view.to_screen * scale)
    corner = np.array(plane.shape[1::-1]) / 2 - to_plane @ size / 2
    matrix = np.column_stack([to_plane, corner]).ravel().tolist()
    tile = PIL.Image.fromarray(plane).transform(size, PIL.Image.Transform.AFFINE, matrix, PIL.Image.Resampling.BILINEAR)
    (x, y), inset = np.divide(size, 2), 0.7 * _TEXT_SIZE
    for letter, place in zip(
        view.letters, ((inset, y), (x, inset), (2 * x - inset, y), (x, 2 * y - inset)), strict=True
    ):
        _write(tile, *place, letter, _LETTER_COLOUR)
    return tile


def _write(picture: PIL.Image.Image, x: float, y: float, words: str, colour: str) -> None:
    font = ImageFont.load_default(_TEXT_SIZE)
    ImageDraw.Draw(picture).text((x, y), words, colour, font, "mm", stroke_width=2, stroke_fill="black")
