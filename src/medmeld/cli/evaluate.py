"""medmeld evaluate"""

from pathlib import Path

from medmeld.cli.console import message, result_json, result_table
from medmeld.cli.options import Inputs
from medmeld.study.options import InputOptions


def evaluate(
    anatomical: Path,
    other: Path,
    fused: Path,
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
        anatomical: The first scan, as given to fuse.
        other: The second scan, as given to fuse, or the registered scan that fuse wrote.
        fused: The result of any method.
        metrics: Keys joined by commas, or all. The default leaves out the slow ones.
        exact: Score every slice of a large scan, not a sample.
        json: Print JSON.
    """
    from medmeld.core.image import require_same_patient
    from medmeld.pipeline.destinations import outputs_of
    from medmeld.quality import recorded
    from medmeld.quality.evaluate import evaluate as measure
    from medmeld.quality.metrics import METRICS, choose_metrics
    from medmeld.study.inputs import align_layers, load_layers
    from medmeld.study.layers import ANATOMICAL, OTHER
    from medmeld.study.loading import load

    keys, display, beside = choose_metrics(metrics), inputs.display, outputs_of(fused)
    image = load(fused)
    record = recorded.find_record(beside.record) if image.is_volume else None
    is_registered = other.resolve() == beside.registered.resolve()
    if record and not is_registered:
        inputs = recorded.read_as_recorded(inputs, record)
    scans = load_layers(anatomical, other, inputs)
    first, second = scans[ANATOMICAL], scans[OTHER]
    if not inputs.allow_different_patients:
        require_same_patient(first, second)
        require_same_patient(first, image)
    transform = None if is_registered else beside.transform
    if record and (found := recorded.as_recorded(first, second, record, display, transform)):
        message(f"Using the alignment, windows and colour map in {beside.record}.")
        first, second, display = found
    elif not first.shares_grid(second) or inputs.register != "auto" or inputs.via or inputs.transform:
        second = align_layers(scans, inputs, (anatomical, other)).alignment.image
    scores = measure(first, second, image, metrics=keys, exact=exact, allow_different_patients=True, **display)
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
