"""medmeld measure"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medmeld.cli.console import message, result_json, result_rows
from medmeld.cli.options import FLAGS
from medmeld.core.choices import RegistrationMode
from medmeld.core.dosing import Dosing
from medmeld.core.errors import MedmeldError
from medmeld.study.options import ALIGNING, READING, REGIONS, SUV, excluded_file


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """The keyword arguments of `medmeld.measure`.

    Args:
        like: The scan that the regions were drawn on, or the points picked on. It is aligned as fuse would.
        threshold: For the metabolic volume and for growing: a value such as 2.5, or a share of the maximum.
            The default is 41%.
        reference: The region whose mean divides the others' values (SUVR). In a brain it may be cerebellum,
            cerebellar-cortex, pons or a lobe.
        fwhm_mm: The scan's resolution in millimetres, to correct partial volumes with.
        at: A point to grow a region from, in RAS millimetres: 12,-3,40 or R12,P3,S40. May be given several times.
        sphere: The centre of a reference sphere, such as PERCIST takes in the liver. Its row is called Sphere.
        sphere_mm: The sphere's diameter.
        total: Add a row for all the grown spots together. With a --threshold that is a value, it is the tumour burden.
        exclude: Leave this out of the total, which it implies: a spot's name, a point on a spot, a file of regions,
            or one region of a file, as organs.dcm:bladder. May be given several times.
        parcellate: Measure the regions of a brain, which are found in the T1 that --like names.
        template: Parcellate with this average T1, in place of ICBM 152 2009c.
        atlas: Parcellate with these labels, which lie on the template.
        via: The CT that was taken with the PET or SPECT, to register in its place.
        register: How to align the scan with --like, as in fuse.
        transform: Your own alignment with --like: from the anatomical scan to the functional one, as fuse writes it.
            If they are of one kind, from --like to SCAN.
        initial: Where that alignment starts, as in fuse.
        within: The part of the anatomical scan to fit, as in fuse; or the name of one of the regions.
        regions_on: For a result, the layer that new regions were drawn on, where nothing else shows it.
        series: Which series of SCAN: its number, description or UID.
        like_series: Which series of --like.
        frame: Measure one time point from 0, the mean of a range such as 4-7, or mean.
        modality: What SCAN is, where its file does not say: CT, MR, PET or SPECT.
        fill_gaps: Interpolate slices that are missing from a DICOM series.
        allow_different_patients: Go on although the patient IDs differ.
        lean_mass: Give a PET's SUV by lean body mass, as SUL.
    """

    like: Annotated[Path | None, REGIONS] = None
    threshold: Annotated[str | None, REGIONS] = None
    reference: Annotated[str | None, REGIONS] = None
    fwhm_mm: Annotated[float | None, REGIONS, Parameter(name="--fwhm")] = None
    at: Annotated[tuple[str, ...], REGIONS] = ()
    sphere: Annotated[str | None, REGIONS] = None
    sphere_mm: Annotated[float, REGIONS] = 30
    total: Annotated[bool, REGIONS] = False
    exclude: Annotated[tuple[str, ...], REGIONS] = ()
    parcellate: Annotated[bool, REGIONS] = False
    template: Annotated[Path | None, REGIONS] = None
    atlas: Annotated[Path | None, REGIONS] = None
    via: Annotated[Path | None, ALIGNING] = None
    register: Annotated[RegistrationMode, ALIGNING] = "auto"
    transform: Annotated[Path | None, ALIGNING] = None
    initial: Annotated[str | None, ALIGNING, Parameter(name="--start")] = None
    within: Annotated[str | None, ALIGNING] = None
    regions_on: Annotated[str | None, ALIGNING] = None
    series: Annotated[str | None, READING] = None
    like_series: Annotated[str | None, READING] = None
    frame: Annotated[str | None, READING] = None
    modality: Annotated[str | None, READING] = None
    fill_gaps: Annotated[bool, READING] = False
    allow_different_patients: Annotated[bool, READING] = False
    lean_mass: Annotated[bool, SUV] = False
    dosing: Dosing = Dosing()


def measure(
    scan: Path,
    regions: Path | None = None,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    json: bool = False,
    save_regions: Path | None = None,
    save_corrected: Path | None = None,
    overwrite: bool = False,
    options: Annotated[MeasureOptions, FLAGS] = MeasureOptions(),
) -> None:
    """Measure a scan's volume and uptake in regions, on its own voxels.

    Args:
        scan: The PET, SPECT, CT or MRI to measure. A dynamic scan gives a row for each region and time point.
            A result of fuse stands for its second scan, with the run's own alignment and regions.
        regions: An RTSTRUCT, a SEG or a label volume. Without it, regions are grown from --at, from a --threshold
            that is a value, or else from the five hottest spots.
        output: Also write the table to this CSV file.
        json: Print a JSON list of rows instead of a table.
        save_regions: Also write the regions on the scan's grid: .seg.nrrd, .nii.gz, or no suffix for DICOM.
        save_corrected: With --fwhm, also write the corrected scan, on the grid of --like.
        overwrite: Replace outputs that exist.
    """
    from medmeld.io.save import check_format, save
    from medmeld.measuring.wording import numbers
    from medmeld.regions import saving
    from medmeld.regions.placement import is_placed_on_trust
    from medmeld.regions.reading import files_of, find_regions
    from medmeld.study.measure import measure as measure_scan
    from medmeld.system.outputs import check_output, staged_together
    from medmeld.system.spreadsheet import write_rows

    if output and output.suffix.lower() != ".csv":
        raise MedmeldError(f"The name {output} must end in .csv.")
    if save_corrected and options.fwhm_mm is None:
        raise MedmeldError("--save-corrected needs the scan's resolution. Give --fwhm.")
    if save_corrected:
        check_format(save_corrected, is_volume=True)
    paths = [*filter(None, (output, save_corrected))]
    for path in (*paths, *(saving.region_files(save_regions) if save_regions else ())):
        drawings = filter(None, [regions, *(file[0] for file in map(excluded_file, options.exclude) if file)])
        inputs = [scan, *(each for each in vars(options).values() if isinstance(each, Path))]
        inputs += [file for each in drawings for file in files_of(find_regions(each))]
        check_output(path, overwrite=overwrite, inputs=inputs)
    rows = measure_scan(scan, regions, **vars(options))
    with staged_together(paths, overwrite=overwrite) as drafts:
        if output:
            write_rows(drafts[output], rows)
        if save_corrected:
            save(rows.corrected_image(), drafts[save_corrected])
        if save_regions:
            saving.save_regions(rows.regions, save_regions, rows.scan, overwrite=overwrite)

    for note in rows.scan.notes:
        message(f"Note on the scan: {note}")
    if regions and not (options.like or rows.alignment) and is_placed_on_trust(rows.regions, rows.scan):
        message("Note: the regions have a grid of their own, and lie where their header says. If not, use --like.")
    if rows.alignment and not rows.alignment.doubtful:  # A doubt has already been a warning.
        message(rows.alignment.verdict)
    if json:
        result_json(rows)
    else:
        headings, cells = numbers(rows)
        result_rows(rows, [*headings, "Units"], ([*each, rows.scan.units] for each in cells))
