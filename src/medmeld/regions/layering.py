"""Regions as label volumes, of which each holds only regions that do not overlap."""

from collections.abc import Sequence

import numpy as np

from medmeld.regions.patch import Patch


def label_layers(
    patches: Sequence[Patch], labels: Sequence[int], shape: tuple[int, ...]
) -> tuple[list[np.ndarray], list[int]]:
    """Volumes in which each region has its label, and the volume that each region is in."""
    layers: list[np.ndarray] = []
    # A signed type that holds the opposite of the highest label, less one, also holds that label.
    places, dtype = [], np.min_scalar_type(max(labels) if min(labels) > 0 else min(min(labels), -max(labels) - 1))
    for label, patch in zip(labels, patches, strict=True):
        place = next((at for at, layer in enumerate(layers) if not patch.values(layer).any()), len(layers))
        if place == len(layers):
            layers.append(np.zeros(shape, dtype, order="F"))
        patch.fill(layers[place], label)
        places.append(place)
    return layers, places
