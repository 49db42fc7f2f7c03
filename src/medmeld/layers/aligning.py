"""Aligning each scan with the reference, directly or through a parent."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace

from medmeld.core.errors import MedmeldError, RegistrationError
from medmeld.core.image import may_share_frame, share_frame
from medmeld.io.meaning import DOSE
from medmeld.layers.layer import AddedScan, Layer
from medmeld.registration.alignment import Alignment
from medmeld.registration.register import place, register
from medmeld.space.transforms import as_transform


def align(scan: AddedScan, scans: Mapping[str, AddedScan]) -> list[Layer]:
    """The layer of `scan`, after those of its parents that were not aligned yet. `scans` starts with the reference."""
    reference = next(iter(scans.values()))
    parent = scans[scan.parent] if scan.parent else _usual_parent(scan, scans)
    try:
        try:
            return list(_through(scan, parent, scans))
        except RegistrationError:
            if scan.parent or parent is reference or scan.mode != "auto" or not scan.image.is_functional:
                raise
            layers = list(_through(scan, reference, scans))
            warnings.warn(
                f"The CT that was taken with {scan.origin} could not be aligned, so it is not used.", stacklevel=2
            )
            return layers
    except MedmeldError as error:
        through = f" through {parent.origin}" if scan.parent and parent is not reference else ""
        kind = RegistrationError if isinstance(error, RegistrationError) else MedmeldError
        raise kind(f"Cannot align {reference.origin} with {scan.origin}{through}. {error}") from error


def _usual_parent(scan: AddedScan, scans: Mapping[str, AddedScan]) -> AddedScan:
    """A tracer follows the CT that was taken with it, and a dose the scan that it was planned on."""
    reference = next(iter(scans.values()))
    beside = [each for each in scans.values() if each is not scan and share_frame(each.image, scan.image)]
    cts = [each for each in beside if each.image.modality == "CT"]
    if scan.given is None and scan.image.modality == DOSE:
        return next(iter(cts or [each for each in beside if each.image.modality == "MR"]), reference)
    if scan.given is None and scan.image.is_functional and scan.mode in ("auto", "deformable") and reference not in cts:
        return max(cts, key=lambda ct: ct.image.geometry.size * ct.image.geometry.voxel_volume, default=reference)
    return reference


def _through(scan: AddedScan, parent: AddedScan, scans: Mapping[str, AddedScan]) -> Iterator[Layer]:
    reference = next(iter(scans.values()))
    if parent is reference:
        yield scan.aligned(_with_parent(scan, reference), reference.name)
    elif _is_registered_with_its_ct(scan, parent):
        found = register(reference.image, scan.image, mode=parent.mode, via=parent.image, allow_different_patients=True)
        to_parent = found.transform if found.via_transform is None else found.via_transform
        placed = place(reference.image, parent.image, to_parent)
        yield parent.aligned(
            replace(found, image=placed.image, transform=to_parent, via_transform=None, moved_mm=placed.moved_mm),
            reference.name,
        )
        yield scan.aligned(found, parent.name)
    else:
        if not isinstance(parent, Layer):
            *earlier, parent = align(parent, scans)
            yield from (*earlier, parent)
        yield scan.aligned(_following(parent, _with_parent(scan, parent), scan, reference), parent.name)


def _is_registered_with_its_ct(scan: AddedScan, parent: AddedScan) -> bool:
    """Registering both at once checks that they belong together, and lets a tracer's lesion help to place its CT."""
    is_open = not isinstance(parent, Layer) and parent.given is None and not parent.parent
    return is_open and scan.image.is_functional and "none" not in (scan.mode, parent.mode)


def _with_parent(scan: AddedScan, parent: AddedScan) -> Alignment:
    if scan.given is not None:
        return place(parent.image, scan.image, scan.given)
    if scan.image.modality != DOSE:
        return register(parent.image, scan.image, mode=scan.mode, allow_different_patients=True)
    if scan.mode != "none" and not may_share_frame(scan.image, parent.image):
        raise RegistrationError("A dose shows no anatomy to align by. Give the scan that it was planned on as --via.")
    return register(parent.image, scan.image, mode="none", allow_different_patients=True)


def _following(parent: Layer, step: Alignment, scan: AddedScan, reference: AddedScan) -> Alignment:
    """The parent's alignment and then a step from it. A step that was not checked adds no error of its own."""
    first = parent.alignment
    is_bent_or_moved = step.mode == "deformable" or (first.mode == "none" and step.mode != "none")
    return replace(
        place(reference.image, scan.image, parent.transform.then(as_transform(step.transform))),
        mode=step.mode if is_bent_or_moved else first.mode,
        quality=first.quality,
        doubtful=first.doubtful or step.doubtful,
        error_mm=first.error_mm if math.isnan(step.error_mm) else first.error_mm + step.error_mm,
        via_transform=first.transform,
    )
