"""Why a registration is refused, and the ways on."""

import math

import numpy as np

from medmeld.core.errors import RegistrationError
from medmeld.registration.pair import FEWEST_SLICES_TO_DEFORM, ScanPair
from medmeld.registration.verdict import MOST_DEFORMED_ERROR_MM, MOST_ERROR_MM

_AXIS_NAMES = ("left and right", "front and back", "head and feet, or the order of its slices,")
_TRUST_HEADERS = 'If their headers already align them, use --register none (in Python, mode="none")'


def require_deformable(pair: ScanPair) -> None:
    if pair.has_tracer:
        raise RegistrationError(
            "A PET or SPECT is never deformed on its own uptake, which would bend lesions onto anatomy. "
            "Give its CT with --via (in Python, via=), or register it rigidly."
        )
    if not pair.has_depth:
        raise RegistrationError(
            f"Only volumes of {FEWEST_SLICES_TO_DEFORM} slices or more are deformed. Register rigidly."
        )


def blank() -> RegistrationError:
    return RegistrationError("One of the scans is blank, so there is nothing to align. Check the input.")


def mirrored(normal: np.ndarray) -> RegistrationError:
    return RegistrationError(
        "One scan fits the other better as its mirror image, so its header probably has "
        f"{_AXIS_NAMES[np.abs(normal).argmax()]} reversed. Convert it again from the scanner's files, and check that "
        "both show the same side of the body."
    )


def not_found() -> RegistrationError:
    return RegistrationError(
        "Registration did not find the same anatomy in both scans. Check that they show the same part of the same "
        f"person. {_TRUST_HEADERS}. Or give a PET's own CT with --via, a rough alignment with --start, or your own "
        "--transform."
    )


def require_certain(pair: ScanPair, error_mm: float, *, is_deformed: bool) -> None:
    most_mm = MOST_DEFORMED_ERROR_MM if is_deformed else MOST_ERROR_MM
    if error_mm <= most_mm:
        return
    remedies = ["scans that show more of the body", "the region that matters as --within", "your own --transform"]
    if pair.moving.is_functional and pair.fixed.modality != "CT":
        remedies.insert(0, "the CT that was taken with the second scan as --via")
    raise RegistrationError(
        f"The best alignment may be {math.ceil(error_mm)} mm off, and the limit is {most_mm:g} mm. "
        f"Give {', or '.join(remedies)}. {_TRUST_HEADERS}. To have the fit all the same, marked as doubtful, ask for "
        f"it by name: --register {'deformable' if is_deformed else 'rigid'}."
    )


def outside() -> RegistrationError:
    return RegistrationError(
        "The region to register within is blank, or lies outside the second scan. Give one that both scans show."
    )


def not_own_ct(cause: str) -> RegistrationError:
    return RegistrationError(
        f"The --via scan is not in the space of the scan that it should carry: {cause}. "
        "Give the CT that was taken with it, or leave out --via."
    )
