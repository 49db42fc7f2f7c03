"""Writing a volume's voxels a slab at a time, so that the whole is never copied."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal import isal_zlib

from medmeld.core.image import Image, storable_type
from medmeld.io.colour import as_levels
from medmeld.space.layout import memory_order, turned_quickly
from medmeld.system.progress import track
from medmeld.system.threads import thread_count, thread_map

_VOXELS_PER_ROUND = 2**22  # This is what each thread prepares before anything is written.
_VOXELS_IN_CACHE = 2**18
# The header has no name and no time, so that the same image always gives the same bytes.
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
# Keeping 9 of a float32's 23 bits of fraction changes it by at most 1 part in 1,024.
_DROPPED_BITS = 14
# A faint value is under this many of the steps of `_faint_step`.
_FAINT_STEPS = 12


@dataclass(frozen=True)
class Voxels:
    """A volume's values as its file holds them.

    Attributes:
        dtype: A little-endian type that every format has.
        coverage: The voxels outside it are stored as `mark`.
        faint_step: If given, values are rounded to within 0.1%, and faint ones to multiples of this.
    """

    data: np.ndarray
    dtype: np.dtype
    stamp: str
    coverage: np.ndarray | None = None
    mark: float | None = None
    faint_step: float | None = None

    @classmethod
    def of(cls, image: Image, *, rounded: bool = False) -> "Voxels":
        """With `rounded`, a PET or SPECT loses the digits that only interpolation gave it. Others stay exact."""
        data, mark = as_levels(image, np.uint8) if image.is_colour else image.data, image.missing_mark
        step = _faint_step(data) if rounded and image.is_functional and data.dtype == np.float32 else None
        return cls(data, storable_type(data.dtype, mark), image.stamp_with(mark), image.coverage, mark, step)

    def planes(self, part: slice) -> np.ndarray:
        """Some planes of the third axis, in the file's order."""
        values = in_file_order(self.data[:, :, part]).astype(self.dtype, copy=False)
        if self.faint_step is not None:
            values = _rounded(values, np.float32(self.faint_step))
        if self.mark is None or self.coverage is None or self.coverage[:, :, part].all():
            return values
        return np.ascontiguousarray(np.where(self.coverage[:, :, part].T, values, self.dtype.type(self.mark)))


def _faint_step(data: np.ndarray) -> float:
    """One level of a scanner's 16 bits, or less if that would be off by over 0.1% of the body's usual uptake."""
    sample = np.abs(np.nan_to_num(data[::4, ::4, ::4], posinf=0, neginf=0))
    body = sample[sample > sample.mean()]
    return min(float(body.max()) / 2**15, float(body.mean()) / 2**9) if body.size else 0


def _rounded(values: np.ndarray, faint_step: np.float32) -> np.ndarray:
    """Most of a body scan is air, whose noise would take more room at 0.1% than the patient does."""
    rounded = np.abs(values)
    if faint_step:
        is_clear = rounded >= _FAINT_STEPS * faint_step
        np.rint(np.divide(values, faint_step, out=rounded), out=rounded)
        rounded *= faint_step
        np.copyto(rounded, values, where=is_clear)
    else:
        rounded[:] = values
    bits = rounded.view(np.uint32)
    bits += 1 << _DROPPED_BITS - 1
    bits &= 2**32 - (1 << _DROPPED_BITS)
    return rounded


def in_file_order(data: np.ndarray) -> np.ndarray:
    """A contiguous `(k, j, i)` copy, or a view if `data` already lies so. Colour stays last."""
    turned = turned_quickly(data.swapaxes(0, 2))
    if turned.flags.c_contiguous:
        return turned
    ordered = np.empty(turned.shape, data.dtype)
    # One plane at a time stays in the cache, and one channel at a time avoids NumPy's slow runs of three.
    axis = 1 if abs(data.strides[2]) < abs(data.strides[1]) else 0
    for index in range(turned.shape[axis]):
        target, source = (np.atleast_3d(array.swapaxes(0, axis)[index]) for array in (ordered, turned))
        source = source.copy(order="K") if axis else source
        for channel in range(source.shape[2]):
            target[..., channel] = source[..., channel]
    return ordered


def write_voxels(path: Path, voxels: Voxels, *, plain: bytes = b"", packed: bytes | None = None) -> None:
    """Write `plain` and then the voxels. With `packed`, it and the voxels form one gzip stream."""
    columns, rows, planes = voxels.data.shape[:3]
    # Planes that are interleaved in memory are turned many at once, since each turn passes over the whole volume.
    slab = _VOXELS_IN_CACHE if memory_order(voxels.data)[0] == 2 else _VOXELS_PER_ROUND
    step, per_round = max(1, slab // (columns * rows)), thread_count() * _VOXELS_PER_ROUND // slab
    starts = range(0, planes, step)
    rounds = [starts[first : first + per_round] for first in range(0, len(starts), per_round)]

    def prepare(start: int) -> tuple[memoryview | bytes, int, int]:
        raw = voxels.planes(slice(start, start + step)).reshape(-1).view(np.uint8).data
        return (raw, 0, 0) if packed is None else (_deflate(raw), isal_zlib.crc32(raw), len(raw))

    with path.open("wb") as stream:
        stream.write(plain if packed is None else plain + _GZIP_HEADER + _deflate(packed))
        checksum, length = isal_zlib.crc32(packed or b""), len(packed or b"")
        for batch in track(rounds, "Writing" if len(rounds) > 4 else "", len(rounds)):
            for stored, own_checksum, own_length in thread_map(prepare, batch):
                checksum, length = isal_zlib.crc32_combine(checksum, own_checksum, own_length), length + own_length
                stream.write(stored)
        if packed is not None:
            stream.write(_deflate(b"", isal_zlib.Z_FINISH) + struct.pack("<II", checksum, length % 2**32))


def _deflate(piece: bytes | memoryview, flush: int = isal_zlib.Z_FULL_FLUSH) -> bytes:
    """Pieces that end in a full flush can be compressed apart and still join into one stream."""
    compressor = isal_zlib.compressobj(1, wbits=-isal_zlib.MAX_WBITS)
    return compressor.compress(piece) + compressor.flush(flush)
