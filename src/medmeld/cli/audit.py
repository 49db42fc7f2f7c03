"""medmeld audit"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from medmeld.cli.console import message, result, result_json
from medmeld.cli.options import Fusing
from medmeld.core.errors import MedmeldError
from medmeld.study.options import FusionOptions

Numbers = Annotated[tuple[float, ...], Parameter(consume_multiple=True)]


def audit(
    anatomical: Path,
    other: Path,
    /,
    *,
    export: Path | None = None,
    json: bool = False,
    worst: Path | None = None,
    overwrite: bool = False,
    sizes: Numbers = (),
    contrasts: Numbers = (),
    rounds: int | None = None,
    seed: int = 0,
    options: Fusing = FusionOptions(),
) -> None:
    """Plant lesions and see how much of each survives fusion.

    With --regions, it also says how much of each real outline shows.

    Args:
        anatomical: The first scan, as for fuse.
        other: The second scan, as for fuse.
        export: For a method that runs elsewhere, write the pairs that it must fuse into this new folder. Then give
            the folder of its results as --method.
        json: Print JSON.
        worst: Draw the worst cases in this PNG.
        overwrite: Replace that picture if it exists.
        sizes: Diameters, in millimetres or a picture's pixels. The default is 4 8 16.
        contrasts: Shares of the default window. The default is 0.05 0.1 0.3.
        rounds: How often each scan is planted. The default is 16.
        seed: The same seed plants the same lesions.
    """
    from medmeld.quality.auditing.audit import find_audited
    from medmeld.quality.elsewhere import exporter, new_folder
    from medmeld.study.run import study_of
    from medmeld.system.outputs import check_output, staged

    if export and (options.method or options.weights or worst):
        raise MedmeldError("--export only writes the pairs. Give --method and --worst afterwards, in its place.")
    method = find_audited(options.method, options.weights)
    asked = {"sizes": sizes or None, "contrasts": contrasts or None, "rounds": rounds, "seed": seed}
    plan = {name: value for name, value in asked.items() if value is not None}
    if worst:
        if worst.suffix.lower() != ".png":
            raise MedmeldError(f"The worst cases are drawn as a PNG, so {worst} must end in .png.")
        check_output(worst, overwrite=overwrite, inputs=(anatomical, other))
    study = study_of(anatomical, other, options)
    if export:
        with new_folder(export) as draft:
            study.audit(exporter(draft), plan=plan)
        announce_export(export, "--method")
        return
    found = study.audit(method, plan=plan, **asdict(options.for_method))
    if worst:
        from medmeld.quality.plots import draw_worst_cases

        with staged(worst, overwrite=overwrite) as draft:
            draw_worst_cases(found, draft)
        message(f"Drew the worst cases in {worst}.")
    if json:
        result_json(found.to_dict())
    else:
        result(found)


def announce_export(folder: Path, flag: str) -> None:
    from medmeld.quality.elsewhere import count_exported

    message(
        f"Wrote {count_exported(folder)} pairs of pictures. Fuse each, and save the result under the same name in a "
        f"folder of its own. Then repeat this command, with {flag} FOLDER in place of --export."
    )
    result(folder)
