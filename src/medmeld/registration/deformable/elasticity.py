"""The energy of deformed tissue. Turning it costs nothing, and changing its shape or volume costs by its kind."""

from typing import Any, NamedTuple

import numpy as np

from medmeld.system.compiled import fast_kernel

_CRUSHED_VOLUME = 0.35  # Below this share of its volume even air resists, so that no cell comes near to folding.
_CRUSH_STIFFNESS = 30.0  # This bulk modulus stops a cell that tissue alone would let collapse.


class Moduli(NamedTuple):
    """At each node, the resistance to a change of shape or volume, to curvature over a unit length, and to moving."""

    shear: np.ndarray
    bulk: np.ndarray
    bending: np.ndarray
    anchor: np.ndarray


class Elasticity:
    """A St Venant-Kirchhoff solid with penalties on its volume and its curvature, on a grid of nodes.

    Strain is taken by forward and by backward differences, so that no checkerboard goes free. Each node is also
    tied to where it starts, ever more loosely beyond `reach_mm`. Without that, a limb slides along its own axis.
    """

    def __init__(self, spacing: np.ndarray, moduli: Moduli, unit_mm: float, reach_mm: float) -> None:
        shear, bulk, bending, anchor = moduli
        self._anchor, self._reach_mm = anchor.astype(np.float32).reshape(-1), float(reach_mm)
        self._per_mm = (1 / spacing).astype(np.float32)
        # About the diagonal of the energy's Hessian, times a cell's area.
        self.stiffness = shear + bulk / 3 + bending / 3 * (unit_mm / spacing.mean()) ** 2
        self._strides = np.array([shear.shape[1] * shear.shape[2], shear.shape[2], 1])
        # Rows end where the flat arrays go on, and there the moduli are zero.
        self._moduli = np.zeros((2, 3, *shear.shape), np.float32)
        for each, cells in zip(self._moduli, (np.s_[:-1, :-1, :-1], np.s_[1:, 1:, 1:]), strict=True):
            each[0][cells], each[1][cells], each[2][cells] = shear[cells] / 2, bulk[cells] / 2, _CRUSH_STIFFNESS
        self._bending = np.zeros((3, *shear.shape), np.float32)
        for axis, each in enumerate(self._bending):
            each.swapaxes(0, axis)[1:-1] = bending.swapaxes(0, axis)[1:-1] * unit_mm**2 / spacing[axis] ** 4

    def __call__(self, field: np.ndarray) -> tuple[float, np.ndarray]:
        """The energy summed over the nodes, and its gradient, of displacements `(3, i, j, k)` along the grid's axes."""
        flat = field.reshape(3, -1)
        energy, gradient = _anchor_energy(flat, self._anchor, self._reach_mm)
        for moduli, sign in zip(self._moduli, (1, -1), strict=True):
            energy += _strain_energy(flat, sign * self._strides, sign * self._per_mm, moduli.reshape(3, -1), gradient)
        for stride, bending in zip(self._strides, self._bending, strict=True):
            energy += _bending_energy(flat, stride, bending.reshape(-1), gradient)
        return energy, gradient.reshape(field.shape)


@fast_kernel
def _anchor_energy(field: np.ndarray, moduli: np.ndarray, reach_mm: float) -> tuple[float, np.ndarray]:
    """A pseudo-Huber loss."""
    gradient, energy, scale, one = np.empty_like(field), 0.0, np.float32(reach_mm**-2), np.float32(1)
    for n in range(field.shape[1]):
        root = np.sqrt(
            one + scale * (field[0, n] * field[0, n] + field[1, n] * field[1, n] + field[2, n] * field[2, n])
        )
        energy += moduli[n] * (root - one)
        for axis in range(3):
            gradient[axis, n] = moduli[n] * scale / root * field[axis, n]
    return energy, gradient


