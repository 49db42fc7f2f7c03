"""Stored pixel values, from any common transfer syntax.

Compressed frames go to imagecodecs and not to GDCM, which aborts the whole process on some damaged ones.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, convert_color_space, pixel_array

from medmeld.core.errors import MedmeldError
from medmeld.io.dicom.header import PIXEL_DATA, Header, Instance
from medmeld.io.files import open_binary, read_exactly

_PLAIN = {uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian}
_JPEG, _JPEG_LS = set(uid.JPEGTransferSyntaxes), set(uid.JPEGLSTransferSyntaxes)
_JPEG_2000 = {uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K}
_COMPRESSED = {uid.RLELossless, *_JPEG, *_JPEG_LS, *_JPEG_2000}
_END_OF_IMAGE = b"\xff\xd9"
_MOST_TILES = 4096  # Each tile of a JPEG 2000 frame costs the decoder memory.
_FRAME_MARKERS = 0xC0, 0xC1, 0xC2, 0xC3, 0xF7  # These start baseline, extended, progressive, lossless and LS frames.


def require_decodable(instance: Instance) -> None:
    syntax = instance.syntax
    if syntax not in _COMPRESSED and syntax not in uid.UncompressedTransferSyntaxes:
        raise MedmeldError(
            f"Its transfer syntax, {syntax.name[:80]}, is not supported. "
            "Export it uncompressed, or convert it with gdcmconv --raw, from the GDCM package."
        )


def is_colour(header: Header) -> bool:
    return header.number("SamplesPerPixel", 1) == 3 or header.code("PhotometricInterpretation") == "PALETTE COLOR"


def stored_type(instance: Instance) -> np.dtype:
    """The type of the frames that `read_frames` gives."""
    header = instance.header
    if is_colour(header):
        return np.dtype(np.uint8)
    if (instance.pixels and instance.pixels[0] != PIXEL_DATA) or header.items("ModalityLUTSequence"):
        return np.dtype(np.float32)
    return _integer_type(header)


def read_frames(instance: Instance, indices: Sequence[int], *, through_tables: bool = True) -> Iterator[np.ndarray]:
    """The frames at `indices`, which rise, as `(rows, columns)` with a last axis of 3 for 8-bit colour.

    Without `through_tables`, the values are as stored, whatever palette the file has for them.
    """
    header = instance.header
    is_direct = not through_tables or (not is_colour(header) and stored_type(instance).kind != "f")
    with open_binary(instance.file) as stream:
        if instance.syntax in _COMPRESSED:
            frames = _compressed_frames(stream, instance, indices)
        elif is_direct and instance.syntax in _PLAIN:
            frames = (_plain_frames if header.number("BitsAllocated") >= 8 else _bit_frames)(stream, instance, indices)
        else:
            dataset = _whole_dataset(instance)
            frames = (pixel_array(dataset, index=index) for index in indices)
        yield from frames if is_direct else _looked_up(frames, instance)


def _integer_type(header: Header) -> np.dtype:
    kind = "i" if header.number("PixelRepresentation") else "u"
    return np.dtype(f"<{kind}{max(1, int(header.number('BitsAllocated')) // 8)}")


def _blank_frame(header: Header) -> np.ndarray:
    samples = int(header.number("SamplesPerPixel", 1))
    if samples not in (1, 3):
        raise ValueError(f"it has {samples} samples per pixel")
    shape = int(header.number("Rows")), int(header.number("Columns")), samples
    return np.empty(shape if samples > 1 else shape[:2], _integer_type(header))


def _without_spare_bits(frame: np.ndarray, header: Header) -> np.ndarray:
    """Bits above BitsStored may hold anything, and a signed value may not be extended through them."""
    spare = 8 * frame.itemsize - int(header.number("BitsStored") or 8 * frame.itemsize)
    if spare > 0:
        frame <<= spare
        frame >>= spare
    return frame


def _plain_frames(stream: BinaryIO, instance: Instance, indices: Sequence[int]) -> Iterator[np.ndarray]:
    _, offset, length = instance.pixels or (0, 0, 0)
    count = int(instance.header.number("NumberOfFrames")) or 1
    for index in indices:
        frame = _blank_frame(instance.header)
        # Some writers pad the data, but much more than is needed means that the size is wrong.
        if not 0 <= length - count * frame.nbytes < max(2, frame.nbytes // 16):
            raise ValueError("its pixel data does not match its rows and columns")
        stream.seek(offset + index * frame.nbytes)
        read_exactly(stream, frame.reshape(-1).view(np.uint8).data)
        yield _without_spare_bits(frame, instance.header)


def _bit_frames(stream: BinaryIO, instance: Instance, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """A frame of single bits may start in the middle of a byte."""
    _, offset, length = instance.pixels or (0, 0, 0)
    shape = int(instance.header.number("Rows")), int(instance.header.number("Columns"))
    size = shape[0] * shape[1]
    if not 0 <= 8 * length - size * (int(instance.header.number("NumberOfFrames")) or 1) < 16:
        raise ValueError("its pixel data does not match its rows and columns")
    for index in indices:
        start, skipped = divmod(index * size, 8)
        stream.seek(offset + start)
        bits = np.unpackbits(np.frombuffer(stream.read(-(-(skipped + size) // 8)), np.uint8), bitorder="little")
        yield bits[skipped : skipped + size].reshape(shape)


def _compressed_frames(stream: BinaryIO, instance: Instance, indices: Sequence[int]) -> Iterator[np.ndarray]:
    header, wanted = instance.header, set(indices)
    stream.seek(instance.pixels[1] if instance.pixels else 0)
    frames = generate_frames(stream, number_of_frames=int(header.number("NumberOfFrames")) or 1)
    for index in range(indices[-1] + 1):
        encoded = next(frames, b"")
        if index in wanted:
            yield _without_spare_bits(_decode(encoded, instance), header)


def _decode(encoded: bytes, instance: Instance) -> np.ndarray:
    import imagecodecs

    frame, syntax = _blank_frame(instance.header), instance.syntax
    space = instance.header.code("PhotometricInterpretation")
    if syntax == uid.RLELossless:
        planar = np.frombuffer(imagecodecs.dicomrle_decode(encoded, frame.dtype, out=frame.nbytes), frame.dtype)
        decoded = planar.reshape(-1, frame.shape[0] * frame.shape[1]).T
    elif _END_OF_IMAGE not in encoded[-16:]:
        # The decoders would fill in the rest without a word.
        raise EOFError("its compressed pixels end early")
    elif syntax in _JPEG_2000:
        _check_jpeg2000_size(encoded, frame.shape)
        decoded = imagecodecs.jpeg2k_decode(encoded, numthreads=1)
    else:
        _check_jpeg_size(encoded, frame.shape)
        if syntax in _JPEG_LS:
            decoded = imagecodecs.jpegls_decode(encoded)
        else:
            # With the same colour space on both sides, libjpeg converts nothing and the header decides.
            same = "GRAYSCALE" if frame.ndim == 2 else "RGB"
            decoded = imagecodecs.jpeg8_decode(encoded, colorspace=same, outcolorspace=same)
    frame[:] = decoded.reshape(frame.shape)
    return convert_color_space(frame, "YBR_FULL", "RGB") if space.startswith("YBR_FULL") else frame


def _check_jpeg_size(encoded: bytes, shape: tuple[int, ...]) -> None:
    """A damaged size would have the decoder fill gigabytes."""
    at = 2
    while (marker := encoded[at + 1]) not in _FRAME_MARKERS:
        at += 1 if marker == 0xFF else 2 + int.from_bytes(encoded[at + 2 : at + 4])
    if struct.unpack_from(">HHB", encoded, at + 5) != (*shape, 1)[:3]:
        raise ValueError("its compressed pixels are not of its size")


def _check_jpeg2000_size(encoded: bytes, shape: tuple[int, ...]) -> None:
    start = encoded.index(b"\xff\x4f\xff\x51") + 8
    right, bottom, left, top, tile_width, tile_height, _, _, samples = struct.unpack_from(">8IH", encoded, start)
    has_few_tiles = right * bottom <= _MOST_TILES * tile_width * tile_height
    if (bottom - top, right - left, samples) != (*shape, 1)[:3] or not has_few_tiles:
        raise ValueError("its compressed pixels are not of its size")


def _whole_dataset(instance: Instance) -> pydicom.Dataset:
    with open_binary(instance.file) as stream:
        dataset = pydicom.dcmread(stream, force=True)
    dataset.file_meta.TransferSyntaxUID = instance.syntax
    dataset.PhotometricInterpretation = instance.header.code("PhotometricInterpretation")
    return dataset


def _looked_up(frames: Iterator[np.ndarray], instance: Instance) -> Iterator[np.ndarray]:
    """Frames through the file's palette or table of values, if it has one, and colour in 8 bits."""
    header = instance.header
    if header.code("PhotometricInterpretation") == "PALETTE COLOR":
        dataset = _whole_dataset(instance)
        palette = apply_color_lut(np.arange(2 ** min(16, int(header.number("BitsStored")))), dataset)[:, :3]
        # Some palettes hold 8-bit colours in their 16-bit entries.
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        yield from (palette[frame] for frame in frames)
    elif is_colour(header):
        yield from ((frame >> max(0, int(header.number("BitsStored")) - 8)).astype(np.uint8) for frame in frames)
    elif header.items("ModalityLUTSequence"):
        dataset = _whole_dataset(instance)
        yield from (apply_modality_lut(frame, dataset).astype(np.float32) for frame in frames)
    else:
        yield from (frame.astype(np.float32) for frame in frames)
