"""What makes a series a CT, an MR, a PET or a SPECT that other software takes as one (DICOM PS3.3 A.3 to A.5, A.21)."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydicom import Dataset, uid

from medmeld.core.dosing import UNDATED, is_dated
from medmeld.core.image import Image
from medmeld.io.dicom.objects import code, decimals, fill, item, valid
from medmeld.io.dicom.suv import TRACER_CODES
from medmeld.io.uptake import LEAN_MASS, Timing, bq_per_ml, dosing_of, timing_of, uptake_seconds

OWN_CLASSES = {
    "CT": uid.CTImageStorage,
    "MR": uid.MRImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "NM": uid.NuclearMedicineImageStorage,
}
_PET_UNITS = {"SUV": "GML", "SUL": "GML", "Bq/ml": "BQML", "counts": "CNTS", "counts/s": "CPS"}
_PET_UNITS |= {"proportional counts": "PROPCNTS", "proportional counts/s": "PROPCPS"}
_UCUM_CODES = {
    "": "1",
    "counts": "{counts}",
    "counts/s": "{counts}/s",
    "SUV": "g/ml{SUVbw}",
    "SUL": "g/ml{SUVlbm(Janma)}",
}
# Rounding an MR that reaches this high to whole numbers loses less than its noise.
_LEAST_WHOLE_MR = 255


def has_own_class(image: Image) -> bool:
    return image.modality in OWN_CLASSES and not image.is_colour and (image.modality != "CT" or image.units == "HU")


def for_own_class(image: Image) -> Image:
    """`image` in the values that its own class holds best.

    Planning systems expect whole numbers in CT and MR, and work a PET's SUV out themselves from Bq/ml.
    """
    if image.modality == "CT" or (image.modality == "MR" and not image.units and image.data.max() >= _LEAST_WHOLE_MR):
        return replace(image, data=np.rint(image.data) if image.data.dtype.kind == "f" else image.data)
    if image.modality != "PT":
        return image
    scale, dosing, seconds = bq_per_ml(image.units), dosing_of(image), uptake_seconds(image)
    if image.units in ("SUV", "SUL") and seconds is not None:
        scale = dosing.body_weight_ratio(LEAN_MASS if image.units == "SUL" else "BW") / dosing.suv_per_bq_ml(seconds)
    return replace(image, data=image.data * np.float32(scale), units="Bq/ml") if scale else image


def describe(dataset: Dataset, image: Image) -> None:
    """Add the modules of the image's own class. Those of patient, study, pixels and place are already there."""
    {"CT": _ct, "MR": _mr, "PT": _pet, "NM": _spect}[image.modality](dataset, image)


def _terms(image: Image, keyword: str, *default: str) -> list[str]:
    return [valid(keyword, term) for term in image.header.get(keyword, default)]


def _number(image: Image, keyword: str) -> list[str] | None:
    return decimals([image.header[keyword]]) if keyword in image.header else None


def _ct(dataset: Dataset, image: Image) -> None:
    dataset.ImageType.append("AXIAL")
    fill(dataset, {"KVP": _number(image, "KVP"), "AcquisitionNumber": None})
    dataset.PatientPosition = _terms(image, "PatientPosition")[:1]


def _mr(dataset: Dataset, image: Image) -> None:
    dataset.ImageType.append("MPR")
    dataset.PatientPosition = _terms(image, "PatientPosition")[:1]
    known = [term for term in _terms(image, "ScanningSequence") if term in ("SE", "IR", "GR", "EP")]
    dataset.ScanningSequence = known or "RM"
    dataset.SequenceVariant = _terms(image, "SequenceVariant", "NONE")
    for keyword in ("RepetitionTime", "EchoTime", *["InversionTime"] * ("IR" in known)):
        setattr(dataset, keyword, _number(image, keyword))
    fill(dataset, dict.fromkeys(("ScanOptions", "MRAcquisitionType", "EchoTrainLength")))
    # The class has no rescale, so there is one only where the values need it.
    if (dataset.RescaleSlope, dataset.RescaleIntercept) == (1, 0):
        del dataset.RescaleSlope, dataset.RescaleIntercept, dataset.RescaleType


def _nuclear(dataset: Dataset, image: Image) -> Dataset:
    """What PET and SPECT share. Returns the tracer's item."""
    dataset.ImageType = ["DERIVED", "PRIMARY"]
    dataset.CorrectedImage = _terms(image, "CorrectedImage")
    dataset.PatientOrientationCodeSequence, dataset.PatientGantryRelationshipCodeSequence = [], []
    for keyword in ("PatientWeight", "PatientSize"):
        setattr(dataset, keyword, _number(image, keyword))
    tracer = item(RadionuclideCodeSequence=[])
    fill(tracer, {keyword: [code(*image.header[keyword])] for keyword in TRACER_CODES if keyword in image.header})
    tracer.Radiopharmaceutical = valid("Radiopharmaceutical", image.header.get("Radiopharmaceutical", ""))
    dataset.RadiopharmaceuticalInformationSequence = [tracer]
    return tracer


