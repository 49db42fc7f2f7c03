"""medmeld view"""

import sys
import tempfile
import warnings
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from medmeld.cli.console import announce_rows, message, result
from medmeld.core.choices import RegistrationMode
from medmeld.core.errors import MedmeldError
from medmeld.study.options import BrainOptions

if TYPE_CHECKING:
    from medmeld.study.gathering import Gathered


def view(
    *paths: Path,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    on: str | None = None,
    patient: str | None = None,
    register: RegistrationMode = "auto",
    allow_different_patients: bool = False,
    overwrite: bool = False,
    brain: Annotated[BrainOptions, Parameter(name="*")] = BrainOptions(),
) -> None:
    """Find one patient's scans and regions, align them, and open them in the browser.

    Args:
        paths: A disc, folders, zips or files; or one result of fuse.
        output: Write the page to this HTML file, and open no browser.
        on: The scan to align the rest with: its path, or its series' number or description. The default is the best
            anatomical one.
        patient: Which patient, if there are several.
        register: As for fuse.
        allow_different_patients: Take all the scans as one person's, whatever their IDs.
        overwrite: Replace the output if it exists.
    """
    from medmeld.study.gathering import gather
    from medmeld.study.reopening import is_result
    from medmeld.study.run import with_brain
    from medmeld.study.saving import Outputs, write_outputs
    from medmeld.study.study import Study

    Outputs(report=output, overwrite=overwrite).check(paths, is_volume=True, extras=())
    if len(paths) == 1 and is_result(paths[0]):
        study = Study.open(paths[0])
    else:
        with warnings.catch_warnings(record=True, action="default") as raised:
            gathered = gather(
                *paths,
                on=on,
                patient=patient,
                register=register,
                allow_different_patients=allow_different_patients,
                ask=_ask if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None,
            )
        study = gathered.study
        _announce(gathered, [str(warning.message) for warning in raised])
    contents = (study if brain == BrainOptions() else with_brain(study, brain)).contents()
    # Only its owner can read a folder that mkdtemp makes, and the browser needs it after this command has ended.
    page = output or Path(tempfile.mkdtemp(prefix="medmeld-")) / "report.html"
    write_outputs(contents, Outputs(report=page, overwrite=overwrite), study.files)
    announce_rows(contents.findings)
    result(page)
    if not output and not webbrowser.open(page.as_uri()):
        message("No browser could be opened, so open that page yourself.")


def _announce(gathered: "Gathered", cautions: Sequence[str]) -> None:
    """A verdict is given beside its scan, since as a warning it would not say which scan it is about."""
    from medmeld.layers.layer import titles_of

    layers = gathered.study.layers
    titles = titles_of(layers)
    for name, layer in layers.items():
        verdict = layer.alignment.verdict if layer.parent else "It is the reference." * (len(layers) > 1)
        message(" ".join(filter(None, (f"{titles[name]}: {gathered.layers[name]}.", verdict, *layer.image.notes))))
    for found, name in gathered.regions:
        message(f"Regions on the {titles[name]}: {found}.")
    for found, reason in gathered.left_out:
        message(f"Left out: {found}. {reason}")
    for caution in cautions:
        if not any(caution in layer.alignment.verdict for layer in layers.values()):
            message(f"Warning: {caution}")


def _ask(question: str, answers: Sequence[str]) -> int:
    from rich.console import Console
    from rich.prompt import IntPrompt

    message("\n".join([question, *(f"  {number}. {answer}" for number, answer in enumerate(answers, 1))]))
    numbers = [str(number) for number in range(1, len(answers) + 1)]
    try:
        return IntPrompt.ask("Number", console=Console(stderr=True), choices=numbers, show_choices=False, default=1) - 1
    except EOFError:
        raise MedmeldError(f"There was no answer to this: {question}") from None
