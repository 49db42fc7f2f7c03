"""One way out for every format."""

from importlib import import_module
from pathlib import Path

import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io.sources import ImageSource, as_image
from medmeld.system.outputs import beside, check_output, staged

# Each ending of a name has a module and a function that write it.
_VOLUME_WRITERS = {
    ".nii.gz": ("volumes.nifti", "write_nifti"),
    ".nii": ("volumes.nifti", "write_nifti"),
    ".nrrd": ("volumes.nrrd", "write_nrrd"),
    ".mha": ("volumes.metaimage", "write_metaimage"),
}
_PICTURE_WRITERS = {
    ".png": ("pictures.pillow", "write_png"),
    ".tif": ("pictures.tiff", "write_tiff"),
    ".tiff": ("pictures.tiff", "write_tiff"),
}
_DICOM_WRITER = ("dicom.export", "write_dicom")


def save(image: ImageSource, path: str | Path, *, overwrite: bool = False) -> None:
    """Write an image, whole or not at all, in the format that its name asks for.

    Args:
        image: A picture or a volume. A bare 3-D array, unless it is RGB, is a volume of 1 mm voxels.
        path: For a picture, `.png` or `.tif`. For a volume, `.nii.gz`, `.nii`, `.nrrd`, `.mha`, or a name with
            no suffix, which becomes a folder with a new DICOM series in the image's study.
        overwrite: Replace an existing file, or a folder that holds only an earlier export.
    """
    if isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] != 3:
        image = Image(image, np.eye(4))  # However thin it is, only a volume's format will take it.
    image, path = as_image(image), Path(path).expanduser()
    check_output(path, overwrite=overwrite)
    check_format(path, is_volume=image.is_volume)
    module, function = _writer(path, image.is_volume)
    with staged(path, overwrite=overwrite) as draft:
        try:
            getattr(import_module(f"medmeld.io.{module}"), function)(image, draft)
        except MedmeldError as error:
            raise MedmeldError(f"Cannot write {path.name}. {error}") from None


def check_format(path: str | Path, *, is_volume: bool) -> None:
    """Refuse a name whose format cannot hold this kind of image, or that is taken by something not ours to replace."""
    path = Path(path)
    if _writer(path, is_volume) == _DICOM_WRITER:
        check_dicom_folder(path)
    elif path.exists() and not path.is_file():
        raise MedmeldError(f"Cannot write {path}: it exists, and is not a file. Choose another name.")


def in_other_formats(path: Path) -> list[Path]:
    """The volumes of the same name that there are in any other format."""
    others = [beside(path, ending) for ending in (*_VOLUME_WRITERS, "")]
    found = [other for other in others if other.exists() and not (path.exists() and other.samefile(path))]
    return [other for other in found if other.suffix or (other / "IM00001.dcm").exists()]


def check_dicom_folder(path: Path) -> None:
    """Refuse a name that is taken by anything but an earlier export."""
    if not path.exists():
        return
    if not path.is_dir():
        raise MedmeldError(f"Cannot write {path}: it exists, and is not a folder. Choose another name.")
    from medmeld.io.dicom.export import is_export

    if not is_export(path):
        raise MedmeldError(
            f"{path} holds files that are not a medmeld export, and is never replaced. Choose a new folder."
        )


def _writer(path: Path, is_volume: bool) -> tuple[str, str]:
    writers = _VOLUME_WRITERS if is_volume else _PICTURE_WRITERS
    if is_volume and not path.suffix:
        return _DICOM_WRITER
    for ending, writer in writers.items():
        if path.name.lower().endswith(ending):
            return writer
    choices = ", ".join(writers) + (", or in no suffix for a DICOM folder" if is_volume else "")
    raise MedmeldError(
        f"Cannot write {path}: the name of a {'volume' if is_volume else 'picture'} must end in {choices}."
    )
