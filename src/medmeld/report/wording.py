"""A run's facts in plain words."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from medmeld.core.image import Image
from medmeld.display.pair import Source
from medmeld.measuring.carrying import Overlap
from medmeld.registration.alignment import Alignment
from medmeld.report.contents import Fusion
from medmeld.report.packing import Plan, keeps_maximum

Facts = list[tuple[str, str]]

_DIGEST_LETTERS, _TAG_LETTERS = 12, 3
_MOST_TITLED = 4


class Registration(NamedTuple):
    name: str
    verdict: str
    tone: str  # This is a class in style.css.
    explanation: str
    facts: Facts
    concern: tuple[bool, bool, float]  # The page leads with the greatest.


class ScanFacts(NamedTuple):
    name: str
    facts: dict[str, str]
    notes: Sequence[str]


def title(titles: Sequence[str]) -> str:
    first, *others = titles
    if not others or len(others) > _MOST_TITLED:
        return first + f" with {len(others)} more scans" * bool(others)
    if {"Before", "After"} <= {*titles}:
        return "Two visits"
    if first == "Anatomical" or others[0].startswith("Second "):
        return "Fusion report"
    return f"{', '.join(others[:-1])}{' and ' * (len(others) > 1)}{others[-1]} with {first}"


def tag(digests: Mapping[str, str]) -> str:
    """A few letters that tell one study from another, and say nothing of the patient."""
    return "".join(digest[:_TAG_LETTERS] for digest in digests.values())[: 2 * _TAG_LETTERS]


def registration(name: str, alignment: Alignment, overlaps: Sequence[Overlap]) -> Registration:
    error, is_volume, facts = alignment.error_mm, alignment.image.is_volume, []
    if np.isfinite(error):
        facts.append(("Error that may remain", f"up to {error:g} mm"))
    if round(alignment.moved_mm, 2) and is_volume:
        facts.append(("Correction already made", f"{alignment.moved_mm:.1f} mm from its header's position"))
    if (coverage := alignment.image.coverage) is not None:
        facts.append(("Covered by this scan", f"{np.count_nonzero(coverage) / coverage.size:.0%} of the grid"))
    if is_volume and alignment.mode != "none":
        shift, rotation, (least, most) = alignment.movement
        facts.append(("Shift: right, front, head", f"{_listed(shift)} mm"))
        facts.append(("Rotation about those axes", f"{_listed(rotation)} degrees"))
        if alignment.mode != "rigid":
            facts.append(("Jacobian", f"{least:.2f} to {most:.2f}"))
    for each in overlaps:
        distances = f"{each.mean_distance_mm:.1f} mm apart, and at most {each.most_distance_mm:.1f}"
        facts.append((f"{each.region}, drawn twice", f"Dice {each.dice:.2f}; surfaces {distances}"))
    if alignment.doubtful:
        verdict, tone = "Doubtful alignment", "doubt"
    elif np.isfinite(error) and alignment.mode == "none":
        verdict, tone = "As scanned", "good"
    elif np.isfinite(error):
        verdict, tone = f"Good fit, within {error:g} mm", "good"
    else:
        verdict, tone = "Alignment not checked", "doubt" if is_volume else ""
    concern = alignment.doubtful, tone == "doubt", np.nan_to_num(error)
    return Registration(name, verdict, tone, alignment.verdict, facts, concern)


def _listed(numbers: Iterable[float]) -> str:
    return ", ".join(f"{number:z.1f}" for number in numbers)


def scan_facts(image: Image, digest: str, source: Source, step: float) -> ScanFacts:
    facts = {"Size": _by(image.shape)}
    if image.is_volume:
        facts["Voxel"] = f"{_by(image.spacing)} mm"
    facts["Units"] = "colour" if image.is_colour else image.units or "not stated"
    facts["Window"] = " to ".join(f"{float(f'{end:.4g}'):g}" for end in source.window)
    if source.window.scale != "linear":
        facts["Window"] += f", {source.window.scale} scale"
    facts["Read here to"] = "-" if image.is_colour else f"the nearest {step:g}"
    facts["SHA-256"] = digest[:_DIGEST_LETTERS]
    return ScanFacts(source.title, facts, image.notes)


def parameters(fusion: Fusion) -> Facts:
    chosen = {"method": fusion.method, "colour_map": fusion.pair.other.colour_map, **fusion.parameters}
    facts = []
    for name, value in chosen.items():
        if value is not None:
            text = ("no", "yes")[value] if isinstance(value, bool) else str(value)
            label = name.replace("_", " ").capitalize().replace("sha256", "SHA-256")
            facts.append((label, text[:_DIGEST_LETTERS] if name.endswith("sha256") else text))
    return facts


def reduction(sources: Sequence[Source], plan: Plan) -> str:
    """What was given up to keep the page small, if anything."""
    if not plan.is_reduced:
        return ""
    is_volume = sources[0].image.is_volume
    size = f"{_by(sorted(plan.grid.spacing))} mm" if is_volume else f"{_by(plan.factors[1:])} pixels"
    values = (
        "Anatomy reads as each block's mean, and uptake or dose as its maximum, so hot spots keep their value."
        if any(keeps_maximum(source, index) for index, source in enumerate(sources))
        else "The scans read as each block's mean."
    )
    return f"Reduced to keep this page small: it shows blocks of {size}. {values} The saved images are not reduced."


def _by(sizes: Iterable[float]) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(f"{round(size, 2):g}" for size in sizes)
