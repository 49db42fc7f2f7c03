"""NIfTI-1 and NIfTI-2, in one file or as a .hdr and .img pair."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from isal import igzip
from nibabel import Nifti1Header, Nifti2Header
from nibabel.spatialimages import HeaderDataError

from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.io.files import GZIP_SIGNATURE, File, open_binary, sibling
from medmeld.io.scan import FoundScan
from medmeld.io.volumes.regrid import is_orthogonal
from medmeld.io.volumes.sidecar import stem_of
from medmeld.io.volumes.template import Space, space_of
from medmeld.io.volumes.voxels import Layout, volume_scan
from medmeld.io.volumes.writing import Voxels, write_voxels
from medmeld.space.transforms import as_transform

# The low bits of xyzt_units may say metres or micrometres.
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_SCANNER = 1
_SPACES = {_SCANNER: "scanner", 2: "aligned", 3: "talairach", 4: "mni", 5: "template"}
_LABEL_INTENTS = 1002, 1003  # These are LABEL and NEURONAME.
_MOST_EXTENSION_BYTES = 2**16
_SAME_FORM_MM = 0.5  # Near a half turn, a qform's float32 quaternion misplaces the far corner by this much.
_CONFLICT = "Its qform and sform disagree. The sform is used; some viewers use the other."


def nifti_scan(file: File) -> FoundScan:
    header = read_header(file)
    is_pair = header["magic"] == header.pair_magic
    source = _image_of_pair(file) if is_pair else file
    start = max(header.get_data_offset(), 0 if is_pair else header.single_vox_offset)
    # A bare .img may start with any bytes, gzip's among them.
    open_voxels = partial(unpacked, source, start, may_be_packed=not is_pair or source.suffix.lower() == ".gz")
    return volume_scan(file, replace(nifti_layout(header, open_voxels), data_file=source))


def nifti_layout(header: Any, open_voxels: Callable[[], AbstractContextManager[BinaryIO]]) -> Layout:
    sizes = (*header.get_data_shape(), 1, 1, 1, 1)
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf" and not dtype.names:
        raise MedmeldError(f"Its voxels are {dtype.name}, not real numbers. Save their magnitude.")
    # ITK writes colour as a vector along the fifth axis.
    is_vector_colour = sizes[3:5] == (1, 3) and dtype == np.uint8
    slope, intercept = (None, None) if dtype.names else header.get_slope_inter()
    affine, qform = _affines(header)
    code = int(max(header["sform_code"], 0) or header["qform_code"])
    # ITK takes an sform that disagrees only if it is the scanner's, and has no shear.
    is_qform_in_itk = qform is not None and (code != _SCANNER or not is_orthogonal(affine))
    return Layout(
        open_voxels=open_voxels,
        shape=sizes[:3],
        dtype=np.dtype(np.uint8) if dtype.names else dtype,
        affine=affine,
        components=len(dtype.names or "1"),
        volumes=math.prod(sizes[3:]),
        colour=bool(dtype.names) or is_vector_colour,
        slope=slope or 1.0,
        intercept=intercept or 0.0,
        comment=header["descrip"].item().decode("latin-1"),
        is_labels=int(header["intent_code"]) in _LABEL_INTENTS,
        notes=() if qform is None else (_CONFLICT,),
        space=Space(_SPACES.get(code, _SPACES[_SCANNER]), qform @ np.linalg.pinv(affine) if is_qform_in_itk else None),
    )


def _image_of_pair(header: File) -> File:
    files = [sibling(header, stem_of(header.name) + ending) for ending in (".img", ".img.gz", ".IMG")]
    return next((file for file in files if file.exists()), files[0])


@contextmanager
def unpacked(file: File, start: int = 0, *, may_be_packed: bool = True) -> Iterator[BinaryIO]:
    """Browsers unpack a .nii.gz without renaming it, so its first bytes decide."""
    with open_binary(file) as stream:
        is_packed = may_be_packed and stream.read(2) == GZIP_SIGNATURE
        stream.seek(0)
        plain = cast(BinaryIO, igzip.IGzipFile(fileobj=stream)) if is_packed else stream
        plain.seek(start)
        yield plain


def read_header(file: File) -> Any:
    with unpacked(file) as stream:
        start = stream.read(Nifti2Header.sizeof_hdr)
    for kind in (Nifti1Header, Nifti2Header):
        if len(start) >= kind.sizeof_hdr:
            header = kind(start[: kind.sizeof_hdr], check=False)
            if header["sizeof_hdr"] == kind.sizeof_hdr and header["magic"] in (kind.single_magic, kind.pair_magic):
                return header
    raise ValueError("it has no NIfTI header")


def read_extensions(file: File, header: Any) -> str:
    """All that stands before the voxels, as text."""
    with unpacked(file) as stream:
        return stream.read(min(header.get_data_offset(), _MOST_EXTENSION_BYTES)).decode("latin-1").replace("\0", " ")


def _affines(header: Any) -> tuple[np.ndarray, Any]:
    """The affine in millimetres, and the qform if that is a sound one that disagrees with it, or else `None`."""
    has_sform, has_qform = header["sform_code"] > 0, header["qform_code"] > 0
    if not (has_sform or has_qform):
        raise MedmeldError(
            "It has neither a qform nor an sform, so its left cannot be told from its right. "
            "Convert it again from the original scan, or save it with an affine."
        )
    # The standard reads a handedness of 0 as 1, and a flat image may have no third spacing.
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    if header["dim"][0] < 3 and not header["pixdim"][3]:
        header["pixdim"][3] = 1
    scale = np.diag([*[_MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)] * 3, 1])
    affine = scale @ (header.get_sform() if has_sform else header.get_qform())
    try:
        qform = as_transform(scale @ header.get_qform()).matrix_part if has_qform else affine
    except (ValueError, HeaderDataError, MedmeldError):
        qform = affine
    return affine, qform if (np.abs(qform - affine) @ [*header["dim"][1:4], 1]).max() > _SAME_FORM_MM else None


def write_nifti(image: Image, path: Path, *, rounded: bool = False) -> None:
    voxels = Voxels.of(image, rounded=rounded)
    header = (Nifti1Header if max(image.shape) < 2**15 else Nifti2Header)(endianness="<")
    header.set_data_shape(image.shape)
    header.set_data_dtype("RGB" if image.is_colour else voxels.dtype)
    header.set_xyzt_units("mm")
    affine, (name, to_itk) = image.voxel_to_world, space_of(image)
    # With both forms of the scan whose grid it has, a result lies on that scan in every viewer.
    qform, qform_name = (affine, name) if to_itk is None else (to_itk @ affine, _SPACES[_SCANNER])
    header.set_sform(affine, name)
    # A qform cannot hold shear, and must not claim to.
    header.set_qform(qform, qform_name if is_orthogonal(qform) else "unknown")
    header.set_data_offset(header.single_vox_offset)
    header["descrip"] = voxels.stamp
    start = header.binaryblock.ljust(header.single_vox_offset, b"\0")
    if path.suffix.lower() == ".gz":
        write_voxels(path, voxels, packed=start)
    else:
        write_voxels(path, voxels, plain=start)
