"""medmeld parcellate"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medmeld.cli.console import message, result
from medmeld.core.errors import MedmeldError


def parcellate(
    t1: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    template: Path | None = None,
    atlas: Path | None = None,
    save_transform: Path | None = None,
    series: str | None = None,
    overwrite: bool = False,
) -> None:
    """Label a brain's Desikan-Killiany regions, deep nuclei and cerebellum, in FreeSurfer's numbers.

    Args:
        t1: A T1-weighted MRI of a head, whole or with the skull stripped.
        output: The labels, on the T1's grid: .nii.gz, .nii, .nrrd or .mha. A .tsv of their names goes beside them.
        template: Another average T1, such as one of children. By default it is ICBM 152 2009c.
        atlas: Other labels, which lie on the template.
        save_transform: Also write the displacement field from the template to the T1: .nii.gz or .tfm.
        series: Which series of T1: its number, description or UID.
        overwrite: Replace outputs that exist.
    """
    from medmeld.io.save import check_format
    from medmeld.layers.loading import read_scan
    from medmeld.parcellation.parcellate import fit_atlas
    from medmeld.regions.reading import files_of, find_regions
    from medmeld.system.outputs import beside, check_output, staged_together

    if not output.suffix:
        raise MedmeldError(f"The name {output} needs an ending, such as .nii.gz.")
    if save_transform and not save_transform.name.lower().endswith((".nii.gz", ".nii", ".tfm")):
        raise MedmeldError(f"The name {save_transform} must end in .nii.gz or .tfm.")
    check_format(output, is_volume=True)
    paths = [output, beside(output, ".tsv"), *filter(None, [save_transform])]
    if len({path.resolve() for path in paths}) < len(paths):
        raise MedmeldError(f"Two outputs are called {output}. Rename one.")
    inputs = [t1, *filter(None, [template]), *(files_of(find_regions(atlas)) if atlas else ())]
    for path in paths:
        check_output(path, overwrite=overwrite, inputs=inputs)
    image = read_scan(t1, is_anatomy=True, series=series)[0].image
    try:
        found = fit_atlas(image, template, atlas)
    except MedmeldError as error:
        raise MedmeldError(f"Cannot parcellate {t1}. {error}") from error
    with staged_together(paths, overwrite=overwrite) as drafts:
        found.save_labels(drafts[output], drafts[paths[1]])
        if save_transform:
            found.save_transform(drafts[save_transform], image)
    for note in image.notes:
        message(f"Note on the scan: {note}")
    for path in paths:
        result(path)
