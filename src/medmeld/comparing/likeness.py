"""Whether two scans may be compared: the same tracer and units, and the conditions that PERCIST sets."""

import re
from contextlib import suppress
from typing import get_args

import numpy as np

from medmeld.core.body import find_body
from medmeld.core.choices import ComparedPart
from medmeld.core.errors import MedmeldError
from medmeld.core.image import MODALITY_NAMES, Image
from medmeld.io.uptake import LEAN_MASS, dosing_of, uptake_seconds
from medmeld.layers.layer import AddedScan
from medmeld.measuring.spots import tissue_level
from medmeld.measuring.statistics import may_be_uptake
from medmeld.space.resampler import resample_onto
from medmeld.space.transforms import Transform

# These limits are those of PERCIST 1.0 (Wahl et al. 2009).
_MOST_MINUTES_APART = 15
_MOST_REFERENCE_SHARE, _MOST_REFERENCE_SUL = 0.2, 0.3
_MOST_UNSTATED_GAIN = 2  # A scan without units that lies farther from the other's values is in other units.
_HALF_LIFE_TOLERANCE = 0.03  # Tables differ by less, and nuclides in common use by more.
_SAMPLE_MM = 8
# Scanners spell one tracer in many ways, and disagree on its code.
_TRACERS = {
    "FDG": "fdg|deoxyglucose",
    "PSMA": "psma|dcfpyl|piflufolastat|flotufolastat|gozetotide|vipivotide",
    "a somatostatin analogue": "dota(tate|toc|noc)|octreot|edotreotide|oxodotreotide",
    "sodium fluoride": "naf|fluoride",
    "choline": "cholin",
    "fluciclovine": "fluciclovine|facbc|axumin",
    "FLT": "flt|thymidine",
    "FET": "fet|tyrosine",
    "FES": "fes|estradiol",
    "FMISO": "miso",
    "FAPI": "fapi",
    "FDOPA": "dopa",
    "methionine": "methionin",
    "PiB": "pib|pittsburgh",
    "florbetapir": "florbetapir|av45|amyvid",
    "florbetaben": "florbetaben|fbb|neuraceq",
    "flutemetamol": "flutemetamol|vizamyl",
    "flortaucipir": "flortaucipir|av1451|t807|tauvid",
    "raclopride": "raclopride",
    "HMPAO": "hmpao|exametazime|ceretec",
    "ECD": "ecd|bicisate|neurolite",
    "ioflupane": "ioflupane|fpcit|datscan",
    "MIBG": "mibg|iobenguane",
    "sestamibi": "mibi",
    "a bone agent": "mdp|hdp|dpd|dronate",
}


def part_compared(before: AddedScan, after: AddedScan, reference: AddedScan, part: ComparedPart) -> ComparedPart:
    """Whether they are compared as a body or as a brain. Refuses what is not two scans of one tracer."""
    if part not in get_args(ComparedPart):
        raise MedmeldError(f"No part is called {part!r}. Use {', '.join(get_args(ComparedPart))}.")
    for scan in (before, after):
        if not (scan.image.is_volume and may_be_uptake(scan.image)) or scan.image.is_colour:
            raise MedmeldError(
                f"{scan.origin} is not a PET or SPECT volume. Give the two visits first, and any MRI or CT as --on. "
                "If it is one, say so with --modality."
            )
    images, both = (before.image, after.image), f"{before.origin} and {after.origin}"
    half_lives = [image.header.get("RadionuclideHalfLife", 0) for image in images]
    if all(half_lives) and abs(half_lives[0] / half_lives[1] - 1) > _HALF_LIFE_TOLERANCE:
        unlike = [f"a half-life of {seconds / 60:.0f} minutes" for seconds in half_lives]
        raise MedmeldError(f"{both} are of different tracers, with {' and '.join(unlike)}. Give two scans of one.")
    for describe in (_tracer, _nuclide, lambda image: MODALITY_NAMES.get(image.modality, "")):
        first, second = map(describe, images)
        if first and second and first != second:
            raise MedmeldError(f"{both} are of different tracers: {first} and {second}. Give two scans of one.")
    first, second = (image.units for image in images)
    if part == "auto":
        # The anatomical scan tells best, but it may be a head beside a whole-body PET.
        parts = [find_body(image).part for image in (*images, reference.image)]
        part = "brain" if "head" in parts and "body" not in parts[:2] else "body"
    # A brain is scaled by itself, so its units may differ.
    if part == "body" and first and second and first != second:
        raise MedmeldError(
            f"{both} are in different units: {first} and {second}. medmeld info says why a PET is not in SUV; "
            "give what its header lacks, such as --after.weight-kg."
        )
    return part


