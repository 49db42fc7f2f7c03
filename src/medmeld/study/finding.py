"""Finding one patient's scans and regions among whatever a user points at, from headers alone."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from medmeld.core.errors import MedmeldError
from medmeld.core.image import is_same_patient
from medmeld.io.discovery import find_scans
from medmeld.io.scan import FoundScan, Rank
from medmeld.layers.layer import kind_of
from medmeld.regions.reading import is_named, without_twins
from medmeld.study.reopening import is_result
from medmeld.study.saving import files_of_result

# Given a question and its answers, this returns the index of one.
Ask = Callable[[str, Sequence[str]], int]

_SUBJECT = re.compile(r"sub-[a-zA-Z0-9]+")
_MOST_LISTED = 12


@dataclass(frozen=True, eq=False)
class Found:
    """A scan or a set of regions.

    Attributes:
        given: The user's path, under which it was found.
        owner: Whose it is, as far as anything says: a patient's ID, a BIDS subject or a folder.
        problem: Why it is left out.
    """

    scan: FoundScan
    given: Path
    owner: str = ""
    problem: str = ""

    @property
    def place(self) -> Path:
        """Its file, or the folder or archive of its files."""
        return self.scan.files[0] if self.scan.file else Path(os.path.commonpath(self.scan.files))

    @property
    def kind(self) -> str:
        return kind_of(self.scan.modality, f"{self.scan.description} {self.place.name}")

    @property
    def is_regions(self) -> bool:
        return self.scan.rank == Rank.REGIONS or (not self.scan.problem and is_named(self.scan))

    def __str__(self) -> str:
        if self.scan.file:
            return str(self.scan.file)
        return " ".join(filter(None, (f"{self.place}, series {self.scan.label}", self.scan.description)))


def find_patient(paths: Sequence[Path], *, patient: str | None, is_one_patient: bool, ask: Ask | None) -> list[Found]:
    """Everything of one patient at these paths. What is no layer and no regions has a `problem`."""
    found = [Found(scan, path) for path in paths for scan in without_twins(find_scans(path, in_every_zip=True))]
    found = _with_problems(found)
    if is_one_patient:
        return found
    found = _with_owners(found)
    owners = list(dict.fromkeys(each.owner for each in found if each.owner and not each.problem))
    if patient is not None and patient not in owners:
        raise MedmeldError(f"Found no patient {patient!r}. {_choices(owners)}")
    if len(owners) < 2:
        return found
    if patient is None and ask is None:
        raise MedmeldError(
            f"These scans may be of {len(owners)} patients, who are never mixed. {_choices(owners)} If they are one "
            "person's, go on with --allow-different-patients."
        )
    chosen = owners[ask("Which patient?", owners)] if ask and patient is None else patient
    return [each for each in found if (each.owner or _nearest_owner(each, found)) == chosen]


def _with_problems(found: list[Found]) -> list[Found]:
    results = [files_of_result(each.place) for each in found if is_result(each.place)]
    written = {path for files in results for path in files}
    has_volumes = any(each.scan.is_volume and each.scan.rank < Rank.SINGLE_IMAGE for each in found)

    def problem(each: Found) -> str:
        scan = each.scan
        if each.place != each.given and not written.isdisjoint([each.place, each.place.parent]):
            return "It is part of an earlier result. To see that, give its fused volume by itself."
        if scan.rank == Rank.REGIONS:
            return ""
        if scan.problem or scan.gap_problem:
            return scan.problem or scan.gap_problem
        is_side_image = scan.rank in (Rank.SINGLE_IMAGE, Rank.ACCESSORY) or not scan.is_volume
        return "It is a localizer, a single image or the like, and no volume." * (has_volumes and is_side_image)

    return [replace(each, problem=problem(each)) for each in found]


def _with_owners(found: list[Found]) -> list[Found]:
    headers: dict[str, dict[str, str]] = {}

    def stated(each: Found) -> str:
        header = dict(each.scan.header)
        if not (name := header.get("PatientID", "").strip() or header.get("PatientName", "").strip("^ ")):
            subject = _SUBJECT.match(each.scan.file.name) if each.scan.file else None
            return subject[0] if subject else ""
        header["PatientID"] = name
        known = next((owner for owner, held in headers.items() if is_same_patient(held, header)), None)
        owner = known or (f"{name} ({len(headers) + 1})" if name in headers else name)
        headers[owner] = {**header, **headers.get(owner, {})}
        return owner

    found = [replace(each, owner=stated(each)) for each in found]
    if len({each.owner for each in found} - {""}) > 1:
        return [replace(each, owner=each.owner or _nearest_owner(each, found)) for each in found]
    # Two scans of one kind that name nobody may be two visits, but just as well two people.
    nameless = [each for each in found if each.kind != "scan" and not (each.owner or each.problem or each.is_regions)]
    kinds = {each: (each.given, each.kind) for each in nameless if each.scan.file}
    counts, owners = Counter(kinds.values()), {}
    for each in (each for each, kind in kinds.items() if counts[kind] > 1):
        has_twin = sum(kinds[other] == kinds[each] and other.place.parent == each.place.parent for other in kinds) > 1
        owners[each] = str(each.place if has_twin else each.place.parent)
    return [replace(each, owner=owners.get(each, each.owner)) for each in found]


def _nearest_owner(nameless: Found, found: Sequence[Found]) -> str:
    """The one owner whose files lie nearer to it in the tree of folders than any other's."""
    place = nameless.place.absolute()
    depths = [
        (len(Path(os.path.commonpath([place, each.place.absolute()])).parts), each.owner)
        for each in found
        if each.owner
    ]
    nearest = {owner for depth, owner in depths if depth == max(depths)[0]}
    return nearest.pop() if len(nearest) == 1 else ""


def _choices(owners: Sequence[str]) -> str:
    if not owners:
        return "None of the scans names one, so leave out --patient."
    more = f" and {len(owners) - _MOST_LISTED} more" * (len(owners) > _MOST_LISTED)
    return f"Give one patient's files, or choose with --patient: {', '.join(owners[:_MOST_LISTED])}{more}."
