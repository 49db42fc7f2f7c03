"""What NRRD and MetaImage share: lines of text, then voxels in the same file or one beside it.

ITK is not used for them because it returns wrong voxels, without an error, from a damaged compressed file.
"""

import bz2
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, cast

import numpy as np
from isal import igzip, isal_zlib

from medmeld.core.errors import MedmeldError
from medmeld.io.files import GZIP_SIGNATURE, File, open_binary, sibling

_LONGEST_HEADER = 2**22  # In so many bytes, Slicer can describe 10,000 segments.


def header_lines(stream: BinaryIO) -> Iterator[str]:
    while line := stream.readline(_LONGEST_HEADER - stream.tell()):
        yield line.decode("utf-8", "replace").strip()


def numbers(text: str) -> list[float]:
    return [float(word) for word in re.split(r"[\s,()]+", text) if word]


def spelled(values: np.ndarray, separator: str = " ") -> str:
    return separator.join(map(repr, (values.ravel() + 0.0).tolist()))


def data_file(header: File, name: str) -> File:
    """The file that a detached header names."""
    if re.fullmatch(r"LIST( +\d+D?)?|.*%\d*d.*( +-?\d+){2,}", name, re.IGNORECASE):
        raise MedmeldError("Its voxels are spread over many files. Save it as one .nrrd, .mha or .nii.gz.")
    return sibling(header, name)


def voxel_opener(
    file: File, start: int, encoding: str, dtype: np.dtype, size: int, skip: int = 0
) -> Callable[[], AbstractContextManager[BinaryIO]]:
    """Opens `size` bytes of voxels, which begin at `start` or, if that is -1, end with the file.

    `skip` bytes are passed over once they are decoded; with -1, all but the last `size`.
    """
    decoders: dict[str, Callable[[BinaryIO], object]] = {
        "raw": lambda stream: stream,
        "gzip": lambda stream: igzip.IGzipFile(fileobj=io.BytesIO(stream.read())),
        "bzip2": lambda stream: bz2.BZ2File(io.BytesIO(stream.read())),
        "zlib": lambda stream: io.BytesIO(_inflate(stream.read(), size)),
        "text": lambda stream: io.BytesIO(np.array(stream.read().split(), float).astype(dtype).tobytes()),
    }
    if encoding not in decoders:
        raise MedmeldError(f"Its encoding, {encoding[:20]!r}, is not supported. Save it as raw or gzip.")

    @contextmanager
    def open_voxels() -> Iterator[BinaryIO]:
        with open_binary(file) as stream:
            stream.seek(*((-size, io.SEEK_END) if start == -1 else (start,)))
            decoded = cast(BinaryIO, decoders[encoding](stream))
            if skip:
                decoded.seek(*((-size, io.SEEK_END) if skip == -1 else (skip, io.SEEK_CUR)))
            yield decoded

    return open_voxels


def _inflate(packed: bytes, size: int) -> bytes:
    decompressor = isal_zlib.decompressobj(isal_zlib.MAX_WBITS + 16 * packed.startswith(GZIP_SIGNATURE))
    voxels = decompressor.decompress(packed, size + 1)
    if not decompressor.eof:
        raise EOFError("its compressed voxels do not match its size")
    return voxels
