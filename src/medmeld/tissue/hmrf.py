"""HMRF-EM with a bias field (Zhang, Brady and Smith 2001, doi:10.1109/42.906424)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import ndimage

from medmeld.system.progress import track
from medmeld.system.threads import thread_count, thread_map
from medmeld.tissue import kernels
from medmeld.tissue.morphology import otsu_thresholds, sample_sites

_DEGREE = 3
_CELLS = 16  # So smooth a field is nearly linear within each of this many cells along an axis.
_SHORT = 8  # An axis of so few voxels, such as a slice's third, cannot show a trend.
_STIFFNESS = 1e-4  # This ridge penalty keeps the field flat where there are no voxels.
_RANGE = (0.5, 2)  # A field that strayed further from its mean would be tissue contrast.
BETA = 0.75
_ITERATIONS = 20
_SWEEPS = 10
_SETTLED = 1e-3  # EM stops once the means move by less than this, and a smaller share of labels changes.
_LEAST_DEVIATION = 0.05  # A class keeps this share of the image's deviation, or it could shrink to one value.
_VOXELS_PER_THREAD = 2**19


class BiasField:
    """How the coils scale an MRI: a polynomial over a box, fitted to some voxels and tabulated every `cell` of them."""

    def __init__(self, shape: Sequence[int], sites: np.ndarray) -> None:
        self.cell = np.array(shape) // _CELLS + 1
        self._grid = tuple(np.array(shape) // self.cell + 2)
        nearest = (np.array(np.unravel_index(sites, shape)) + self.cell[:, None] // 2) // self.cell[:, None]
        self._cells = np.ravel_multi_index(tuple(nearest), self._grid)
        degrees = [_DEGREE if length > _SHORT else 0 for length in shape]
        x, y, z = np.meshgrid(*(np.linspace(-1, 1, count) for count in self._grid), indexing="ij")
        terms = legendre.legvander3d(x.ravel(), y.ravel(), z.ravel(), degrees)
        orders = np.indices([degree + 1 for degree in degrees]).sum(0).ravel()
        self._nodes = x, y, z
        self._terms = np.ascontiguousarray(terms[:, orders <= _DEGREE])

    def trend(self, observed: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """A first guess that needs no classes. Most nearby voxels are of one tissue, so their median ratio is bias."""
        exponent = np.zeros(self._grid)
        for nodes, length, stride, cell in zip(self._nodes, observed.shape, observed.strides, self.cell, strict=True):
            here, there = observed.take(sites), observed.take(sites + cell * stride // observed.itemsize, mode="clip")
            both = (here > 0) & (there > 0)
            if length > _SHORT and both.any():
                exponent += np.log(np.median(there[both] / here[both])) * nodes * (length // cell + 1) / 2
        return self._normalised(np.exp(exponent))

    def fit(self, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The field nearest to `seen / expected` at the sites, by least squares weighted by `expected`."""
        seen, expected = (np.bincount(self._cells, terms, len(self._terms)) for terms in (seen, expected))
        normal = np.einsum("ni,nj->ij", self._terms * expected[:, None], self._terms)
        normal += _STIFFNESS * expected.sum() * np.eye(len(normal))
        field = 1 + self._terms @ np.linalg.solve(normal, (seen - expected) @ self._terms)
        return self._normalised(field)

    def _normalised(self, field: np.ndarray) -> np.ndarray:
        return (field / field.take(self._cells).mean()).clip(*_RANGE).astype(np.float32).reshape(self._grid)


