"""medmeld resample"""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from medmeld.cli.console import message, result


def resample(
    scan: Path,
    /,
    *,
    like: Path,
    output: Annotated[Path, Parameter(alias="-o")],
    transform: Path | None = None,
    inverse: Annotated[bool, Parameter(alias="--invert")] = False,
    interpolation: Literal["auto", "linear", "nearest"] = "auto",
    series: str | None = None,
    like_series: str | None = None,
    frame: str | None = None,
    allow_different_patients: bool = False,
    overwrite: bool = False,
) -> None:
    """Bring a scan, a label map or regions onto another scan's grid.

    Args:
        scan: What to resample. An RTSTRUCT, a SEG and a label volume with names keep their names.
        like: The scan whose grid is wanted.
        output: .nii.gz, .nii, .nrrd or .mha; a name with no suffix is a DICOM folder. For regions, also .seg.nrrd.
        transform: A transform from points of LIKE to SCAN, such as fuse writes. Without one, headers are trusted.
        inverse: The transform leads from SCAN to LIKE instead.
        interpolation: auto takes the nearest voxel of a label map, and interpolates all else linearly.
        series: Which series of SCAN: its number, description or UID.
        like_series: Which series of LIKE.
        frame: Which time points of a dynamic SCAN: an index from 0, a range such as 4-7, or mean.
        allow_different_patients: Go on although the patient IDs differ.
        overwrite: Replace the output if it exists.
    """
    from medmeld.study.regridding import Regridding

    paths, is_labels = Regridding(
        scan=scan,
        like=like,
        output=output,
        transform=transform,
        inverse=inverse,
        interpolation=interpolation,
        series=series,
        like_series=like_series,
        frame=frame,
        allow_different_patients=allow_different_patients,
        overwrite=overwrite,
    ).run()
    if is_labels:
        message("Resampled as a label map: each voxel takes the nearest label.")
    result("\n".join(map(str, paths)))
