"""Seeded pairs of scans whose true alignment is known, for calibrating and testing registration."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pydicom
from scipy import ndimage
from scipy.spatial.transform import Rotation

import medmeld
from benchmarks.timing import SHARED
from medmeld.core.geometry import pose_matrix
from medmeld.phantom import Tissue
from medmeld.space.transforms import DisplacementField, as_transform, node_positions

TO_RAS = np.array([-1, -1, 1])
# Uptake by tissue, and elsewhere in the head, for tracers that show little anatomy.
SPARSE_TRACERS = {
    "dopamine transporter": ({Tissue.NUCLEI: 8, Tissue.GREY: 1, Tissue.WHITE: 0.9, Tissue.CEREBELLUM: 0.9}, 0.4),
    "amino acid": ({Tissue.LESION: 5, Tissue.GREY: 1, Tissue.WHITE: 0.7, Tissue.CSF: 0.3, Tissue.BONE: 0.3}, 0.9),
    "amyloid": ({Tissue.WHITE: 2.2, Tissue.GREY: 1.1, Tissue.NUCLEI: 1.4, Tissue.CEREBELLUM: 1.2}, 0.5),
    "receptor ligand": ({Tissue.LESION: 20, Tissue.MUSCLE: 0.6, Tissue.MARROW: 0.6, Tissue.FAT: 0.4}, 0.05),
}


@dataclass(frozen=True)
class Trial:
    """`truth` leads from `fixed` to `moving`, and is `None` if nothing should. `points` fill a tumour, if any."""

    fixed: medmeld.Image
    moving: medmeld.Image
    truth: object
    points: np.ndarray | None = None

    def error_mm(self, transform):
        points = body_points(self.fixed) if self.points is None else self.points
        right = as_transform(self.truth).map_points(points)
        seen = self.moving.geometry.contains(right)
        return float(np.linalg.norm(as_transform(transform).map_points(points) - right, axis=1)[seen].mean())


def body_points(image):
    sample = image.data[::3, ::3, ::3]
    return image.geometry.to_world(3 * np.argwhere(sample > sample.mean()))


def error_mm(fixed, transform, truth):
    """The mean distance between two transforms over the body in `fixed`."""
    points = body_points(fixed)
    first, second = (as_transform(each).map_points(points) for each in (transform, truth))
    return float(np.linalg.norm(first - second, axis=1).mean())


def random_move(image, random, mm, degrees):
    """A shift of this length and a turn by this angle about the scan's centre, in random directions."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    return pose_matrix(turn, image.geometry.centre, image.geometry.centre + mm * direction)


def random_bend(image, random, mm):
    """A smooth field whose displacements are about this long. It is a curl, so it keeps volumes."""
    nodes = image.geometry.reduced(np.maximum(1, np.rint(6 / image.geometry.spacing)).astype(int))
    nodes = nodes.cropped(np.full(3, -2), np.add(nodes.shape, 4))
    margin = np.ceil(60 / nodes.spacing).astype(int)
    noise = random.normal(size=(3, *(nodes.shape + 2 * margin)))
    potential = ndimage.gaussian_filter(noise, (0, *(35 / nodes.spacing)), mode="wrap")
    slopes = np.array(np.gradient(potential, *nodes.spacing, axis=(1, 2, 3)))[..., *map(slice, margin, -margin)]
    curl = np.stack([slopes[axis - 2, axis - 1] - slopes[axis - 1, axis - 2] for axis in range(3)], axis=-1)
    return DisplacementField(curl @ nodes.directions.T * mm / np.linalg.norm(curl, axis=-1).mean(), nodes)


def moved_header(image, move):
    return replace(image, affine=move @ image.affine)


def moved_voxels(image, move):
    return replace(medmeld.resample(image, image, move, inverse=True), coverage=None)


def crop(image, slices):
    affine = image.affine.copy()
    affine[:, 3] = affine @ [*(each.start or 0 for each in slices), 1]
    return replace(image, data=image.data[slices], affine=affine)


def in_one_frame(*images):
    return [replace(image, header={"FrameOfReferenceUID": "1.2.3"}) for image in images]