def body_gain(before: AddedScan, after: AddedScan, transform: Transform) -> float:
    """The median, over the body that both show, of the later uptake over the earlier."""
    whole = before.image.geometry
    grid = whole.reduced(np.maximum(_SAMPLE_MM // whole.spacing, 1).astype(int))
    first, second = resample_onto(before.image, grid).data, resample_onto(after.image, grid, transform).data
    is_body = (first > tissue_level(first) / 2) & (second > tissue_level(second) / 2)
    if not is_body.any():
        raise MedmeldError(f"{before.origin} and {after.origin} show no uptake in the same place. Check both.")
    gain = float(np.median(second[is_body] / first[is_body]))
    if not (before.image.units and after.image.units) and max(gain, 1 / gain) > _MOST_UNSTATED_GAIN:
        raise MedmeldError(
            f"{before.origin} and {after.origin} seem to be in different units: they do not both state theirs, and the "
            f"body's values differ by {max(gain, 1 / gain):.3g} times. Give both in SUV."
        )
    return gain


def tracer_cautions(before: Image, after: Image) -> list[str]:
    names = [_plain(image.header.get("Radiopharmaceutical", "")) for image in (before, after)]
    is_unsure = all(names) and names[0] != names[1] and not (_tracer(before) and _tracer(after))
    return ["The two headers name the tracer differently. Check that it is the same."] * is_unsure


def body_cautions(before: Image, after: Image, gain: float, references: tuple[float, float] | None) -> list[str]:
    """What makes a change in a body's numbers other than the lesions' own. `references` are the spheres' means."""
    cautions = []
    if not all(image.units.startswith(("SU", "g/ml", "cm2/ml")) for image in (before, after)):
        cautions.append("The scans are not both known to be in SUV. If they are not, another dose counts as change.")
    first, second = map(uptake_seconds, (before, after))
    # A scan that is corrected to the injection does not show when it was taken.
    if first and second and abs(first - second) > 60 * _MOST_MINUTES_APART:
        cautions.append(
            f"The uptake times are {first / 60:.0f} and {second / 60:.0f} minutes. "
            f"PERCIST allows them to differ by {_MOST_MINUTES_APART}."
        )
    if references:
        step, in_sul = abs(references[0] - references[1]), _sul_per_unit(before)
        if step > _MOST_REFERENCE_SHARE * max(references) or step * in_sul > _MOST_REFERENCE_SUL:
            cautions.append(
                f"The reference sphere's means are {references[0]:.3g} and {references[1]:.3g}. "
                f"PERCIST allows them to differ by {_MOST_REFERENCE_SHARE:.0%} and {_MOST_REFERENCE_SUL} SUL."
            )
    elif min(gain, 1 / gain) < 1 - _MOST_REFERENCE_SHARE:
        cautions.append(f"The whole body's uptake has changed by {gain - 1:+.0%}. Check a reference with --sphere.")
    return cautions


def _sul_per_unit(image: Image) -> float:
    """0 where it is not known."""
    if image.units == "SUV":
        with suppress(MedmeldError):
            return 1 / dosing_of(image).body_weight_ratio(LEAN_MASS)
    return float(image.units == "SUL")


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _tracer(image: Image) -> str:
    header = image.header
    words = (
        _plain(header.get("Radiopharmaceutical", "")),
        _plain(header.get("RadiopharmaceuticalCodeSequence", " ")[-1]),
    )
    return next((name for text in words for name, pattern in _TRACERS.items() if re.search(pattern, text)), "")


def _nuclide(image: Image) -> str:
    """By its mass number, which every spelling has."""
    number = re.search(r"\d+", image.header.get("RadionuclideCodeSequence", " ")[-1])
    return f"nuclide {number[0]}" if number else ""
