"""The metrics and the lesion audit, ready for the page."""

from typing import Any

import numpy as np

from medmeld.measuring.wording import significant
from medmeld.quality.auditing.findings import SOURCES, Audit, Example
from medmeld.quality.evaluate import quick_scores
from medmeld.quality.metrics import METRICS
from medmeld.quality.scores import Scores, score_method
from medmeld.report.contents import Fusion
from medmeld.report.legend import as_bytes
from medmeld.report.packing import picture_as_base64

_WORST_SHOWN = 4
_NOTABLE_QABF = 0.02
_SPELT_OUT = {
    "qabf": "Edge preservation",
    "vif": "Visual information fidelity",
    "ssim": "Structural similarity",
    "scd": "Sum of the correlations of differences",
}


def metric_table(fusion: Fusion) -> dict[str, Any]:
    """A row for each metric, with a cell for the method and one for a plain blend."""
    own = quick_scores(fusion.pair, fusion.image)
    scores = {fusion.method: own, "blend": own if fusion.method == "blend" else score_method(fusion.pair, "blend", own)}
    rows = [
        {
            "metric": METRICS[key],
            "name": f"{_SPELT_OUT[key]} ({METRICS[key].title})" if key in _SPELT_OUT else METRICS[key].title,
            "cells": [_score(each[key], each.errors[key]) for each in scores.values()],
        }
        for key in own
    ]
    sample = "" if own.sample.is_exact else str(own.sample)
    return {"methods": list(scores), "rows": rows, "sample": sample, "conclusion": _conclusion(own, scores["blend"])}


def _conclusion(own: Scores, blend: Scores) -> str:
    """The table in one sentence."""
    if own is blend:
        return "This is the plain 50% blend that viewers give, which shows each scan at half its contrast."
    gains = {key: (own[key] - blend[key]) * (1 if METRICS[key].direction == "higher" else -1) for key in own}
    known = [gain for gain in gains.values() if np.isfinite(gain)]
    keeps = "more detail than" if gains["qabf"] > 0 else "less detail than"
    keeps = keeps if abs(gains["qabf"]) > _NOTABLE_QABF else "about as much detail as"
    wins = f"{sum(gain > 0 for gain in known)} of {len(known)}"
    return f"This fusion keeps {keeps} a plain 50% blend of the two scans, and beats it on {wins} scores."


def _score(value: float, error: float) -> tuple[str, str]:
    return significant(value, 3) if np.isfinite(value) else "undefined", significant(error, 1) if error > 0 else ""


def worst_lesions(audit: Audit, names: tuple[str, str]) -> list[dict[str, Any]]:
    return [_example(example, audit.size_unit, names) for example in audit.worst[:_WORST_SHOWN]]


def _example(example: Example, unit: str, names: tuple[str, str]) -> dict[str, Any]:
    lesion, name = example.lesion, names[SOURCES.index(example.lesion.source)]
    _, planted, _, fused = (picture_as_base64(as_bytes(patch.clip(0, 1))) for patch in example.patches)
    rows, columns = example.patches[0].shape[:2]
    return {
        "ring": {"top": (example.centre[0] + 0.5) / rows, "left": (example.centre[1] + 0.5) / columns},
        "pictures": {name: planted, "Fused": fused},
        "caption": f"{lesion.size:g} {unit}, {lesion.contrast:+.0%} contrast: {lesion.transfer:.0%} arrived"
        + ", as it lay beyond the window" * lesion.is_lost_to_window,
    }
