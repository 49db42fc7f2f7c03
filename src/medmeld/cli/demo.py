"""medmeld demo"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medmeld.cli.console import message, result


def demo(
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("medmeld-demo"),
    overwrite: bool = False,
) -> None:
    """Generate one head's MRI, PET/CT and tumour outline, and take them to a measurement, a report and a figure.

    Args:
        output: The folder to write to.
        overwrite: Replace the files of an earlier demo. Nothing else in the folder is touched.
    """
    from medmeld.measuring.wording import brief
    from medmeld.study.demo import DemoFiles, run_demo

    files = DemoFiles.under(output)
    message("Generating an MRI, a PET/CT from another day, and a tumour's outline on the MRI...")
    done = run_demo(files, overwrite=overwrite)
    registered, *_, table = files.beside_fused
    result(
        f"The PET lay {done.error_before_mm:.1f} mm out of line. "
        f"Through its CT, it came to {done.error_after_mm:.2f} mm from the truth.\n"
        f"The tumour, measured on the PET's own voxels: {brief(done.tumour)}.\n\n"
        f"Open {files.report} in a browser.\n"
        f"  {files.preview}: the result at a glance\n"
        f"  {files.figure}: a figure for a paper\n"
        f"  {table}: all of the tumour's numbers\n"
        f"  {files.fused}: the fused volume, for 3D Slicer or another viewer\n"
        f"  {registered}: the aligned PET, in SUV\n\n"
        "For your own scans:\n"
        "  medmeld view FOLDER\n"
        "  medmeld fuse MRI PET --via CT --regions CONTOURS -o fused.nii.gz --report report.html\n"
        "  medmeld figure fused.nii.gz -o figure.pdf"
    )
