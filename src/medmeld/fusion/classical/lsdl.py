"""Fusion over a low-rank and a sparse dictionary of patches (LSDL), after Li et al. 2018.

Patches and atoms are float64 rows, and atoms have unit length.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from medmeld.fusion.classical.rules import BandPair, Rule
from medmeld.system.compiled import fast_kernel

# This is a stand-in, so these constants are assumed and not the paper's.
_STRIDE = 4  # Patches start this many pixels apart.
_SIDE = 2 * _STRIDE
_LOW_RANK_ATOMS = 4
_SPARSE_ATOMS = 128
_TRAINING_PATCHES = 2000
_TRAINING_ROUNDS = 5
_TRAINING_SPARSITY, _CODING_SPARSITY = 8, 16  # A patch has at most this many atoms.
_LEAST_RESIDUAL = 0.04  # A residual of smaller norm, 1.3 grey levels a pixel, is left uncoded.
# Each is far below any signal on greys from 0 to 1, and far above float64 rounding.
_RIDGE = 1e-6  # This keeps the equations solvable when no signal uses an atom.
_LEAST_ATOM_NORM = 1e-9  # Such an atom is fitted as zero, and keeps its old value instead.
_LEAST_CORRELATION = 1e-7  # Below this, a signal is fully explained.
_LEAST_NEW_ENERGY = 1e-10  # Below this, an atom lies in the span of those already chosen.


class Dictionaries(NamedTuple):
    """Unit vectors as rows."""

    low_rank: np.ndarray
    sparse: np.ndarray


def _learn(sample: Sequence[BandPair]) -> Dictionaries:
    patches = np.concatenate([rows for bands in sample for rows in bands.measure(_patches)])
    low_rank = np.linalg.eigh(_product(cv2.transpose(patches), patches))[1][:, -_LOW_RANK_ATOMS:].T.copy()
    residuals = _project(patches, low_rank)[1]
    residuals = residuals[np.linalg.norm(residuals, axis=1) > _LEAST_RESIDUAL]
    residuals = residuals[np.random.default_rng(0).permutation(len(residuals))[:_TRAINING_PATCHES]]
    sparse = _learn_dictionary(residuals, size=_SPARSE_ATOMS, sparsity=_TRAINING_SPARSITY, rounds=_TRAINING_ROUNDS)
    return Dictionaries(low_rank, sparse)


def _fuse(bands: BandPair, dictionaries: Dictionaries) -> np.ndarray:
    low_rank_codes, sparse_codes = [], []
    for patches in bands.measure(_patches):
        codes, residuals = _project(patches, dictionaries.low_rank)
        residuals[np.linalg.norm(residuals, axis=1) <= _LEAST_RESIDUAL] = 0
        low_rank_codes.append(codes)
        sparse_codes.append(orthogonal_matching_pursuit(residuals, dictionaries.sparse, _CODING_SPARSITY))
    patches = _product(_larger_norm(*low_rank_codes, order=2), dictionaries.low_rank)
    patches += _product(_larger_norm(*sparse_codes, order=1), dictionaries.sparse)
    return _average_overlaps(patches, bands.a.shape)


def _larger_norm(a: np.ndarray, b: np.ndarray, *, order: int) -> np.ndarray:
    return np.where(np.linalg.norm(a, order, 1, True) >= np.linalg.norm(b, order, 1, True), a, b)


def _project(patches: np.ndarray, low_rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The patches' codes, and their residuals."""
    codes = _product(patches, low_rank.T)
    return codes, patches - _product(codes, low_rank)


def _patches(image: np.ndarray) -> np.ndarray:
    """A row for each patch. The image is mirrored outwards until four patches cover each of its pixels."""
    padded = np.pad(image.astype(float), [(_STRIDE, _STRIDE + -side % _STRIDE) for side in image.shape], "symmetric")
    return sliding_window_view(padded, (_SIDE, _SIDE))[::_STRIDE, ::_STRIDE].reshape(-1, _SIDE**2).copy()


