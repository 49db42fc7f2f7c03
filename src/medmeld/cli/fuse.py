"""medmeld fuse"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medmeld.cli.console import announce_layers, announce_rows, message, result
from medmeld.cli.options import Options
from medmeld.core.errors import MedmeldError
from medmeld.study.options import RunOptions


def fuse(
    anatomical: Path,
    other: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    report: Path | None = None,
    preview: Path | None = None,
    overwrite: bool = False,
    options: Options = RunOptions(),
) -> None:
    """Register and fuse two scans.

    Args:
        anatomical: The MRI or CT that gives the grid: a DICOM folder or zip, a volume or a picture.
        other: The PET, SPECT, CT or second MRI.
        output: The fused image: .nii.gz, .nii, .nrrd, .mha, .png or .tif. A name with no suffix is a DICOM folder,
            and the registered scan, the regions and the alignment go in a second one beside it.
        report: The viewer, as one HTML file that works offline.
        preview: A PNG of the scans and their fusion in three planes.
        overwrite: Replace outputs that exist.
    """
    from medmeld.study.run import run
    from medmeld.study.saving import Outputs

    if not (output or report or preview):
        raise MedmeldError("Nothing is asked for. Give -o for the fused image, --report for the viewer, or --preview.")
    contents, paths = run(anatomical, other, Outputs(output, report, preview, overwrite), options)
    announce_layers(contents.layers)
    for note in contents.fusion.image.notes if contents.fusion else ():
        message(f"Note on the result: {note}")
    announce_rows(contents.findings)
    for outline in contents.audit.outlines if contents.audit else ():
        message(outline)
    for path in paths:
        result(path)
