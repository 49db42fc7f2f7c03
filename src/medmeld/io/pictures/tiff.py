"""TIFF, at any depth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io.files import File, on_disk, open_binary
from medmeld.io.pictures.pillow import ORIENTATION_TAG, as_seen
from medmeld.io.scan import FoundScan, Rank

_KIND = tifffile.PHOTOMETRIC


def tiff_scan(file: File) -> FoundScan:
    """The pages of a TIFF have no place in the world, so they count as frames and not as slices."""
    with open_binary(file) as stream, tifffile.TiffFile(stream) as tiff:
        pages = _full_pages(tiff)
        shape = pages[0].imagelength, pages[0].imagewidth
        is_turned = pages[0].tags.valueof(ORIENTATION_TAG, 1) > 4
        if pages[0].samplesperpixel > 4 or pages[0].imagedepth > 1:
            raise MedmeldError("It is neither a grey nor a colour picture. Save it as one, or as NIfTI.")

    def read(frames: Sequence[int]) -> Iterator[Image]:
        with open_binary(file) as stream, tifffile.TiffFile(stream) as tiff:
            pages = _full_pages(tiff)
            yield from (_read_page(pages[frame]) for frame in frames)

    return FoundScan(
        files=on_disk([file]),
        label=file.name,
        rank=Rank.ACCESSORY,
        shape=shape[::-1] if is_turned else shape,
        durations=(1.0,) * len(pages),
        read=read,
    )


def _full_pages(tiff: tifffile.TiffFile) -> list[Any]:
    """The pages without their thumbnails."""
    return [page for page in tiff.pages if page.shape == tiff.pages.first.shape]


def _read_page(page: Any) -> Image:
    # tifffile would fill in the missing ones with zeros.
    if not page.is_contiguous and min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise EOFError("some of its strips are missing")
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if page.photometric == _KIND.PALETTE:
        palette = page.colormap.T
        pixels = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[pixels.astype(np.intp)]
    elif page.photometric > _KIND.RGB and page.compression != tifffile.COMPRESSION.JPEG:
        raise MedmeldError("Its colours are not grey, RGB or a palette. Convert it to RGB.")
    elif pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif pixels.ndim == 3 and tifffile.EXTRASAMPLE.UNASSALPHA not in page.extrasamples:
        # Any other extra sample is either no opacity or already multiplied in.
        pixels = pixels[..., : 3 if page.photometric >= _KIND.RGB else 1]
    picture = as_seen(pixels, page.tags.valueof(ORIENTATION_TAG, 1))
    return replace(picture, inverted=page.photometric == _KIND.MINISWHITE)


def write_tiff(image: Image, path: Path) -> None:
    kind = _KIND.RGB if image.is_colour else _KIND.MINISWHITE if image.inverted else _KIND.MINISBLACK
    tifffile.imwrite(path, image.data, photometric=kind, metadata=None)