@fast_kernel
def _strain_energy(
    field: np.ndarray, strides: np.ndarray, per_mm: np.ndarray, moduli: np.ndarray, gradient: np.ndarray
) -> float:
    block = 256  # The tensors of so many nodes stay in the cache.
    tensors = np.zeros(9 * block, np.float32)
    first, last = max(0, -strides[0]), field.shape[1] - max(0, strides[0])
    one, two, energy = np.float32(1), np.float32(2), 0.0
    for start in range(first, last, block):
        count = min(block, last - start)
        for row in range(3):
            for column in range(3):
                here, there = field[row, start:], field[row, start + strides[column] :]
                entry, scale = tensors[(3 * row + column) * block :], per_mm[column]
                for n in range(count):
                    entry[n] = (there[n] - here[n]) * scale
        shear, bulk, crush = moduli[0, start:], moduli[1, start:], moduli[2, start:]
        part: Any = np.float32(0)
        for n in range(count):
            a, b, c = tensors[n] + one, tensors[n + block], tensors[n + 2 * block]
            d, e, f = tensors[n + 3 * block], tensors[n + 4 * block] + one, tensors[n + 5 * block]
            g, h, i = tensors[n + 6 * block], tensors[n + 7 * block], tensors[n + 8 * block] + one
            xx, yy, zz = a * a + d * d + g * g - one, b * b + e * e + h * h - one, c * c + f * f + i * i - one
            xy, xz, yz = a * b + d * e + g * h, a * c + d * f + g * i, b * c + e * f + h * i
            volume = a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)
            crushed = min(volume - np.float32(_CRUSHED_VOLUME), np.float32(0))
            strain = (xx * xx + yy * yy + zz * zz + two * (xy * xy + xz * xz + yz * yz)) * np.float32(0.25)
            part += shear[n] * strain + bulk[n] * (volume - one) * (volume - one) + crush[n] * crushed * crushed
            stiff, pressure = shear[n], two * (bulk[n] * (volume - one) + crush[n] * crushed)
            tensors[n] = stiff * (a * xx + b * xy + c * xz) + pressure * (e * i - f * h)
            tensors[n + block] = stiff * (a * xy + b * yy + c * yz) + pressure * (f * g - d * i)
            tensors[n + 2 * block] = stiff * (a * xz + b * yz + c * zz) + pressure * (d * h - e * g)
            tensors[n + 3 * block] = stiff * (d * xx + e * xy + f * xz) + pressure * (c * h - b * i)
            tensors[n + 4 * block] = stiff * (d * xy + e * yy + f * yz) + pressure * (a * i - c * g)
            tensors[n + 5 * block] = stiff * (d * xz + e * yz + f * zz) + pressure * (b * g - a * h)
            tensors[n + 6 * block] = stiff * (g * xx + h * xy + i * xz) + pressure * (b * f - c * e)
            tensors[n + 7 * block] = stiff * (g * xy + h * yy + i * yz) + pressure * (c * d - a * f)
            tensors[n + 8 * block] = stiff * (g * xz + h * yz + i * zz) + pressure * (a * e - b * d)
        energy += part
        for row in range(3):
            for column in range(3):
                here, there = gradient[row, start:], gradient[row, start + strides[column] :]
                stress, scale = tensors[(3 * row + column) * block :], per_mm[column]
                for n in range(count):
                    there[n] += stress[n] * scale
                for n in range(count):
                    here[n] -= stress[n] * scale
    return energy


@fast_kernel
def _bending_energy(field: np.ndarray, stride: int, moduli: np.ndarray, gradient: np.ndarray) -> float:
    count, energy = field.shape[1] - 2 * stride, 0.0
    moments, bending = np.empty(max(count, 0), np.float32), moduli[stride:]
    for row in range(3):
        before, here, after = field[row], field[row, stride:], field[row, 2 * stride :]
        for n in range(count):
            curvature = before[n] - here[n] - here[n] + after[n]
            moments[n] = bending[n] * curvature
            energy += moments[n] * curvature
        for offset, stencil in ((0, 2), (stride, -4), (2 * stride, 2)):
            target = gradient[row, offset:]
            for n in range(count):
                target[n] += np.float32(stencil) * moments[n]
    return energy
