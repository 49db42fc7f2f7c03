"""medmeld resample"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from medmeld.cli.console import message, result
from medmeld.core.errors import MedmeldError


def resample(
    scan: Path,
    /,
    *,
    onto: Annotated[Path, Parameter(alias="--like")],
    output: Annotated[Path, Parameter(alias="-o")],
    transform: Path | None = None,
    inverse: Annotated[bool, Parameter(alias="--invert")] = False,
    labels: Annotated[bool | None, Parameter(negative="--no-labels")] = None,
    interpolation: Annotated[Literal["auto", "linear", "nearest"], Parameter(show=False)] = "auto",
    series: str | None = None,
    onto_series: Annotated[str | None, Parameter(alias="--like-series")] = None,
    frame: str | None = None,
    allow_different_patients: bool = False,
    overwrite: bool = False,
) -> None:
    """Bring a scan, a label map or regions onto another scan's grid.

    Args:
        scan: What to resample. An RTSTRUCT, a SEG and a label volume with names keep their names.
        onto: The scan whose grid is wanted.
        output: .nii.gz, .nii, .nrrd or .mha; a name with no suffix is a DICOM folder. For regions, also .seg.nrrd.
        transform: A transform from points of ONTO to SCAN, such as fuse writes. Without one, headers are trusted.
        inverse: The transform leads from SCAN to ONTO instead.
        labels: Take the nearest voxel, as for a label map, or else interpolate. By default a label map is recognised.
        interpolation: The earlier name of --labels, which is nearest, and of --no-labels, which is linear.
        series: Which series of SCAN: its number, description or UID.
        onto_series: Which series of ONTO.
        frame: Which time points of a dynamic SCAN: an index from 0, a range such as 4-7, or mean.
        allow_different_patients: Go on although the patient IDs differ.
        overwrite: Replace the output if it exists.
    """
    import medmeld
    from medmeld.core.image import require_same_patient
    from medmeld.io.discovery import find_scans
    from medmeld.io.files import reading
    from medmeld.io.frames import choose_frames
    from medmeld.io.save import check_format
    from medmeld.io.scan import choose_scan
    from medmeld.layers.loading import one_image
    from medmeld.regions.reading import files_of, is_named, read_regions, without_twins
    from medmeld.regions.region import require_patient
    from medmeld.regions.saving import region_files
    from medmeld.space.labels import is_label_map
    from medmeld.system.outputs import check_output

    check_output(output, overwrite=overwrite, inputs=filter(None, (scan, onto, transform)))
    scans, reference, paths = find_scans(scan), medmeld.load(onto, series=onto_series, frame=0), [output]
    with reading(scan):
        found = choose_scan(without_twins(scans), series)
    if is_named(found):
        regions, paths = read_regions(found), list(region_files(output))
        if not allow_different_patients:
            require_patient(regions, reference)
        regions = replace(regions.without_identifiers(), header={"FrameOfReferenceUID": regions.frame_of_reference})
        for path in paths:
            check_output(path, overwrite=overwrite, inputs=files_of(found))
        moved = regions.moved(transform, reference, inverse=inverse) if transform else regions
        medmeld.save_regions(moved, output, reference, overwrite=overwrite)
    else:
        moving = one_image(choose_frames(found, scan, frame))
        labels = labels if interpolation == "auto" else interpolation == "nearest"
        check_format(output, is_volume=reference.is_volume)
        if not allow_different_patients:
            require_same_patient(moving, reference)
        image = medmeld.resample(moving, reference, transform, inverse=inverse, labels=labels)
        if image.coverage is not None and not image.coverage.any():
            remedy = "Check its direction, which --inverse reverses." if transform else "Give a --transform."
            raise MedmeldError(f"No part of {scan} lands on {onto}. {remedy}")
        medmeld.save(image, output, overwrite=overwrite)
        if labels or (labels is None and is_label_map(moving)):
            message("Resampled as a label map: each voxel takes the nearest label.")
    result("\n".join(map(str, paths)))