def _pet(dataset: Dataset, image: Image) -> None:
    tracer = _nuclear(dataset, image)
    del dataset.RescaleType
    attributes: dict[str, Any] = {
        "Units": _PET_UNITS.get(image.units, "NONE"),
        "SeriesType": ["STATIC", "IMAGE"],
        "CountsSource": "EMISSION",
        "NumberOfSlices": image.shape[2],
        "FrameReferenceTime": 0,
        "DecayCorrection": "NONE",
        **dict.fromkeys(("CollimatorType", "AcquisitionDate", "AcquisitionTime", "ActualFrameDuration")),
    }
    if attributes["Units"] == "GML":
        attributes |= {"SUVType": LEAN_MASS if image.units == "SUL" else "BW", "DecayCorrection": "ADMIN"}
    timing = timing_of(image)
    attributes |= _describe_timing(tracer, timing) if timing else {}
    corrections = _terms(image, "CorrectedImage")
    if attributes["DecayCorrection"] != "NONE":
        attributes["DecayFactor"] = 1
        # A source that names no corrections was taken to have the one that a PET of any use has.
        attributes["CorrectedImage"] = list(dict.fromkeys([*(corrections or ["ATTN"]), "DECY"]))
    fill(dataset, attributes)


def _describe_timing(tracer: Dataset, timing: Timing) -> dict[str, Any]:
    """Fill in the tracer's dose and times, and return those of the series."""
    numbers = {"RadionuclideTotalDose": 1e6 * (timing.dose_mbq or 0), "RadionuclideHalfLife": timing.half_life_s}
    fill(tracer, {keyword: decimals([number]) for keyword, number in numbers.items() if number})
    if timing.injected and is_dated(timing.injected):
        tracer.RadiopharmaceuticalStartDateTime = f"{timing.injected:%Y%m%d%H%M%S.%f}"
    if time := (timing.injected if timing.injected_at is None else UNDATED + timing.injected_at):
        tracer.RadiopharmaceuticalStartTime = f"{time:%H%M%S.%f}"
    attributes: dict[str, Any] = {}
    if timing.correction in ("START", "ADMIN"):
        attributes["DecayCorrection"] = timing.correction
    if timing.scanned:
        # Readers differ in which of these times they take, so all are the one that the values are corrected to.
        for kind in ("Series", "Acquisition") if timing.correction == "START" or timing.seconds else ("Series",):
            attributes[f"{kind}Time"] = f"{timing.scanned:%H%M%S.%f}"
            attributes |= {f"{kind}Date": f"{timing.scanned:%Y%m%d}"} if is_dated(timing.scanned) else {}
    return attributes | ({"ActualFrameDuration": round(1000 * timing.seconds)} if timing.seconds else {})


def _spect(dataset: Dataset, image: Image) -> None:
    """One object holds every slice. Its place is its detector's, and its scale a mapping."""
    _nuclear(dataset, image)
    count, is_signed = image.shape[2], dataset.PixelRepresentation
    units = _UCUM_CODES.get(image.units, image.units)
    mapping = item(
        RealWorldValueSlope=float(dataset.RescaleSlope),
        RealWorldValueIntercept=float(dataset.RescaleIntercept),
        LUTExplanation="Value",
        LUTLabel="Value",
        MeasurementUnitsCodeSequence=[code(units, "UCUM", image.units or "no units")],
    )
    for end, value in zip(("First", "Last"), (-(2**15), 2**15 - 1) if is_signed else (0, 2**16 - 1), strict=True):
        mapping.add_new(f"RealWorldValue{end}ValueMapped", "SS" if is_signed else "US", value)
    place = {keyword: dataset.pop(keyword).value for keyword in ("ImagePositionPatient", "ImageOrientationPatient")}
    del dataset.RescaleSlope, dataset.RescaleIntercept, dataset.RescaleType
    dataset.ImageType += ["RECON TOMO", "EMISSION"]
    # A negative spacing stacks the slices against the normal.
    dataset.SpacingBetweenSlices = decimals([image.spacing[2] * np.sign(np.linalg.det(image.voxel_to_world))])
    attributes = {
        "RealWorldValueMappingSequence": [mapping],
        "DetectorInformationSequence": [item(CollimatorType=None, **place)],
        "NumberOfFrames": count,
        "NumberOfSlices": count,
        "FrameIncrementPointer": "SliceVector",
        "SliceVector": list(range(1, count + 1)),
        **dict.fromkeys(("NumberOfEnergyWindows", "NumberOfDetectors", "NumberOfRotations"), 1),
        **dict.fromkeys(("EnergyWindowInformationSequence", "RotationInformationSequence", "CountsAccumulated")),
    }
    fill(dataset, attributes)
