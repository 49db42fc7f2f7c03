"""Drawing the tissues of a head that depicts nobody. Sizes and places are in RAS+ millimetres, chosen by eye."""

from enum import IntEnum
from typing import Any

import numpy as np
from scipy import ndimage

Triple = tuple[float, float, float]

LESION_CENTRE = (29.0, -31.0, 12.0)  # This is in the white matter of the right hemisphere.


class Tissue(IntEnum):
    """The labels of `Phantom.labels`. The first four are those that `segment` gives."""

    AIR = 0
    CSF = 1
    GREY = 2
    WHITE = 3
    NUCLEI = 4
    CEREBELLUM = 5
    LESION = 6
    BONE = 7
    MARROW = 8
    FAT = 9
    MUSCLE = 10
    EYE = 11


class Head:
    """Paints tissues from the outside in. A shape is its signed distance in millimetres, negative inside."""

    def __init__(self, shape: tuple[int, ...], affine: np.ndarray, random: np.random.Generator) -> None:
        self.random = random
        self.voxel_mm = float(affine[0, 0])
        self.labels = np.zeros(shape, np.uint8)
        self.axes = [(affine[axis, 3] + self.voxel_mm * np.arange(shape[axis])).astype(np.float32) for axis in range(3)]
        self.x, self.y, self.z = np.ix_(*self.axes)
        # As in most people, the right frontal and the left occipital lobes reach across the midline.
        self.across = self.x + 2.5 * (self.y / 80) ** 3
        self.side = np.abs(self.across)

    def draw(self, lesion_mm: float) -> np.ndarray:
        narrowing = 1 + 0.0013 * self.y
        vault = self.ellipsoid((0, -6, 14), (67, 85, 57), side=self.side * narrowing)
        vault = -_smooth_union(-vault, self.z + 18 - 0.13 * self.y - 10 * np.tanh((self.y - 25) / 12).clip(0), 10)
        cerebrum = _smooth_union(vault, self.ellipsoid((40, -4, -17), (23, 42, 20), tilt=-0.2), 8)
        cerebellum = self.ellipsoid((19, -54, -38), (30, 28, 20))
        stem = _smooth_union(
            self.ellipsoid((0, -26, -45), (8, 8, 70), tilt=2.9), self.ellipsoid((0, -17, -33), (14, 12, 14)), 4
        )
        cavity = _smooth_union(_smooth_union(cerebrum, cerebellum, 14), stem, 10) - 2
        self.draw_outside(cavity)
        self.paint(cavity < 0, Tissue.CSF)
        self.draw_cerebellum(np.maximum(cerebellum, 1.5 - cerebrum))
        self.draw_cerebrum(cerebrum)
        self.paint((stem < 0) & (self.z < -4), Tissue.WHITE)
        self.draw_deep_structures()
        self.paint(self.inside(LESION_CENTRE, (lesion_mm / 2,) * 3, side=self.x), Tissue.LESION)
        return self.labels

    def draw_outside(self, cavity: np.ndarray) -> None:
        face = _smooth_union(
            self.ellipsoid((0, 36, -48), (60, 54, 62)), self.ellipsoid((0, -20, -85), (52, 52, 60)), 16
        )
        face = _smooth_union(face, self.ellipsoid((29, 66, -22), (20, 18, 18)), 8)
        face = _smooth_union(face, self.ellipsoid((0, 92, -42), (9, 12, 24), tilt=0.35), 8)
        skin = _smooth_union(cavity - 12.5, face, 14)
        skin = _smooth_union(skin, self.ellipsoid((77, -12, -30), (5, 13, 24)), 3)
        self.paint(skin < 0, Tissue.MUSCLE)
        self.paint((skin < -1.8) & (skin > -5.5), Tissue.FAT)
        self.paint((skin < -5) & (cavity > 9) & (np.abs(self.waves(48)) < 0.12), Tissue.FAT)
        self.paint((cavity < 6.5) & (self.z > -66), Tissue.BONE)
        self.paint((np.abs(cavity - 3.4) < 1.1) & (self.z > -66), Tissue.MARROW)
        self.paint((np.abs(cavity - 4) < 3.5) & (self.z < -70) & (np.sin(self.z / 2.7) > -0.5), Tissue.MARROW)
        orbit = self.ellipsoid((30, 60, -22), (17, 24, 16), turn=-0.3)
        self.paint((orbit < 2) & (self.y < 66), Tissue.BONE)
        self.paint((orbit < 0) & (skin < -1.5) & (cavity > 1.5), Tissue.FAT)
        self.paint(self.inside((27, 52, -21), (2.5, 20, 2.5), turn=-0.35), Tissue.MUSCLE)
        self.paint(self.inside((31, 68, -22), (12, 12, 12)), Tissue.EYE)
        self.paint(self.inside((31, 76, -22), (4.5, 2.2, 4.5)), Tissue.MUSCLE)
        sinuses = np.minimum(self.ellipsoid((26, 56, -54), (12, 16, 12)), self.ellipsoid((4, 56, -44), (2.5, 26, 14)))
        self.paint(sinuses < 1.8, Tissue.BONE)
        self.paint((sinuses < 0) | self.inside((0, 16, -78), (11, 7, 32)), Tissue.AIR)

    def draw_cerebellum(self, surface: np.ndarray) -> None:
        self.paint(surface < 0, Tissue.CEREBELLUM)
        folia = np.sin(17 * np.arctan2(self.z + 36, -34 - self.y) + self.side / 7)
        self.paint((surface < 0) & (surface > -6) & (folia < -0.85), Tissue.CSF)
        self.paint((surface < -4) & (folia > 0.7), Tissue.WHITE)
        self.paint(self.inside((15, -44, -36), (11, 18, 7), turn=0.6), Tissue.WHITE)

    def draw_cerebrum(self, surface: np.ndarray) -> None:
        callosum = self.ellipsoid((0, -5, 6), (400, 38, 24), side=np.zeros(1, np.float32))
        fissure = np.maximum(self.side - 0.9, -callosum)
        depth = -np.maximum(surface, -fissure)
        # Sulci are the zeros of a random field. Reading it on one shell makes them run inwards.
        inside = np.nonzero(depth > 0)
        points = np.stack([axis[index] for axis, index in zip(self.axes, inside, strict=True)], axis=1)
        centre = np.array([0, -6, 6], np.float32) + np.sign(points[:, :1]) * np.array([20, 0, 0], np.float32)
        radius = np.linalg.norm((points - centre) / np.array([40, 76, 52], np.float32), axis=1, keepdims=True)
        shell = centre + (points - centre) * np.maximum(radius, 0.1) ** -0.68
        voxels = ((shell - [axis[0] for axis in self.axes]) / self.voxel_mm).T
        field = self.waves(25)
        slope = np.sqrt(sum(np.square(part) for part in np.gradient(field, self.voxel_mm)))
        to_sulcus = np.abs(ndimage.map_coordinates(field / (slope + 0.03), voxels, order=1, mode="nearest"))
        reach = 15 + 3.5 * self.waves(60)[inside] - 5 * (-fissure > surface)[inside]
        to_sulcus = np.hypot(to_sulcus, (depth[inside] - reach).clip(0))
        below_pia = _smooth_union(depth[inside], to_sulcus - 0.45, 2.5)
        self.labels[inside] = np.select([below_pia < 0, below_pia < 2.7], [Tissue.CSF, Tissue.GREY], Tissue.WHITE)

    def draw_deep_structures(self) -> None:
        self.paint(self.inside((0, -5, 8), (31, 38, 21)), Tissue.WHITE)
        thalamus = (10, -17, 6), (9.5, 15, 11), 0.25
        caudate = (13, 15, 10), (5.5, 10, 9), 0.1
        putamen = (26, 3, 5), (6.5, 18, 13), 0.25
        for centre, radii, turn in (thalamus, caudate, putamen):
            self.paint(self.inside(centre, radii, turn=turn), Tissue.NUCLEI)
        # The left lateral ventricle is the larger.
        swelling = np.where(self.across < 0, np.float32(0.9), np.float32(0))
        ventricles = _smooth_union(
            self.ellipsoid((7, -6, 20), (5.5, 30, 5), turn=0.12),
            self.ellipsoid((7, 21, 13), (3.5, 10, 8), turn=-0.55),
            4,
        )
        ventricles = _smooth_union(ventricles, self.ellipsoid((19, -41, 12), (4.5, 15, 8), turn=0.4), 6)
        self.paint((ventricles < swelling) & (self.side > 0.7), Tissue.CSF)
        self.paint(self.inside((0, -8, 3), (1.8, 15, 9)), Tissue.CSF)
        self.paint(self.inside((0, -35, -34), (6, 3.5, 8)), Tissue.CSF)

    def paint(self, where: np.ndarray, tissue: Tissue) -> None:
        np.copyto(self.labels, np.uint8(tissue), where=where)

    def ellipsoid(self, centre: Triple, radii: Triple, **pose: Any) -> np.ndarray:
        x, y, z = self.squares(centre, radii, **pose)
        level = np.sqrt(x + y + (z + 1e-9))
        return level * (level - 1) / np.sqrt(x / radii[0] ** 2 + y / radii[1] ** 2 + (z / radii[2] ** 2 + 1e-12))

    def inside(self, centre: Triple, radii: Triple, **pose: Any) -> np.ndarray:
        """Where `ellipsoid` is negative, at a fraction of its cost."""
        x, y, z = self.squares(centre, radii, **pose)
        return x + y < 1 - z

    def squares(
        self, centre: Triple, radii: Triple, *, turn: float = 0, tilt: float = 0, side: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The terms of an ellipsoid on each side of the midline, turned or tilted (as in nodding) by radians."""
        x, y, z = (self.side if side is None else side) - centre[0], self.y - centre[1], self.z - centre[2]
        if turn:
            x, y = _rotated(x, y, turn)
        if tilt:
            y, z = _rotated(y, z, tilt)
        return (x / radii[0]) ** 2, (y / radii[1]) ** 2, (z / radii[2]) ** 2

    def waves(self, wavelength: float, count: int = 48) -> np.ndarray:
        """A random field of unit variance: plane waves of about one wavelength, in all directions."""
        directions = self.random.standard_normal((3, count))
        directions *= self.random.uniform(0.8, 1.2, count) * 2 * np.pi / wavelength / np.linalg.norm(directions, axis=0)
        x, y, z = (np.outer(axis, numbers) for axis, numbers in zip(self.axes, directions, strict=True))
        in_plane = (x[:, None] + y + self.random.uniform(0, 2 * np.pi, count)).astype(np.float32)
        across = np.concatenate([np.cos(in_plane), -np.sin(in_plane)], axis=2) * (2 / count) ** 0.5
        return np.einsum("ijw,wk->ijk", across, np.ascontiguousarray(np.vstack([np.cos(z.T), np.sin(z.T)]), np.float32))


def _rotated(first: np.ndarray, second: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    return cosine * first + sine * second, cosine * second - sine * first


def _smooth_union(first: np.ndarray, second: np.ndarray, reach: float) -> np.ndarray:
    """The union of two shapes, with the crease between them filled in."""
    return np.minimum(first, second) - (reach - np.abs(first - second)).clip(0) ** 2 / (4 * reach)