def blurred(image, fwhm_mm, random, noise=0.15):
    """A PET as a poorer camera would see it. `noise` is a share of the usual uptake."""
    deviations = fwhm_mm / 2.355 / image.geometry.spacing
    smooth = ndimage.gaussian_filter(image.data.astype(np.float32), deviations)
    grain = ndimage.gaussian_filter(random.standard_normal(image.shape, np.float32), 0.6 * deviations)
    usual = smooth[smooth > smooth.mean()].mean()
    return replace(image, data=(smooth + noise * np.sqrt(usual * smooth.clip(0)) * grain / grain.std()).clip(0))


def with_tracer(head, name, random):
    """A generated head's PET with another tracer, in the MRI's world."""
    hot, elsewhere = SPARSE_TRACERS[name]
    uptake = np.float32([0, *(hot.get(tissue, elsewhere) for tissue in list(Tissue)[1:])])
    pet = moved_header(head.pet, np.linalg.inv(head.transform))
    activity = medmeld.resample(medmeld.Image(uptake[head.labels], head.mri.affine, "PT"), pet)
    return blurred(replace(activity, coverage=None), random.uniform(5, 12), random)


def with_holder(ct, random):
    """A head CT in a curved holder, above a couch."""
    data = np.pad(ct.data, ((14, 14), (24, 4), (0, 0)), constant_values=-1000)
    grid = ct.geometry.cropped(np.array([-14, -24, 0]), data.shape)
    x, y = ((np.arange(data.shape[axis]) * grid.spacing[axis] + grid.affine[axis, 3]) for axis in range(2))
    radius = np.hypot(x[:, None], y - random.uniform(-16, -8))
    shell = (np.abs(radius - random.uniform(96, 102)) < 2.5) & (y < random.uniform(-10, 30)) | (np.abs(y + 135) < 4)
    data[shell[..., None] & (data < -900)] = random.uniform(0, 500)
    return replace(ct, data=data, affine=grid.affine)


def slab(image, random):
    """From 30 to 80 mm of the body, cut along any axis. A third are the top of the head."""
    axis, is_top = (2, True) if random.random() < 1 / 3 else (random.integers(3), False)
    filled = np.flatnonzero((image.data > image.data.mean()).mean(axis=tuple({0, 1, 2} - {axis})) > 0.03)
    count = round(random.uniform(50 if is_top else 30, 80) / image.spacing[axis])
    first = filled[-1] - count if is_top else random.integers(filled[0], filled[-1] - count)
    return crop(image, tuple(slice(first, first + count) if each == axis else slice(None) for each in range(3)))


def contour_centres(path):
    """The centre of each structure's box."""
    structures = pydicom.dcmread(path).ROIContourSequence
    outlines = [np.concatenate([each.ContourData for each in one.ContourSequence]).reshape(-1, 3) for one in structures]
    return np.array([(points.min(axis=0) + points.max(axis=0)) / 2 for points in outlines]) * TO_RAS


def pushed(image, centre, shift, radius_mm):
    """A field that moves the tissue at `centre` by `shift`, and fades like a Gaussian. It changes volumes."""
    nodes, offsets = _around(image, centre)
    return DisplacementField(shift * np.exp(-0.5 * np.square(offsets / radius_mm).sum(-1, keepdims=True)), nodes)


def grown(image, centre, radius_mm, factor):
    """To an earlier scan, from one in which a ball has grown by `factor` in volume and moved the rest aside."""
    nodes, offsets = _around(image, centre)
    cubed = np.linalg.norm(offsets, axis=-1, keepdims=True) ** 3 + 1e-9
    earlier = cubed - (factor - 1) * np.minimum(cubed / factor, radius_mm**3)
    return DisplacementField(offsets * (np.cbrt(earlier / cubed) - 1), nodes)


def _around(image, centre):
    nodes = image.geometry.reduced(np.maximum(1, np.rint(3 / image.geometry.spacing)).astype(int))
    return nodes, node_positions(nodes) - centre


def scanned_again(image, field, random):
    """A scan whose points lie in `image` where `field` says, with new noise."""
    again = medmeld.resample(replace(image, data=image.data.astype(np.float32)), image, field)
    level = random.uniform(5, 25) if image.units == "HU" else random.uniform(0.01, 0.05) * np.quantile(image.data, 0.99)
    return replace(again, data=again.data + np.float32(level) * random.standard_normal(image.shape, np.float32))


@cache
def volume(path):
    return replace(medmeld.load(SHARED / "data" / path), header={})


def sarcomas():
    return sorted(path.name for path in (SHARED / "data/tumours").glob("STS_*"))


def sarcoma(name, kind):
    return volume(f"tumours/{name}/{kind}.nii.gz")
