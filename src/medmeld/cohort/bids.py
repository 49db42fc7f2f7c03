"""Reading a cohort from a BIDS dataset, and naming its results as derivatives."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medmeld import __version__
from medmeld.cohort.case import Case
from medmeld.cohort.decisions import PATTERN
from medmeld.core.errors import MedmeldError
from medmeld.system.outputs import beside

if TYPE_CHECKING:
    from medmeld.layers.layer import Layer
    from medmeld.study.record import Record

# What BIDS requires of a PET and stays true of it on another grid. A converter's other fields may name the patient.
_CARRIED_ON = """
    Manufacturer ManufacturersModelName TracerName TracerRadionuclide InjectedRadioactivity InjectedRadioactivityUnits
    InjectedMass InjectedMassUnits SpecificRadioactivity SpecificRadioactivityUnits ModeOfAdministration
    InfusionRadioactivity InfusionStart InfusionSpeed InfusionSpeedUnits InjectedVolume TimeZero ScanStart
    InjectionStart InjectionEnd AcquisitionMode ImageDecayCorrected ImageDecayCorrectionTime AttenuationCorrection
    ReconMethodName ReconMethodParameterLabels ReconMethodParameterUnits ReconMethodParameterValues ReconFilterType
    ReconFilterSize
"""
_DEFAULT_SPACE, _OWN_SPACE = "MNI152NLin2009cAsym", "study"
_TEMPLATE_PAGE = "https://www.bic.mni.mcgill.ca/ServicesAtlases/ICBM152NLin2009"
_CONTRASTS = ("T1w", "T2w", "FLAIR", "PDw")  # The first that is found is taken.
_NOT_MAGNITUDE = re.compile(r"_part-(phase|real|imag)_")


def read_bids(root: Path) -> list[Case]:
    """One case for each PET scan, paired with an MRI of its session or else the subject's only other one."""
    root = root.absolute()
    scans = sorted(_scans(root, "sub-*/pet", "pet") + _scans(root, "sub-*/ses-*/pet", "pet"))
    if not scans:
        raise MedmeldError(f"{root} holds no sub-*/pet/*_pet.nii.gz. Give a BIDS folder with PET, or a manifest.")
    cases: dict[str, Case] = {}
    for pet in scans:
        name = pet.name.rpartition("_pet.")[0]
        anatomical, problem = _find_mri(root, pet)
        if name in cases:
            problem = f"Both {cases[name].other} and {pet} exist. Remove one."
        options = {"modality": "PET", "anatomical_modality": "MR"}
        cases[name] = Case(name, name, anatomical, pet, options, root, problem)
    return list(cases.values())


def of_participants(cases: Sequence[Case], labels: Sequence[str]) -> list[Case]:
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in labels}
    if missing := wanted.difference(entities_of(case)["participant_id"] for case in cases):
        raise MedmeldError(f"The dataset has no PET of {', '.join(sorted(missing))}. Check --participant-label.")
    return [case for case in cases if entities_of(case)["participant_id"] in wanted]


def visits_in(cases: Sequence[Case]) -> list[Case]:
    """Each later session's PET with the first whose name differs only in its session."""
    series: dict[str, list[Case]] = {}
    # Numbers are padded so that session 10 follows session 9.
    for case in sorted(cases, key=lambda case: re.sub(r"\d+", lambda digits: digits[0].zfill(20), case.name)):
        series.setdefault(re.sub("_ses-[^_]*", "", case.name), []).append(case)
    compared = []
    for first, *later in series.values():
        options = {"on": None if first.problem else first.anatomical, "modality": "PET"}
        compared += [Case(each.id, each.name, first.other, each.other, options, is_of_visits=True) for each in later]
    if not compared:
        raise MedmeldError("No participant has PETs of one name in two sessions. Pair the visits in a manifest.")
    return compared


def entities_of(case: Case) -> dict[str, str | None]:
    """The columns that say, in a cohort's table, which scan a row is of."""
    found = dict(part.partition("-")[::2] for part in case.name.split("_"))
    session = f"ses-{found['ses']}" if "ses" in found else None
    return {"participant_id": f"sub-{found['sub']}", "session_id": session, "tracer": found.get("trc")}


