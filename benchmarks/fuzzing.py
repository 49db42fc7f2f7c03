"""Coverage-guided fuzzing of our own readers, from generated files. Needs `pip install atheris`, on Linux.

    python -m benchmarks.fuzzing {dicom,volumes,regions,transforms} FOLDER [-max_total_time=600]

A reader must give a result or a MedmeldError; or a MemoryError, which the command words, for a volume that is within
the limits but over the memory cap. Any other exception, or a hang, leaves its input in FOLDER.
"""

import operator
import resource
import sys
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import atheris
import numpy as np

MEMORY_BYTES = 3 * 2**30
COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge  # in CPython's order

# Numba cannot compile instrumented functions.
COMPILED = ["medmeld.regions.polygons", "medmeld.space.kernels", "medmeld.space.layout"]
with atheris.instrument_imports(include=["medmeld"], exclude=COMPILED):
    import medmeld
    from medmeld.core.geometry import Geometry
    from medmeld.io.dicom import series  # noqa: F401
    from medmeld.io.dicom.export import write_dicom
    from medmeld.io.dicom.objects import Title
    from medmeld.io.dicom.registration import write_registration
    from medmeld.io.volumes import (
        metaimage,  # noqa: F401
        nifti,  # noqa: F401
        nrrd,  # noqa: F401
    )
    from medmeld.regions import rtstruct, seg  # noqa: F401
    from medmeld.space.itk import save_transform
    from medmeld.space.transforms import Affine, DisplacementField
    from medmeld.study.measure import measure
    from medmeld.system.threads import thread_limit
    from tests.io.scanners import enhanced, image, item, ramp
    from tests.regions.drawing import block, scan, structure_set

SCAN = scan()
SMALL = medmeld.Image(ramp(3, 4, 5), np.diag([2.0, 2, 3, 1]), "NM", "Bq/ml")


def dicom_seeds(folder):
    tracer = item(
        RadionuclideTotalDose=3e8, RadionuclideHalfLife=6586, RadiopharmaceuticalStartDateTime="20250102100000+0100"
    )
    pet = {"Units": "BQML", "DecayCorrection": "NONE", "PatientWeight": 70, "ActualFrameDuration": 60000}
    pet |= {"AcquisitionDateTime": "20250102110000+0100", "RadiopharmaceuticalInformationSequence": [tracer]}
    places = [(0, 0, 0), (0, 0, 2), (0, 1, 5)]
    datasets = image(ramp(1)[0], RescaleIntercept=-1024), enhanced(ramp(3), places, modality="PT", **pet)
    for number, dataset in enumerate(datasets):
        dataset.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    write_dicom(SMALL, folder / "spect", in_own_class=True)


def volume_seeds(folder):
    for name in ("a.mha", "a.nrrd", "a.nii"):
        medmeld.save(SMALL, folder / name)
    header = b"NDims = 2\nDimSize = 2 2\nElementType = MET_UCHAR\nBinaryData = False\nElementDataFile = LOCAL\n"
    (folder / "b.mha").write_bytes(header + b"1 2 3 4")


def region_seeds(folder):
    drawn = medmeld.load_regions(structure_set(folder / "rs", {"a": block(1, 3, (0, 3, 6)), "b": block(2, 3, (3,))}))
    with tempfile.TemporaryDirectory() as other:
        grid = write_dicom(medmeld.Image(SMALL.data, np.diag([-1.0, -1, 3, 1])), Path(other) / "ct")
    for name in ("dicom", "a.seg.nrrd"):
        medmeld.save_regions(medmeld.Regions(drawn.regions), folder / name, grid)


def transform_seeds(folder):
    field = DisplacementField(np.ones((2, 2, 2, 3)), Geometry((2, 2, 2), np.diag([6.0, 8, 12, 1])))
    for name, transform in (("matrix", Affine(np.eye(4))), ("field", field)):
        save_transform(transform, folder / f"{name}.tfm")
        write_registration(transform, SMALL, SMALL, folder / f"{name}.dcm", Title(1, "seed"))
    save_transform(field, folder / "field.nii")


TARGETS = {
    "dicom": (dicom_seeds, lambda path: medmeld.load(path, frame=0)),
    "volumes": (volume_seeds, lambda path: medmeld.load(path, frame=0)),
    "regions": (region_seeds, lambda path: measure(SCAN, path, allow_different_patients=True)),
    "transforms": (transform_seeds, lambda path: medmeld.resample(SMALL, SMALL, path)),
}


@cache
def leave_arrays_untraced():
    """Atheris 3.0 never frees the result of comparing arrays. Call this once fuzzing has set its tracer."""
    trace = atheris._trace_cmp

    def compare(left, right, kind, *place):
        is_array = isinstance(left, np.ndarray) or isinstance(right, np.ndarray)
        return COMPARISONS[kind](left, right) if is_array else trace(left, right, kind, *place)

    atheris._trace_cmp = compare


def main():
    program, target, folder, *flags = sys.argv
    (write_seeds, read), corpus = TARGETS[target], Path(folder) / target
    if not corpus.exists():
        corpus.mkdir(parents=True)
        write_seeds(corpus)
    path = Path(folder) / f"{target}.input"

    def attempt(content):
        leave_arrays_untraced()
        path.write_bytes(content)
        with suppress(medmeld.MedmeldError, MemoryError), thread_limit(1), warnings.catch_warnings(action="ignore"):
            read(path)

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    limits = f"-rss_limit_mb={MEMORY_BYTES >> 20}", "-timeout=60", f"-artifact_prefix={folder}/{target}-"
    atheris.Setup([program, str(corpus), *limits, *flags], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
