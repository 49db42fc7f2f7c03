"""A real whole-body PET/CT, as its scanner exported it.

The reference copy of the CT was reduced to 256 pixels, and its air was flattened. Here it is enlarged to 512 again and
given back the finest noise, so that it is as large and as hard to compress as the original.
"""

import zipfile

import cv2
import numpy as np
import pydicom

from benchmarks.timing import SHARED

SOURCE = SHARED / "data/volumes/body-pet-ct"
NOISE_HU = 10


def body_series(folder):
    """The folders of the CT and the PET, which are written if they are not there."""
    ct, pet = folder / "ct", folder / "pet"
    if not ct.exists():
        for series in (ct, pet):
            zipfile.ZipFile(SOURCE / f"{series.name}.zip").extractall(series)
        random = np.random.default_rng(0)
        for path in sorted(ct.iterdir()):
            _enlarge(pydicom.dcmread(path), random).save_as(path)
    return ct, pet


def _enlarge(dataset, random):
    values = cv2.resize(dataset.pixel_array.astype(np.float32), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    values += NOISE_HU * random.standard_normal(values.shape, np.float32)
    spacing, directions = np.array(dataset.PixelSpacing) / 2, np.reshape(dataset.ImageOrientationPatient, (2, 3))
    corner = np.array(dataset.ImagePositionPatient) - spacing[::-1] @ directions / 2
    dataset.PixelSpacing, dataset.ImagePositionPatient = spacing.round(6).tolist(), corner.round(4).tolist()
    dataset.Rows, dataset.Columns = values.shape
    dataset.PixelData = values.clip(0).round().astype("<i2").tobytes()
    return dataset
