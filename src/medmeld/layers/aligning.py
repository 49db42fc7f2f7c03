"""Aligning each scan with the reference, directly or through a parent."""

import warnings
from collections.abc import Iterator, Mapping

from medmeld.core.choices import RegistrationMode
from medmeld.core.errors import MedmeldError, RegistrationError
from medmeld.core.image import DOSE, Image, may_share_frame, share_frame
from medmeld.layers.layer import AddedScan, Layer
from medmeld.layers.loading import is_own_ct
from medmeld.registration.alignment import Alignment
from medmeld.registration.register import follow, place, register


def align(scan: AddedScan, scans: Mapping[str, AddedScan]) -> list[Layer]:
    """The layer of `scan`, after those of its parents that were not aligned yet. `scans` starts with the reference."""
    reference, failures = next(iter(scans.values())), []
    parents = [scans[scan.parent]] if scan.parent else _likely_parents(scan, scans)
    for parent in parents:
        try:
            layers = list(_through(scan, parent, scans))
        except MedmeldError as error:
            failures.append(error)
            continue
        if failures and is_own_ct(parents[0].image, scan.image) and parents[0] is not reference:
            warnings.warn(
                f"The CT that was taken with {scan.origin} could not be aligned, so it is not used.", stacklevel=2
            )
        return layers
    cause = failures[parents.index(reference) if reference in parents else 0] if failures else _unplanned_dose()
    through = f" through {parents[0].origin}" if scan.parent and parents[0] is not reference else ""
    kind = RegistrationError if isinstance(cause, RegistrationError) else MedmeldError
    raise kind(f"Cannot align {reference.origin} with {scan.origin}{through}. {cause}") from cause


def _likely_parents(scan: AddedScan, scans: Mapping[str, AddedScan]) -> list[AddedScan]:
    """The layers to try in turn. A tracer follows its own CT if it can, and a dose the scan that it was planned on."""
    reference, *others = (each for each in scans.values() if each is not scan)
    structural = [each for each in others if each.image.modality in ("CT", "MR") and each.parent != scan.name]
    if scan.given is not None or scan.mode not in ("auto", "deformable"):
        return [reference]
    if scan.image.modality == DOSE:
        sharing = [each for each in (reference, *structural) if share_frame(each.image, scan.image)]
        is_only_choice = not structural and may_share_frame(reference.image, scan.image)
        return sorted(sharing, key=lambda each: each.image.modality != "CT")[:1] or [reference] * is_only_choice
    if not scan.image.is_functional or is_own_ct(reference.image, scan.image):
        return [reference]
    own = [each for each in structural if is_own_ct(each.image, scan.image)]
    own = sorted(own, key=lambda ct: -ct.image.geometry.size * ct.image.geometry.voxel_volume)[:1]
    if scan.initial is not None or scan.within is not None:
        # Both are in the reference's world, and steer the CT too unless that is already aligned.
        return [each for each in own if _is_registered_with_its_ct(scan, each)] or [reference]
    if scan.mode == "deformable":
        return own or [reference]
    # A lesion that one weighting of an MRI hides may show in another.
    return [*own, reference, *(each for each in structural if each.image.modality == "MR")]


def _unplanned_dose() -> RegistrationError:
    return RegistrationError(
        "A dose shows no anatomy to align by, and no frame of reference shows which scan it was planned on. "
        "Give that scan as --via (in Python, via=)."
    )


def _through(scan: AddedScan, parent: AddedScan, scans: Mapping[str, AddedScan]) -> Iterator[Layer]:
    reference = next(iter(scans.values()))
    if parent is reference:
        yield scan.aligned(_with_parent(scan, reference), reference.name)
    elif _is_registered_with_its_ct(scan, parent):
        found = _register(reference, scan, parent.mode, via=parent.image)
        assert found.via
        yield parent.aligned(found.via, reference.name)
        yield scan.aligned(found, parent.name)
    else:
        if not isinstance(parent, Layer):
            *earlier, parent = align(parent, scans)
            yield from (*earlier, parent)
        step = _with_parent(scan, parent)
        yield scan.aligned(follow(reference.image, scan.image, parent.alignment, step), parent.name)


def _is_registered_with_its_ct(scan: AddedScan, parent: AddedScan) -> bool:
    """Registering both at once checks that they belong together, and lets a tracer's lesion help to place its CT."""
    is_open = not isinstance(parent, Layer) and parent.given is None and not parent.parent
    is_its_own = bool(scan.parent) or is_own_ct(parent.image, scan.image)
    return is_open and is_its_own and scan.image.is_functional and "none" not in (scan.mode, parent.mode)


def _with_parent(scan: AddedScan, parent: AddedScan) -> Alignment:
    if scan.given is not None and (scan.image.modality == DOSE or not scan.image.is_volume):
        return place(parent.image, scan.image, scan.given)
    if scan.given is not None:
        return _register(parent, scan, "none")
    mode = "none" if scan.image.modality == DOSE else scan.mode
    if mode != scan.mode and not may_share_frame(scan.image, parent.image):
        raise _unplanned_dose()
    return _register(parent, scan, mode)


def _register(fixed: AddedScan, scan: AddedScan, mode: RegistrationMode, via: Image | None = None) -> Alignment:
    """The study has already made sure of the patient."""
    initial = scan.initial if scan.given is None else scan.given
    return register(
        fixed.image, scan.image, mode=mode, via=via, initial=initial, within=scan.within, allow_different_patients=True
    )
