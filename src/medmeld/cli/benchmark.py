"""medmeld benchmark"""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from medmeld.cli.audit import announce_export
from medmeld.cli.console import message, result, result_table
from medmeld.cli.options import WindowText
from medmeld.core.choices import RegistrationMode, Weighting
from medmeld.study.options import InputOptions


def benchmark(
    folder: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("benchmark"),
    methods: Annotated[tuple[str, ...], Parameter(alias="--method", consume_multiple=True)] = (),
    export: Path | None = None,
    regions: str | None = None,
    metrics: str | None = None,
    paper: Literal["ganasala", "kang"] | None = None,
    task: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    against: str | None = None,
    limit: int | None = None,
    jobs: int | None = None,
    no_audit: bool = False,
    seed: int = 0,
    register: RegistrationMode = "auto",
    anatomical_window: WindowText = None,
    other_window: WindowText = None,
    colour_map: str | None = None,
    grey: bool = False,
    weighting: Weighting | None = None,
    no_colour_guard: bool = False,
    overwrite: bool = False,
) -> None:
    """Compare methods over a folder of pairs. The overlay, the blend and the anatomy alone are always among them.

    Args:
        folder: Holds, at any depth, mri/NAME.png beside pet/NAME.png, or CASE/mri.nii.gz beside CASE/pet.nii.gz.
            Other kinds of scan and other formats work too. Masks and contours beside them are audited.
        output: The folder for the tables and pictures.
        methods: Names from medmeld methods, or all; file.py:name or module:name; an ONNX file; or a folder of
            results. Write NAME=METHOD to show one under another name.
        export: For a method that runs elsewhere, write the pairs that it must fuse into this new folder.
        regions: What each case's RTSTRUCT, SEG or label volume is called, such as '*gtv.dcm', if it is not found.
        metrics: Keys joined by commas, or all.
        paper: Rebuild that paper's tables, with its methods and metrics and without the colour guard.
        task: Only these kinds of pair, such as pet-mri.
        against: The method that the others are tested against. The default is the first.
        limit: Use at most this many pairs of each task, evenly spread.
        jobs: How many cores to use. The default is all.
        no_audit: Leave out the lesion audit, which fuses each pair four more times.
        seed: The same seed plants the same lesions.
        register: auto takes volumes on one grid as aligned, and is otherwise as for fuse. none trusts the headers.
        anatomical_window: As for fuse.
        other_window: As for fuse.
        colour_map: As for fuse.
        grey: As for fuse.
        weighting: As for fuse.
        no_colour_guard: As for fuse.
        overwrite: Replace the files of an earlier benchmark.
    """
    from medmeld.core.choices import MethodOptions
    from medmeld.quality.benchmark.run import Request, export_benchmark, run_benchmark

    request = Request(
        methods=methods,
        metrics=metrics,
        paper=paper,
        tasks=task,
        regions=regions,
        against=against,
        limit=limit,
        jobs=jobs,
        audit=not no_audit,
        seed=seed,
        register=register,
        options=MethodOptions(weighting=weighting, colour_guard=not no_colour_guard),
        display=InputOptions(
            anatomical_window=anatomical_window, other_window=other_window, colour_map=colour_map, grey=grey
        ).display,
    )
    if export:
        export_benchmark(folder, export, request)
        announce_export(export, "--methods")
        return
    for table in run_benchmark(folder, output, request, overwrite=overwrite):
        result(table.title)
        result_table(table.columns, table.rows, table.bold)
        result(table.note + "\n")
    message(f"Wrote the tables and pictures to {output}.")
