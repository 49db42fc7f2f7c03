"""Methods that run elsewhere: every slice that they are to fuse is written as a picture, and its result read back.

A picture is named by a digest of its pixels. So a result is only ever read against the very slices that it was made
from, and nothing else has to be kept between the two steps.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.fusion.catalogue import built_in
from medmeld.fusion.custom.adapter import like_other
from medmeld.fusion.method import Method, slice_by_slice
from medmeld.io.pictures.pillow import write_png
from medmeld.layers.loading import load
from medmeld.quality.auditing.findings import SOURCES, MissingResultError
from medmeld.quality.pairs import PICTURE_SUFFIXES, spread
from medmeld.system.outputs import check_output, staged

_DIGITS = 15  # Scripts often read a name as a number, and a double holds this many exactly.
EXPORTED_NAME = re.compile(rf"(?<!\d)\d{{{_DIGITS}}}(?!\d)")
_WHITES = (1, 255, 65535)
_OVERSHOOT = 4  # No method exceeds white by this factor, and the next white is 255 times as far.
_SURVEYED_RESULTS = 32  # One picture may be too dark or too grey to show how all were saved.


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A draft of the folder to export into. No folder is replaced, as results may have been put in it."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise MedmeldError(f"{path} already exists. Export into a new folder.")
    check_output(path, overwrite=True)
    with staged(path, overwrite=False) as draft:
        yield draft


def exporter(folder: Path, task: str = "") -> Method:
    """A stand-in that writes each pair of slices that it is given, as 8-bit PNGs."""
    folders = [folder / task / source for source in SOURCES]
    for each in folders:
        each.mkdir(parents=True, exist_ok=True)

    def write(anatomical: np.ndarray, other: np.ndarray) -> np.ndarray:
        name, pictures = _as_pictures(task, anatomical, other)
        for each, picture in zip(folders, pictures, strict=True):
            write_png(Image(picture), each / f"{name}.png")
        return other

    return _method("the export", write)


def count_exported(folder: Path) -> int:
    return sum(1 for _ in folder.rglob("*.png")) // len(SOURCES)


def is_results_folder(choice: object) -> bool:
    """A built-in method's name means that method. `dwt/` is the folder."""
    if isinstance(choice, str):
        return Path(choice).is_dir() and not built_in(choice)
    return isinstance(choice, Path) and choice.is_dir()


class Results:
    """The pictures that came back, at any depth in a folder, with anything before or after their names."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._paths: dict[str, Path] = {}
        for path in sorted(folder.rglob("*")):
            is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            found = (
                EXPORTED_NAME.search(path.stem) if path.suffix.lower() in PICTURE_SUFFIXES and not is_hidden else None
            )
            if found and self._paths.setdefault(found[0], path) != path:
                raise MedmeldError(
                    f"{self._paths[found[0]]} and {path} are of one pair. Give a folder of one method's results alone."
                )
        if not self._paths:
            raise MedmeldError(
                f"{folder} holds no picture that is named as an exported pair. "
                "Write the pairs with --export, and save each result under its pair's name, as PNG or TIFF."
            )
        surveyed = [load(self._paths[name]) for name in spread(sorted(self._paths), _SURVEYED_RESULTS)]
        self._is_luminance = not any(image.is_colour for image in surveyed)
        self._peaks = {image.data.dtype: image.data.max() for image in sorted(surveyed, key=lambda i: i.data.max())}

    def method(self, task: str = "") -> Method:
        """The method that made them. It raises `MissingResultError` for slices that have no result."""

        def read(anatomical: np.ndarray, other: np.ndarray) -> np.ndarray:
            name, _ = _as_pictures(task, anatomical, other)
            if name not in self._paths:
                raise MissingResultError(self.folder, name)
            fused = self._levels(self._paths[name], anatomical.shape)
            if fused.ndim < other.ndim and not self._is_luminance:
                return np.dstack([fused] * 3)  # The method gives colour, but happened to use none here.
            return like_other(fused, other)

        return _method(f"{self.folder.resolve().name}/", read)

    def _levels(self, path: Path, shape: tuple[int, ...]) -> np.ndarray:
        image = load(path)
        if image.shape != shape:
            raise MedmeldError(f"{path} has shape {image.shape}, but its pair {shape}. Save it whole, with no border.")
        peak = max(image.data.max(), self._peaks.get(image.data.dtype, 0))
        whites = _WHITES if image.data.dtype.kind == "f" else _WHITES[1:]
        white = next((white for white in whites if peak <= _OVERSHOOT * white), _WHITES[-1])
        return image.data.astype(np.float32) / white


def _method(name: str, function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Method:
    return Method(name, "A method that runs elsewhere", lambda pair, options: slice_by_slice(function))


def _as_pictures(task: str, *slices: np.ndarray) -> tuple[str, list[np.ndarray]]:
    """The slices in 8 bits, which is what published scripts assume, and the name that they go by."""
    pictures = [np.rint(levels * 255).astype(np.uint8) for levels in slices]
    digest = hashlib.sha256(b"".join([task.encode(), *(picture.tobytes() for picture in pictures)])).digest()
    least = 10 ** (_DIGITS - 1)  # A leading zero would be lost in a number.
    return str(least + int.from_bytes(digest) % (9 * least)), pictures
