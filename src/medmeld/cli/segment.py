"""medmeld segment"""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from medmeld.cli.console import result
from medmeld.core.choices import Weighting
from medmeld.core.errors import MedmeldError


def segment(
    mri: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    weighting: Weighting | None = None,
    mask: Path | None = None,
    series: str | None = None,
    frame: int | Literal["mean"] | None = None,
    labels_only: bool = False,
    overwrite: bool = False,
) -> None:
    """Label a brain MRI: 0 background, 1 CSF, 2 grey matter, 3 white matter.

    Args:
        mri: A head or a stripped brain: a DICOM folder, a volume or a picture.
        output: The labels. A volume's table of names, and each tissue's probability, are written beside them.
        weighting: The MRI's contrast. By default it is recognised.
        mask: A brain mask on the same grid. By default one is found.
        series: Which series of MRI: its number, description or UID.
        frame: Which time point of a dynamic MRI: an index from 0, or mean.
        labels_only: Leave out the probabilities.
        overwrite: Replace outputs that exist.
    """
    from medmeld.io.save import check_format, save
    from medmeld.layers.loading import load
    from medmeld.system.outputs import beside, check_output, staged_together
    from medmeld.system.spreadsheet import write_csv
    from medmeld.tissue import segment as tissue

    inputs = [mri, mask] if mask else [mri]
    check_output(output, overwrite=overwrite, inputs=inputs)
    image = load(mri, series=series, frame=frame)
    check_format(output, is_volume=image.is_volume)
    names = () if labels_only else ("csf", "grey-matter", "white-matter")
    paths = [output, *(beside(output, f".{name}.{'nii.gz' if image.is_volume else 'tif'}") for name in names)]
    tables = [beside(output, ".tsv")] * image.is_volume
    for path in (*paths[1:], *tables):
        check_output(path, overwrite=overwrite, inputs=inputs)
    brain = load(mask) if mask else None
    try:
        if labels_only:
            images = [tissue.segment(image, weighting=weighting, mask=brain)]
        else:
            images = list(tissue.segment_tissues(image, weighting=weighting, mask=brain))
    except MedmeldError as error:
        raise MedmeldError(f"Cannot label {mri}. {error}") from error
    with staged_together([*paths, *tables], overwrite=overwrite) as drafts:
        for path, found in zip(paths, images, strict=True):
            save(found, drafts[path])
        for path in tables:
            write_csv(drafts[path], ("index", "name"), enumerate(("CSF", "grey matter", "white matter"), 1), "\t")
    for path in (*paths, *tables):
        result(path)
