"""medmeld compare"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medmeld.cli.console import announce_layers, message, result, result_json, result_rows
from medmeld.cli.options import Visits
from medmeld.study.options import VisitOptions


def compare(
    before: Path,
    after: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    json: bool = False,
    report: Path | None = None,
    difference: Path | None = None,
    overwrite: bool = False,
    options: Visits = VisitOptions(),
) -> None:
    """Find what changed between two PETs or SPECTs of one tracer: a body's lesions, or a brain's clusters by SISCOM.

    Args:
        before: The earlier scan, or the one between seizures.
        after: The later scan, or the one during a seizure.
        output: Also write the table to this CSV file.
        json: Print a JSON list of rows instead of a table.
        report: Also write the viewer, with the visits side by side, as one HTML file.
        difference: Also write AFTER less BEFORE as a volume, on the grid of --on or BEFORE. A brain's is its z-map.
        overwrite: Replace outputs that exist.
    """
    from medmeld.comparing.wording import changes, summary
    from medmeld.study.compare import ComparisonOutputs, run_comparison

    outputs = ComparisonOutputs(output, report, difference)
    study, rows = run_comparison(before, after, options, outputs, overwrite=overwrite)
    announce_layers(study.layers)
    if json:
        result_json(rows)
    elif rows:
        result_rows(rows, *changes(rows))
    (message if json else result)(summary(rows))
