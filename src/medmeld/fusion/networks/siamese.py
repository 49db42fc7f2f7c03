"""Fusion weighted by a Siamese CNN (Liu, Chen, Cheng and Peng 2017)."""

import numpy as np

from medmeld.core.choices import MethodOptions
from medmeld.display.pair import Pair
from medmeld.fusion.method import Fuser, Method, Slab
from medmeld.fusion.networks.inference import Network, open_network

_WINDOW = 16


def weight_map(network: Network, anatomical: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The anatomical source's share at each pixel of `(slices, rows, columns)`."""
    _, rows, columns = anatomical.shape
    extra = [(0, max(0, _WINDOW - length)) for length in (rows, columns)]
    pairs = np.pad(np.stack([anatomical, other], 1), [(0, 0), (0, 0), *extra], "symmetric")
    return network(pairs)[:, 0, :rows, :columns]


def _prepare(pair: Pair, options: MethodOptions) -> Fuser:
    from medmeld.display.colour_models import LUMA
    from medmeld.fusion.classical.rules import blend_where_similar
    from medmeld.multiscale.pyramid import collapse, gaussian_pyramid, laplacian_pyramid

    network = open_network("siamese-cnn", options)
    levels = max(1, min(pair.slice_shape).bit_length() - 1)

    def fuse_slice(a: np.ndarray, b: np.ndarray, weight: np.ndarray) -> np.ndarray:
        bands = laplacian_pyramid(a, levels), laplacian_pyramid(b, levels), gaussian_pyramid(weight, levels)
        return collapse(list(map(blend_where_similar, *bands)))

    def fuser(slab: Slab) -> np.ndarray:
        is_colour = slab.other.ndim == 4
        other = LUMA.intensity(slab.other) if is_colour else slab.other
        weights = np.ascontiguousarray(weight_map(network, slab.anatomical, other))
        fused = np.stack(list(map(fuse_slice, slab.anatomical, other, weights)))
        return LUMA.substitute(slab.other, fused) if is_colour else fused

    return fuser


METHODS = (
    Method(
        "siamese-cnn",
        "Laplacian pyramid, weighted by a network that tells the sharper patch",
        _prepare,
        "after Liu, Chen, Cheng and Peng 2017",
        is_network=True,
    ),
)