def derivative_names(case: Case, root: Path, *, has_own_template: bool = False) -> dict[str, str]:
    """Where each result of a case may go."""
    space = _contrast(case.anatomical)
    stem = f"{case.other.parent.relative_to(root).as_posix()}/{case.name}"
    standard = _OWN_SPACE if has_own_template else _DEFAULT_SPACE
    # Labels belong under anat, where a PET's own entities are not allowed, so those make up a description.
    subject, rest = re.findall(r"(sub-[^_]*(?:_ses-[^_]*)?)(.*)", case.name)[0]
    folder = case.other.parents[1].relative_to(root).as_posix()
    labels = f"{folder}/anat/{subject}_space-{space}_desc-{re.sub('[^0-9A-Za-z]', '', rest) or 'regions'}_dseg"
    return {
        "fused": f"{stem}_space-{space}_desc-fused_pet.nii.gz",
        "record": f"{stem}_space-{space}_desc-fused_pet.json",
        "registered": f"{stem}_space-{space}_desc-registered_pet.nii.gz",
        "sidecar": f"{stem}_space-{space}_desc-registered_pet.json",
        "transform": f"{stem}_from-pet_to-{space}_mode-image_xfm.tfm",
        "corrected": f"{stem}_space-{space}_desc-corrected_pet.nii.gz",
        "labels": f"{labels}.nii.gz",
        "names": f"{labels}.tsv",
        "standard": f"{stem}_space-{standard}_desc-registered_pet.nii.gz",
        "standard_transform": f"{stem}_from-pet_to-{standard}_mode-image_xfm.nii.gz",
        "report": f"{stem}_report.html",
        "preview": f"{stem}_preview.png",
    }


def write_sidecars(case: Case, root: Path, record: "Record", pet: "Layer", paths: dict[str, Path]) -> None:
    """Describe each image. The fused image's sidecar is also its run record."""
    anatomical, other = (f"bids:raw:{path.relative_to(root).as_posix()}" for path in (case.anatomical, case.other))
    common = {"Sources": [anatomical, other], "SpatialReference": anatomical, "SkullStripped": False}
    common |= _carried_on(case.other, pet)
    fused = {"Description": "PET fused with MRI: a picture, not a measurement.", **common, **record}
    registered = {"Description": "PET on the MRI's grid.", **common}
    if units := record["inputs"]["other"]["units"]:
        registered["Units"] = units
    _write_json(paths["record"], fused)
    _write_json(paths["sidecar"], registered)
    described: dict[str, dict[str, Any]] = {
        "corrected": registered
        | {"Description": "PET corrected for partial volumes by the RBV method.", "SkullStripped": True},
        "standard": registered | {"Description": "PET on the template's grid.", "SpatialReference": _TEMPLATE_PAGE},
        "labels": {"Description": "The brain's regions.", "Sources": [anatomical], "SpatialReference": anatomical},
    }
    if "standard" in paths and f"_space-{_OWN_SPACE}_" in paths["standard"].name:
        described["standard"]["SpatialReference"] = f"sha256:{record['parcellation']['template_sha256']}"
    for role in described.keys() & paths.keys():
        _write_json(beside(paths[role], ".json"), described[role])


def _carried_on(source: Path, pet: "Layer") -> dict[str, Any]:
    """The source's fields, with the times of the one frame that was made of those chosen."""
    from medmeld.io.volumes.sidecar import Sidecar

    sidecar = Sidecar.of(source)
    fields = {key: sidecar.fields[key] for key in _CARRIED_ON.split() if key in sidecar.fields}
    starts, durations = sidecar.numbers("FrameTimesStart"), sidecar.numbers("FrameDuration")
    if pet.frames and len(starts) == len(durations) == len(pet.frames.scan.durations):
        first, last = pet.frames.chosen[0], pet.frames.chosen[-1]
        fields |= {
            "FrameTimesStart": [starts[first]],
            "FrameDuration": [starts[last] + durations[last] - starts[first]],
        }
    # To divide by the dose at the same moment is to correct to the injection.
    if pet.image.units in ("SUV", "SUL") and "InjectionStart" in fields:
        fields |= {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": fields["InjectionStart"]}
    return fields


def describe_dataset(draft: Path, root: Path, output: Path) -> None:
    description = {
        "Name": "PET fused with MRI",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "medmeld", "Version": __version__}],
        "DatasetLinks": {"raw": _link(root.resolve(), output.resolve())},
    }
    _write_json(draft / "dataset_description.json", description)
    (draft / ".bidsignore").write_text(f"*.html\n*_preview.png\n*_xfm.*\nsummary.csv\nmeasurements.csv\n{PATTERN}\n")


def _link(root: Path, output: Path) -> str:
    return Path(os.path.relpath(root, output)).as_posix() if root.drive == output.drive else root.as_uri()


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _scans(folder: Path, pattern: str, suffix: str) -> list[Path]:
    found = (path for end in ("nii", "nii.gz") for path in folder.glob(f"{pattern}/sub-*_{suffix}.{end}"))
    return sorted(path for path in found if not _NOT_MAGNITUDE.search(path.name))


def _contrast(path: Path) -> str:
    return path.name.rpartition("_")[2].partition(".")[0]


def _find_mri(root: Path, pet: Path) -> tuple[Path, str]:
    """The MRI for a PET scan, or why there is none."""
    subject = root / pet.relative_to(root).parts[0]
    for folder, pattern in ((pet.parents[1], "anat"), (subject, "**/anat")):
        for contrast in _CONTRASTS:
            found = _scans(folder, pattern, contrast)
            if len({path.parent for path in found}) > 1:
                return subject, f"{subject.name} has MRI in several sessions but not this one. Pair them in a manifest."
            if found:
                return found[0], ""
    return subject, f"{subject.name} has no {', '.join(_CONTRASTS)} scan in anat. Add one."