def _average_overlaps(patches: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows = -(-shape[0] // _STRIDE)
    quarters = patches.reshape(rows + 1, -1, 2, _STRIDE, 2, _STRIDE).transpose(2, 4, 0, 3, 1, 5)
    blocks = quarters[0, 0, 1:, :, 1:] + quarters[0, 1, 1:, :, :-1] + quarters[1, 0, :-1, :, 1:]
    blocks += quarters[1, 1, :-1, :, :-1]
    return (blocks.reshape(rows * _STRIDE, -1)[: shape[0], : shape[1]] / 4).astype(np.float32)


def _learn_dictionary(signals: np.ndarray, *, size: int, sparsity: int, rounds: int) -> np.ndarray:
    """Up to `size` atoms, by the method of optimal directions (MOD), starting from the first signals."""
    atoms = signals[:size] / np.linalg.norm(signals[:size], axis=1, keepdims=True)
    for _ in range(rounds if len(atoms) else 0):
        codes = orthogonal_matching_pursuit(signals, atoms, sparsity)
        by_atom = cv2.transpose(codes)
        gram = _product(by_atom, codes) + _RIDGE * np.eye(len(atoms))
        fitted = cv2.solve(gram, _product(by_atom, signals), flags=cv2.DECOMP_CHOLESKY)[1]
        norms = np.linalg.norm(fitted, axis=1, keepdims=True)
        np.divide(fitted, norms, out=atoms, where=norms > _LEAST_ATOM_NORM)
    return atoms


def orthogonal_matching_pursuit(signals: np.ndarray, atoms: np.ndarray, sparsity: int) -> np.ndarray:
    """Each signal's weight on every atom, of which at most `sparsity` are not zero."""
    return _pursue(_product(signals, atoms.T), _product(atoms, atoms.T), min(sparsity, len(atoms)))


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`. BLAS would multiply all the zeros in codes, and its threads would fight those of the slices."""
    return _product_skipping_zeros(np.ascontiguousarray(left), np.ascontiguousarray(right))


@fast_kernel
def _product_skipping_zeros(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    total = np.zeros((left.shape[0], right.shape[1]))
    for i in range(left.shape[0]):
        for k in range(left.shape[1]):
            weight = left[i, k]
            if weight != 0:
                for j in range(right.shape[1]):
                    total[i, j] += weight * right[k, j]
    return total


@fast_kernel
def _pursue(correlations: np.ndarray, gram: np.ndarray, sparsity: int) -> np.ndarray:
    """Works on correlations alone, keeping those of the chosen atoms' Gram-Schmidt basis with every atom."""
    count = len(gram)
    codes = np.zeros(correlations.shape)
    basis, weights, chosen = np.empty((sparsity, count)), np.empty(sparsity), np.empty(sparsity, np.intp)
    bits = correlations.view(np.int64)
    for signal in range(len(correlations)):
        used = 0
        while used < sparsity:
            best = _largest_magnitude(bits, signal)
            if abs(correlations[signal, best]) < _LEAST_CORRELATION:
                break
            row = basis[used]
            for atom in range(count):
                row[atom] = gram[best, atom]
            for earlier in range(used):
                overlap = basis[earlier, best]
                for atom in range(count):
                    row[atom] -= overlap * basis[earlier, atom]
            if row[best] < _LEAST_NEW_ENERGY:
                break
            scale = 1 / np.sqrt(row[best])
            weight = correlations[signal, best] * scale
            for atom in range(count):
                row[atom] *= scale
                correlations[signal, atom] -= weight * row[atom]
            chosen[used], weights[used] = best, weight
            used += 1
        for k in range(used - 1, -1, -1):
            weight = weights[k]
            for later in range(k + 1, used):
                weight -= basis[k, chosen[later]] * codes[signal, chosen[later]]
            codes[signal, chosen[k]] = weight / basis[k, chosen[k]]
    return codes


@fast_kernel
def _largest_magnitude(bits: np.ndarray, row: int) -> int:
    """Where a row of floats has it first. Without their sign, floats sort as their bits do, which vectorises."""
    unsigned, largest, first = 2**63 - 1, 0, bits.shape[1]
    for i in range(bits.shape[1]):
        largest = max(largest, bits[row, i] & unsigned)
    for i in range(bits.shape[1]):
        first = min(first, i if bits[row, i] & unsigned == largest else bits.shape[1])
    return first


DICTIONARIES = Rule(_fuse, _learn)
