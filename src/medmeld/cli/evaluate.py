"""medmeld evaluate"""

from pathlib import Path

from medmeld.cli.console import message, result_json, result_table
from medmeld.cli.options import Inputs
from medmeld.core.errors import MedmeldError
from medmeld.study.options import InputOptions


def evaluate(
    anatomical: Path,
    other: Path | None = None,
    fused: Path | None = None,
    /,
    *,
    metrics: str | None = None,
    exact: bool = False,
    json: bool = False,
    inputs: Inputs = InputOptions(),
) -> None:
    """Measure a fused image against its sources.

    The run record beside FUSED, if it is of these scans, gives the alignment, the windows and the colour map.

    Args:
        anatomical: The first scan, as given to fuse; or a result of fuse by itself.
        other: The second scan, as given to fuse, or the registered scan that fuse wrote.
        fused: The result of any method.
        metrics: Keys joined by commas, or all. The default leaves out the slow ones.
        exact: Score every slice of a large scan, not a sample.
        json: Print JSON.
    """
    from medmeld.quality.metrics import METRICS, choose_metrics
    from medmeld.study.run import study_and_result
    from medmeld.study.saving import files_of_result

    if other and not fused:
        raise MedmeldError("Give a result of fuse by itself, or both scans and then the fused image.")
    keys = choose_metrics(metrics)
    study, path = study_and_result([*filter(None, (anatomical, other, fused))], inputs, is_scored=True)
    if path and study.is_reopened:
        message(f"Using the alignment, windows and colour map in {files_of_result(path).record}.")
    scores = study.evaluate(None if study.fusion else path, metrics=keys, exact=exact)
    if not scores.sample.is_exact:
        errors = ", ".join(f"{key} {error:.2g}" for key, error in scores.errors.items())
        message(f"These are means over {scores.sample}; --exact scores everything. Standard errors: {errors}.")
    if json:
        result_json(scores)
        return
    rows = [
        (key, f"{score:.4f}", METRICS[key].direction, METRICS[key].variant, METRICS[key].meaning)
        for key, score in scores.items()
    ]
    result_table(("Metric", "Value", "Better", "Variant", "Meaning"), rows)
