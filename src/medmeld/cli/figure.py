"""medmeld figure"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from medmeld.cli.console import announce_layers, result
from medmeld.cli.options import Fusing
from medmeld.core.errors import MedmeldError
from medmeld.study.options import FusionOptions

_SEVERAL = Parameter(consume_multiple=True, show_default=False)
_LAYERS = Parameter(group=Group("More layers", sort_key=-1))
Words = Annotated[tuple[str, ...], _SEVERAL]
Planes = Annotated[tuple[Literal["axial", "coronal", "sagittal"], ...], _SEVERAL]


def figure(
    anatomical: Path,
    other: Path | None = None,
    fused: Path | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    columns: Words = (),
    titles: Words = (),
    planes: Planes = (),
    at: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)] = (),
    field: float | None = None,
    outlines: Words = (),
    width: float = 174,
    dpi: int | None = None,
    overwrite: bool = False,
    above: Annotated[str | None, _LAYERS] = None,
    below: Annotated[str | None, _LAYERS] = None,
    isolines: Annotated[str | None, _LAYERS] = None,
    thresholded: Annotated[str | None, _LAYERS] = None,
    levels: Annotated[tuple[float, ...], _SEVERAL, _LAYERS] = (),
    options: Fusing = FusionOptions(),
) -> None:
    """Draw two scans and their fusion for a paper.

    Args:
        anatomical: The first scan, as for fuse; or a result of fuse by itself.
        other: The second scan, as for fuse.
        fused: A result to show as it is. Its run record gives the alignment, the windows and the regions.
        output: .pdf, .svg, .png or .tif.
        columns: Any of anatomical, other, fused, mip (of OTHER) and what --method takes. The default is the first
            three.
        titles: One for each column, in place of its own.
        planes: The default is all three.
        at: Where the planes meet: a region's name, or RAS millimetres such as 12,-3,40 (in a picture, a column and a
            row). May be given several times. The default is the tumour, found as in the report.
        field: Show a square of so many millimetres around that place (in a picture, pixels), and not the whole body.
        outlines: The names of the regions to outline, or none. The default is all.
        width: As printed, in millimetres. One column of a journal is about 85.
        dpi: The default is 600, or 300 for the pictures in a PDF or SVG.
        overwrite: Replace the output if it exists.
        above: Which of a result's layers to show above, by its name in the run record.
        below: Which to show below.
        isolines: A third scan, such as a dose, to draw as lines: its path, or a layer's name such as via.
        thresholded: A third scan, such as a CT of electrodes, to fill where it reaches a level.
        levels: That scan's levels, in its own units. The default is round values; in a CT, metal or else bone.
    """
    from medmeld.fusion.catalogue import find_method
    from medmeld.report.figure.columns import find_columns
    from medmeld.report.figure.sheet import check_figure
    from medmeld.study.run import study_and_result
    from medmeld.system.outputs import check_output

    paths = [*filter(None, (anatomical, other, fused))]
    check_figure(output, dpi)
    check_output(output, overwrite=overwrite, inputs=paths)
    method, contents = find_method(options.method, options.weights), find_columns(columns)
    study, path = study_and_result(paths, options, is_scored=False)
    below, above = study.names(above, below)
    third = isolines or thresholded
    if third and third not in study.scans:
        held = study.scans
        study.add(Path(third), register=options.register, frame="mean")
        third = next(name for name in study.scans if name not in held)
    check_output(output, overwrite=overwrite, inputs=study.files)
    if path and options.method and not (study.fusion and study.fusion.method == method.name):
        raise MedmeldError(f"{path} is shown as it is. To show {method.name} beside it, name that in --columns.")
    sheet = study.figure(
        above,
        None if path else method,
        below=below,
        fused=None if study.fusion else path,
        isolines=isolines and third,
        thresholded=thresholded and third,
        levels=levels,
        columns=contents,
        titles=titles,
        planes=planes,
        at=at,
        field=field,
        outlines=outlines,
        width=width,
        **asdict(options.for_method),
    )
    sheet.save(output, dpi=dpi, overwrite=overwrite)
    announce_layers(study.layers, with_verdicts=not path)
    result(output)
