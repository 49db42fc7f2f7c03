"""The files at a path, and what is said when one cannot be read."""

import io
import logging
import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO, cast

from medmeld.core.errors import MedmeldError
from medmeld.io import limits

# An archive's members are read where they are, so that none can land anywhere.
File = Path | zipfile.Path
_LARGE_READ = 2**24  # Fewer bytes are not worth asking the file's size for.
PIECE_BYTES = 2**22
GZIP_SIGNATURE = b"\x1f\x8b"


class UnreadableError(MedmeldError):
    """A fault whose message already names its file."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.cause = cause
        self.brief = f"{Path(path).name}: {cause}"

    def __str__(self) -> str:
        return "Cannot read {}. {}".format(*self.args)


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Name `file` in whatever goes wrong in this block. Parsers meet damage with every kind of exception."""
    try:
        yield
    except (UnreadableError, MemoryError):
        raise
    except MedmeldError as error:
        raise UnreadableError(str(file), str(error)) from None
    except (PermissionError, FileNotFoundError) as error:
        raise UnreadableError(
            str(file), f"{error.strerror}: {error.filename}. Check the name and your access."
        ) from error
    except Exception as error:
        detail = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise UnreadableError(str(file), f"It is damaged or cut short ({detail}). Copy or export it again.") from error


class _Quiet:
    """Holds back the parsers' warnings, which quote headers and so may quote a patient's name.

    Python's filters are global, so threads share one change, which the last to leave undoes.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._undo = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(warnings.catch_warnings(action="ignore"))
                # Without a handler, Python would print what tifffile logs.
                logger, handler = logging.getLogger("tifffile"), logging.NullHandler()
                logger.addHandler(handler)
                self._undo.callback(logger.removeHandler, handler)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


quiet = _Quiet()


def on_disk(files: Iterable[File]) -> tuple[Path, ...]:
    """Each file once, with an archive standing for its members."""
    return tuple(dict.fromkeys(file if isinstance(file, Path) else Path(str(file.root.filename)) for file in files))


def sibling(file: File, name: str) -> File:
    return cast(File, file.parent) / name


class _BoundedReader(io.BufferedReader):
    """Python sets aside as much memory as a read asks for, and a damaged length asks for gigabytes."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size if size is None or size < _LARGE_READ else min(size, os.fstat(self.fileno()).st_size))


def open_binary(file: File) -> BinaryIO:
    if isinstance(file, Path):
        return cast(BinaryIO, _BoundedReader(io.FileIO(file)))
    member: Any = file.open("rb")
    if file.root.getinfo(file.at).compress_type == zipfile.ZIP_DEFLATED:
        from isal import isal_zlib

        # ISA-L inflates twice as fast as zlib. Should zipfile rename this attribute, it simply goes on with its own.
        member._decompressor = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
    return member


def read_exactly(stream: BinaryIO, buffer: memoryview) -> None:
    """Fill `buffer`, in pieces, as a decompressor would otherwise hold a second copy of it."""
    for start in range(0, len(buffer), PIECE_BYTES):
        piece = buffer[start : start + PIECE_BYTES]
        if stream.readinto(piece) != len(piece):  # type: ignore[attr-defined]
            raise EOFError("its voxels end early")


def files_below(folder: Path) -> list[File]:
    """Every regular file in `folder` and its subfolders, but for hidden folders. Links are followed once."""
    files: list[File] = []
    pending, seen = [folder], set()
    while pending:
        current = pending.pop()
        if (real := current.resolve()) in seen or (current != folder and not os.access(current, os.R_OK | os.X_OK)):
            continue
        seen.add(real)
        with os.scandir(current) as entries:
            for entry in entries:
                if entry.is_file():
                    files.append(current / entry.name)
                    _require_few(len(files))
                elif entry.is_dir() and not entry.name.startswith("."):
                    pending.append(current / entry.name)
    return sorted(files, key=str)


def members_of(path: Path) -> list[File]:
    """Every file in a zip archive."""
    root = zipfile.Path(path)
    members = [member for member in root.root.infolist() if not member.is_dir()]
    _require_few(len(members))
    size = sum(member.file_size for member in members)
    limits.require_within(size, limits.MAX_ARCHIVE_BYTES, "bytes when unpacked", "Unpack the series that you need.")
    if any(member.flag_bits & 1 for member in members):
        raise MedmeldError("It is protected by a password. Unpack it first.")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise MedmeldError("It is packed by another method than deflate. Unpack it first.")
    return [zipfile.Path(root.root, name) for name in sorted(member.filename for member in members)]


def _require_few(count: int) -> None:
    limits.require_within(count, limits.MAX_FILES, "files or more", "Give one study's folder.")
