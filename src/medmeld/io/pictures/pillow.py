"""PNG, JPEG and the other formats of Pillow."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import PIL.Image

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io import limits
from medmeld.io.colour import as_levels, over_black, without_idle_colour
from medmeld.io.files import File, on_disk, open_binary
from medmeld.io.scan import FoundScan, Rank

ORIENTATION_TAG = 274
_FORMATS = ("PNG", "JPEG", "BMP", "GIF")
_PNG_DEPTH_BYTE = 24


def picture_scan(file: File) -> FoundScan:
    try:
        with open_binary(file) as stream, PIL.Image.open(stream, formats=_FORMATS) as picture:
            # A camera's JPEG may carry a preview as its second frame.
            if picture.format != "MPO" and getattr(picture, "is_animated", False):
                raise MedmeldError("It is an animation. Save the frame that you need as a picture.")
            # A PNG's EXIF may follow its pixels, and asking for it would decode them.
            is_turned = "exif" in picture.info and picture.getexif().get(ORIENTATION_TAG, 1) > 4
            shape = picture.size if is_turned else picture.size[::-1]
    except PIL.Image.DecompressionBombError:
        raise MedmeldError(f"It has more than the {limits.MAX_PIXELS:,} pixels that medmeld reads. Crop it.") from None
    except PIL.UnidentifiedImageError:
        raise ValueError("its header makes no sense") from None

    def read(frames: Sequence[int]) -> Iterator[Image]:
        with open_binary(file) as stream, PIL.Image.open(stream, formats=_FORMATS) as picture:
            pixels = _pixels(picture, file)
            yield as_seen(pixels, picture.getexif().get(ORIENTATION_TAG, 1))

    return FoundScan(files=on_disk([file]), label=file.name, rank=Rank.ACCESSORY, shape=shape, read=read)


def as_seen(pixels: np.ndarray, orientation: int) -> Image:
    """The picture that a viewer shows for these pixels and this EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    pixels = pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    return Image(np.ascontiguousarray(without_idle_colour(over_black(np.atleast_3d(pixels)))))


def _pixels(picture: PIL.Image.Image, file: File) -> np.ndarray:
    if picture.format == "PNG":
        content = file.read_bytes()
        # Pillow does not check the pixels' checksums while it decodes them.
        with open_binary(file) as stream:
            PIL.Image.open(stream, formats=_FORMATS).verify()
        # Pillow keeps only the high bytes of 16-bit colour.
        if content[_PNG_DEPTH_BYTE] == 16 and picture.mode != "I;16":
            from imagecodecs import png_decode

            return png_decode(content)
    if picture.mode == "I;16" or (picture.mode == "L" and not picture.has_transparency_data):
        return np.array(picture)
    return np.array(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))


def write_png(image: Image, path: Path) -> None:
    levels = as_levels(image, np.uint16)
    if image.inverted:
        # PNG cannot say that low values are white, so it gets the picture as it is shown.
        levels = (2 ** max(8, int(levels.max()).bit_length()) - 1) - levels
    if image.is_colour and levels.dtype == np.uint16:
        from imagecodecs import png_encode

        path.write_bytes(png_encode(np.ascontiguousarray(levels)))
    else:
        PIL.Image.fromarray(levels).save(path, "PNG", compress_type=zlib.Z_RLE)
