"""Images that nibabel or SimpleITK holds in memory. They are read as their files would be."""

import io
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from medmeld.core.errors import MedmeldError
from medmeld.core.geometry import LPS_RAS
from medmeld.core.image import Image
from medmeld.io.meaning import Meaning, read_stamp
from medmeld.io.scan import FoundScan, Rank
from medmeld.io.volumes.nifti import nifti_layout
from medmeld.io.volumes.voxels import Layout, volume_scan


def nibabel_scan(image: Any) -> FoundScan:
    """The name and the sidecar of the file that it was loaded from still say what it is."""
    is_analyze = isinstance(image, nibabel.AnalyzeImage) and not isinstance(image, nibabel.Nifti1Pair)
    if getattr(image, "affine", None) is None or is_analyze:
        raise MedmeldError("It states no orientation, so its left cannot be told from its right. Give it an affine.")
    data = np.asanyarray(image.dataobj)
    # A new image brings the header up to date with the affine, and leaves the user's as it was.
    own = image.header if isinstance(image, nibabel.Nifti1Pair) else None
    kind = nibabel.Nifti2Image if isinstance(own, nibabel.Nifti2Header) else nibabel.Nifti1Image
    header = kind(data, image.affine, own, dtype=data.dtype).header
    layout = nifti_layout(header, lambda: io.BytesIO(data.astype(header.get_data_dtype(), copy=False).tobytes("F")))
    file = Path(image.get_filename() or "")
    return volume_scan(file if file.is_file() else None, layout)


def sitk_scan(image: Any) -> FoundScan:
    import SimpleITK

    data, axes = SimpleITK.GetArrayFromImage(image), image.GetDimension()
    components, sizes = image.GetNumberOfComponentsPerPixel(), (*image.GetSize(), 1, 1)
    if data.dtype.kind not in "iuf" or axes > 4:
        raise MedmeldError("It is not an image of real numbers in space and time. Give one volume's magnitude.")
    spatial, in_lps = min(axes, 3), np.eye(4)
    steps = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing()
    in_lps[:spatial, :spatial], in_lps[:spatial, 3] = steps[:spatial, :spatial], image.GetOrigin()[:spatial]
    comment = image.GetMetaData("ITK_FileNotes") if image.HasMetaDataKey("ITK_FileNotes") else ""
    if axes == 2 and np.array_equal(in_lps, np.eye(4)):
        meaning = read_stamp(comment) or Meaning()
        picture = Image(data, None, meaning.modality, meaning.units, inverted=meaning.inverted)
        return FoundScan(
            files=(), label="", rank=Rank.SINGLE_IMAGE, shape=picture.shape, read=lambda _: iter([picture])
        )
    layout = Layout(
        open_voxels=lambda: io.BytesIO(data.data),
        shape=sizes[:3],
        dtype=data.dtype,
        affine=LPS_RAS @ in_lps,
        components=components,
        volumes=sizes[3],
        colour=components == 3 and data.dtype == np.uint8,
        comment=comment,
    )
    return volume_scan(None, layout)
