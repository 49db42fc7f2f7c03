"""Whatever a user holds a scan as: a path, a nibabel or SimpleITK image, an `Image` or a bare array."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, from_array
from medmeld.io.discovery import find_scans
from medmeld.io.files import quiet, reading
from medmeld.io.frames import choose_frames
from medmeld.io.scan import FoundScan, choose_scan

if TYPE_CHECKING:
    import SimpleITK
    from nibabel.spatialimages import SpatialImage

ScanSource: TypeAlias = "Image | str | Path | SpatialImage | SimpleITK.Image"
ImageSource: TypeAlias = "ScanSource | np.ndarray"


def as_image(source: ImageSource) -> Image:
    """What `load` gives by default; or an array as a picture, or as a volume of 1 mm voxels."""
    if isinstance(source, Image):
        return source
    if is_bare(source):
        return from_array(source)
    scans, name = scans_in(source), name_of(source)
    with reading(name):
        (image,) = choose_frames(choose_scan(scans, None), name, None)
    return image


def is_bare(source: object) -> bool:
    """Whether it is only values, which say nothing of where they lie or what they mean."""
    return not (isinstance(source, Image | str | os.PathLike) or _library(source))


def name_of(source: ImageSource) -> Path:
    """What a message calls it."""
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser()
    return Path(f"the {_library(source) or 'given'} image")


def scans_in(source: ImageSource) -> list[FoundScan]:
    """Every scan at a path, or the one that nibabel or SimpleITK holds."""
    if isinstance(source, Image) or is_bare(source):
        raise MedmeldError("Only a path, a nibabel image or a SimpleITK image can be loaded.")
    if not (library := _library(source)):
        return find_scans(name_of(source))
    from medmeld.io.volumes.objects import nibabel_scan, sitk_scan

    with reading(name_of(source)), quiet:
        return [nibabel_scan(source) if library == "nibabel" else sitk_scan(source)]


def _library(source: object) -> str:
    """This goes by the names of its classes, so that neither library need be imported."""
    classes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__}
    return next((name for name, _ in classes & {("nibabel", "FileBasedImage"), ("SimpleITK", "Image")}), "")