class TissueModel:
    """Three Gaussian classes under a Potts prior, fitted to the masked voxels of a slice or volume.

    Two things differ from the paper. The bias field is a polynomial on linear intensities, because a logarithm
    lets a few dark voxels take a class for themselves. And each class has a prior share, without which
    the broad CSF class takes in the darker grey matter. The shares are fixed: fitted, they let a class vanish.

    Args:
        values: The image, with at least three distinct values in the mask.
        mask: Which voxels to label.
        spacing: A neighbour counts for less the further away it is.
        usual_shares: How much of the mask each class tends to fill, from the darkest to the brightest.
        beta: The cost of disagreeing with one of four neighbours in a slice. A volume shares it among six.
        correct_bias: Estimate the bias field too.
    """

    def __init__(
        self,
        values: np.ndarray,
        mask: np.ndarray,
        spacing: Sequence[float],
        usual_shares: Sequence[float],
        beta: float = BETA,
        correct_bias: bool = True,
    ) -> None:
        self._shape = values.shape
        self._usual = np.array(usual_shares)
        steps = np.array(spacing if values.ndim == 3 else (np.inf, *spacing))
        values, mask = (array.reshape(-1, *array.shape[-2:]) for array in (values, mask))
        (self._box,) = ndimage.find_objects(mask.view(np.uint8))
        self._inside = np.pad(mask[self._box], 1)
        self._observed = np.pad(values[self._box].astype(np.float32, copy=False), 1)
        self._observed *= self._inside
        self._links = (2 * beta / steps / (1 / steps).sum()).astype(np.float32)
        # A hundred thousand voxels fix the parameters as well as millions would.
        self._sites = sample_sites(self._inside)
        self._observed /= np.abs(self._observed.take(self._sites)).mean()
        self._values = self._observed.copy()
        self._field = BiasField(self._inside.shape, self._sites)
        self._fit(correct_bias)

    def labels(self, names: Sequence[int]) -> np.ndarray:
        """0 outside the mask, and inside it `names` for the classes from the darkest to the brightest."""
        table = np.zeros(4, np.uint8)
        table[1 + np.argsort(self._classes[:, 0])] = names
        return self._on_grid(table[self._labels])

    def probabilities(self, names: Sequence[int]) -> list[np.ndarray]:
        """A map for each class, in the order of their names."""
        sites = np.flatnonzero(self._inside)
        maps = np.zeros((3, *self._inside.shape), np.float32)
        maps.reshape(3, -1)[:, sites] = self._posteriors(sites)
        return [self._on_grid(maps[index]) for index in np.argsort(self._classes[:, 0])[np.argsort(names)]]

    @property
    def means(self) -> list[float]:
        """Of the classes from the darkest to the brightest, on the scale of `corrected`."""
        return sorted(self._classes[:, 0].tolist())

    def corrected(self) -> np.ndarray:
        """The values over the bias field, and 0 outside the mask."""
        return self._on_grid(self._values)

    def _fit(self, correct_bias: bool) -> None:
        if correct_bias:
            self._divide_by(self._field.trend(self._observed, self._sites))
        sample = self._values.take(self._sites)
        low, high = otsu_thresholds(sample, 3).astype(np.float32)
        self._labels = (np.uint8(1) + (self._values >= low) + (self._values >= high)) * self._inside
        self._least_deviation = _LEAST_DEVIATION * sample.std()
        self._classes = np.array([(mean, 1, 0) for mean in (low / 2, (low + high) / 2, 2 * high)], np.float32)
        self._estimate_classes((self._labels.take(self._sites) == np.c_[1:4]).astype(np.float32))
        for iteration in track(range(_ITERATIONS), "Segmenting" if len(self._shape) == 3 else "", _ITERATIONS):
            changes = self._sweep()
            means, shares = self._classes[:, 0].copy(), self._posteriors(self._sites)
            if correct_bias:
                self._correct_bias(shares)
            self._estimate_classes(shares)
            is_still = np.abs(self._classes[:, 0] - means).max() < _SETTLED
            if iteration >= 2 and is_still and changes < _SETTLED * np.count_nonzero(self._inside):
                break
        for _ in range(_SWEEPS):
            if not self._sweep():
                break

    def _sweep(self) -> int:
        state = self._values, self._labels, self._classes, self._links
        return sum(sum(self._in_slabs(kernels.sweep, *state, parity)) for parity in (0, 1))

    def _posteriors(self, sites: np.ndarray) -> np.ndarray:
        return kernels.posteriors(sites, self._values, self._labels, self._classes, self._links)

    def _estimate_classes(self, shares: np.ndarray) -> None:
        sample = self._values.take(self._sites)
        sizes = shares.sum(1) + 1e-6
        means = (shares * sample).sum(1) / sizes
        variances = (shares * (sample - means[:, None]) ** 2).sum(1) / sizes
        deviations = np.sqrt(variances).clip(self._least_deviation)
        fitted = np.c_[means, 0.5 / deviations**2, np.log(deviations / self._usual)]
        self._classes[sizes > 0.5] = fitted[sizes > 0.5]

    def _correct_bias(self, shares: np.ndarray) -> None:
        means, precisions, _ = self._classes.T
        seen = np.einsum("c,cn->n", means * precisions, shares) * self._observed.take(self._sites)
        expected = np.einsum("c,cn->n", means**2 * precisions, shares)
        self._divide_by(self._field.fit(seen, expected))

    def _divide_by(self, bias: np.ndarray) -> None:
        self._in_slabs(kernels.divide, self._observed, bias, self._field.cell, self._values)

    def _in_slabs(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        count = min(thread_count(), 1 + self._inside.size // _VOXELS_PER_THREAD)
        edges = np.linspace(1, len(self._inside) - 1, count + 1).astype(int).tolist()
        return thread_map(lambda slab: kernel(*slab, *arguments), list(pairwise(edges)))

    def _on_grid(self, boxed: np.ndarray) -> np.ndarray:
        whole = np.zeros(self._shape, boxed.dtype)
        whole.reshape(-1, *self._shape[-2:])[self._box] = boxed[1:-1, 1:-1, 1:-1]
        return whole
