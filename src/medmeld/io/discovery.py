"""Finding the scans at a path. Files are known by their content, and each format is imported only when it is met."""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from medmeld.core.errors import MedmeldError
from medmeld.io.files import File, UnreadableError, files_below, members_of, on_disk, open_binary, quiet, reading
from medmeld.io.scan import FoundScan, Rank, choose_scan, labelled_apart

# DICOM is first because its preamble may hold a TIFF header, and last because it may have no preamble.
_SIGNATURES = [
    (kind, re.compile(pattern, re.DOTALL))
    for kind, pattern in (
        ("dicom", rb".{128}DICM"),
        ("picture", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0"),
        ("tiff", rb"II[*+]\0|MM\0[*+]"),
        ("nifti", rb".{344}n[+i]1\0|.{4}n[+i]2\0"),
        ("nrrd", rb"NRRD000"),
        ("metaimage", rb"\s*(?:ObjectType|NDims|Comment)\s*="),
        ("zip", rb"PK(?:\x03\x04|\x05\x06)"),
        ("dicom", rb"[\x02\x08]\0.\0(?:[A-Z]{2}|.\0\0\0)|\0\x08\0.[A-Z]{2}"),
    )
]
_PICTURE_MODULES = {"picture": "pictures.pillow", "tiff": "pictures.tiff"}
# A packed or damaged file shows no signature.
_ENDINGS = {".nii": "nifti", ".nii.gz": "nifti", ".hdr.gz": "nifti", ".mha": "metaimage", ".mhd": "metaimage"}
_ENDINGS |= dict.fromkeys((".mgz", ".mgh", ".mgh.gz"), "mgh")
_READABLE = "medmeld reads DICOM (a folder, a zip or a file), NIfTI, NRRD, MetaImage, MGZ, PNG, TIFF and JPEG."


def find_scans(path: str | Path, *, in_every_zip: bool = False) -> list[FoundScan]:
    """Every scan in a file, a folder, a zip archive or the folder of a DICOMDIR, from headers alone.

    A folder's zip archives are searched if it holds no other scan, or `in_every_zip`.
    """
    path = Path(path).expanduser()
    with reading(path), quiet:
        if not path.exists():
            raise MedmeldError("There is no such file or folder. Check its name.")
        if path.is_dir():
            return _scans_among(files_below(path), in_every_zip)
        if not (path.is_file() and path.stat().st_size):
            raise MedmeldError("The file is empty. Copy or export it again.")
        kind = kind_of(path)
        if not kind:
            raise MedmeldError(f"It is not an image. {_READABLE}")
        if kind == "zip":
            return _scans_among(members_of(path))
        if kind != "dicom":
            return [_reader(kind)(path)]
        from medmeld.io.dicom.header import is_directory

        return _scans_among(files_below(path.parent) if is_directory(path) else [path])


def find_scan(path: str | Path, series: str | int | None = None) -> FoundScan:
    """The scan that `load` would read."""
    scans = find_scans(path)
    with reading(Path(path)):
        return choose_scan(scans, series)


def kind_of(file: File) -> str:
    """The format of a file, or empty if it is none that holds images."""
    with open_binary(file) as stream:
        start = stream.read(348)
    by_name = (kind for ending, kind in _ENDINGS.items() if file.name.lower().endswith(ending))
    return next((kind for kind, signature in _SIGNATURES if signature.match(start)), "") or next(by_name, "")


def _reader(kind: str) -> Callable[[File], FoundScan]:
    module = _PICTURE_MODULES.get(kind, f"volumes.{kind}")
    return getattr(import_module(f"medmeld.io.{module}"), f"{kind}_scan")


def _scans_among(files: list[File], in_every_zip: bool = False) -> list[FoundScan]:
    kinds, unread = _by_kind(files), []
    # Office documents are zip archives too.
    archives = [file for file in kinds.get("zip", ()) if isinstance(file, Path) and file.suffix.lower() == ".zip"]
    for archive in archives if in_every_zip or kinds.keys() <= {"", "zip", *_PICTURE_MODULES} else ():
        try:
            with reading(archive):
                for kind, members in _by_kind(members_of(archive)).items():
                    kinds[kind] = [*kinds.get(kind, ()), *members]
        except UnreadableError as error:
            unread.append(FoundScan(files=(archive,), label=archive.name, rank=Rank.ACCESSORY, problem=error.brief))
    scans = []
    if "dicom" in kinds:
        from medmeld.io.dicom.series import dicom_scans

        scans += dicom_scans(kinds["dicom"])
    scans += _file_scans(kinds, ("nifti", "nrrd", "metaimage", "mgh"), Rank.VOLUME_FILE)
    # A disc's pictures are its viewer's icons and thumbnails, so they count only where there is nothing else.
    scans = scans or _file_scans(kinds, tuple(_PICTURE_MODULES), Rank.ACCESSORY)
    if not (scans or unread):
        is_nested = any(not isinstance(file, Path) for file in kinds.get("zip", ()))
        raise MedmeldError(f"It holds no image. {'Unpack the archive that holds another.' if is_nested else _READABLE}")
    return labelled_apart([*scans, *unread])


def _by_kind(files: list[File]) -> dict[str, list[File]]:
    kinds: dict[str, list[File]] = {}
    # macOS leaves a "._" twin beside each file that it copies to a stick or into an archive.
    for file in (file for file in files if not file.name.startswith("._")):
        with reading(file):
            kinds.setdefault(kind_of(file), []).append(file)
    return kinds


def _file_scans(files: dict[str, list[File]], kinds: tuple[str, ...], rank: Rank) -> list[FoundScan]:
    scans = []
    for kind in kinds:
        for file in files.get(kind, ()):
            try:
                with reading(file):
                    scans.append(_reader(kind)(file))
            except UnreadableError as error:
                scans.append(FoundScan(files=on_disk([file]), label=file.name, rank=rank, problem=error.brief))
    return scans
