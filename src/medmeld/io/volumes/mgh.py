"""FreeSurfer's MGH, plain as .mgh or compressed as .mgz."""

from functools import partial

from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader

from medmeld.core.errors import MedmeldError
from medmeld.io.files import File
from medmeld.io.scan import FoundScan
from medmeld.io.volumes.nifti import unpacked
from medmeld.io.volumes.voxels import Layout, volume_scan

_HAS_ORIENTATION = slice(28, 30)  # These bytes are goodRASFlag. If it is 0, nibabel makes up an orientation.


def mgh_scan(file: File) -> FoundScan:
    with unpacked(file) as stream:
        start = stream.read(DATA_OFFSET)
    # FreeSurfer now keeps a file's intent in the upper bytes of the version, which nibabel's check refuses.
    if len(start) < DATA_OFFSET or start[3] != 1:
        raise ValueError("it has no MGH header")
    header = MGHHeader(start, check=False)
    *shape, volumes = header["dims"].tolist()
    if shape[1:] == [1, 1]:
        raise MedmeldError("It holds values on a surface, not a volume. Give a volume, as in FreeSurfer's mri folder.")
    if int.from_bytes(start[_HAS_ORIENTATION], signed=True) <= 0:
        raise MedmeldError(
            "It states no orientation, so its left cannot be told from its right. "
            "Convert it again from the original scan."
        )
    layout = Layout(
        open_voxels=partial(unpacked, file, DATA_OFFSET),
        shape=tuple(shape),
        dtype=header.get_data_dtype(),
        affine=header.get_affine().astype(float),
        volumes=volumes,
    )
    return volume_scan(file, layout)
