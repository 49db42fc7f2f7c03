"""Moving an atlas's borders to those of a head's own tissues.

No smooth field lays one person's folds on another's. So the atlas, blurred, says only what may lie at a place, and
the head's intensity there decides among those.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from medmeld.core.image import Image
from medmeld.regions.freesurfer import BRAINSTEM, CEREBELLAR_GREY, CORTEX, PONS, both
from medmeld.registration.kernels import gaussian
from medmeld.tissue.fit import USUAL_SHARES
from medmeld.tissue.hmrf import TissueModel
from medmeld.tissue.morphology import dilate, erode, largest_part

_FOLDED_MM, _COMPACT_MM = 2.5, 1.5
_REACH_DEVIATIONS = 3
_LEAST_PRIOR = 1e-4
_NUCLEUS_WEIGHT = 0.6  # A nucleus that fades into white matter is drawn small, which keeps its uptake pure.
_FLUID_SHARE_OF_GREY = 0.25  # Pure fluid is this dark. The tissue model's own class is mostly mixed voxels.
_VENTRICLE_SHARE_OF_GREY = 0.7  # This is higher, so that a nucleus takes no voxel that is partly ventricle.
_DEVIATION = 0.4  # Within a tissue, intensity varies by this share of the step from grey to white matter.
_FAT_STEPS = 2.0  # Fat and marrow are this many such steps brighter than white matter.
_DURA_MM = 1.8  # Dura and vessels look like cortex, but no ball of this radius fits in them.
_MARGIN_MM = 4.2  # The crowns of the gyri may stand this far out of the template's brain.


class Tissue(NamedTuple):
    """Structures that look alike in a T1.

    Attributes:
        brightness: Its usual intensity, where white matter's is 1. Only a picture of the atlas is painted with it.
        deviation_mm: Of its border, from where the atlas puts it.
        weight: Of its prior.
        share_of_grey: Its intensity over grey matter's, where the atlas has no voxels that surely are this tissue.
    """

    labels: tuple[int, ...]
    brightness: float
    deviation_mm: float = _COMPACT_MM
    weight: float = 1.0
    share_of_grey: float | None = None


VENTRICLES = Tissue(
    (*both("Lateral-Ventricle", "Inf-Lat-Vent", "choroid-plexus"), 14, 15, 24, 72),
    0.25,
    share_of_grey=_VENTRICLE_SHARE_OF_GREY,
)
TISSUES = (
    VENTRICLES,
    Tissue((*both("Cerebral-White-Matter"), 77, *range(251, 256)), 1.0, _FOLDED_MM),
    Tissue(CORTEX, 0.68, _FOLDED_MM, share_of_grey=1.0),
    Tissue(CEREBELLAR_GREY, 0.7),
    Tissue(both("Cerebellum-White-Matter"), 1.0),
    Tissue((BRAINSTEM, PONS, *both("VentralDC")), 0.92),
    Tissue(both("Hippocampus", "Amygdala"), 0.7, weight=_NUCLEUS_WEIGHT),
    Tissue(both("Caudate", "Accumbens-area"), 0.75, weight=_NUCLEUS_WEIGHT),
    Tissue(both("Putamen"), 0.8, weight=_NUCLEUS_WEIGHT),
    Tissue(both("Thalamus"), 0.85, weight=_NUCLEUS_WEIGHT),
    Tissue(both("Pallidum"), 0.92, weight=_NUCLEUS_WEIGHT),
)
KNOWN_LABELS = [label for tissue in TISSUES for label in tissue.labels]


def redrawn(carried: np.ndarray, brain: np.ndarray, head: Image) -> np.ndarray:
    """FreeSurfer's labels for a head, from an atlas and a brain mask that were carried onto its grid."""
    spacing = head.geometry.spacing
    model = TissueModel(head.data, dilate(brain, _MARGIN_MM, head.spacing), head.spacing, list(USUAL_SHARES.values()))
    values, (_, grey, white) = model.corrected(), model.means
    is_near = values != 0

    def cost(intensities: np.ndarray, mean: float) -> np.ndarray:
        return np.square((intensities - np.float32(mean)) / np.float32(_DEVIATION * (white - grey))) / 2

    # What is not brain is as dark as fluid and bone, or as bright as fat.
    fluid = _FLUID_SHARE_OF_GREY * grey
    outside = np.log(np.maximum(gaussian(carried == 0, _FOLDED_MM / spacing), _LEAST_PRIOR))
    fat = white + _FAT_STEPS * (white - grey)
    best = outside - np.minimum(cost(np.maximum(values, fluid), fluid), cost(np.minimum(values, fat), fat))
    labels, boxes = np.zeros_like(carried), ndimage.find_objects(carried)
    for tissue in TISSUES:
        prior, likeliest = _spread(carried, boxes, tissue.labels, tissue.deviation_mm / spacing)
        sites = np.flatnonzero(is_near & (prior > _LEAST_PRIOR))
        if not len(sites):
            continue
        prior, seen = prior.take(sites), values.take(sites)
        # A high power of the prior leaves the voxels that surely are this tissue.
        mean = grey * tissue.share_of_grey if tissue.share_of_grey else np.average(seen, weights=prior**4)
        seen = np.maximum(seen, mean) if tissue is VENTRICLES else seen  # No voxel is too dark for fluid.
        score = np.log(tissue.weight * prior) - cost(seen, mean)
        wins = score > best.take(sites)
        best.put(sites[wins], score[wins])
        labels.put(sites[wins], likeliest.take(sites[wins]))
    # Outside the atlas, only what is solid and joined to the brain belongs to it.
    solid = dilate(erode(labels > 0, _DURA_MM, head.spacing), _DURA_MM, head.spacing)
    labels *= largest_part(solid | (labels > 0) & (carried > 0), by_corners=True)
    return np.where(np.isin(carried, [0, *KNOWN_LABELS]), labels, carried)


def _spread(
    carried: np.ndarray, boxes: list[tuple[slice, ...] | None], labels: tuple[int, ...], deviations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sum of some labels' blurred masks, and the label that adds most to it at each voxel."""
    total, most = np.zeros((2, *carried.shape), np.float32)
    likeliest, margins = np.zeros_like(carried), np.ceil(_REACH_DEVIATIONS * deviations).astype(int)
    for label in labels:
        if label > len(boxes) or not (tight := boxes[label - 1]):
            continue
        box = tuple(slice(max(side.start - by, 0), side.stop + by) for side, by in zip(tight, margins, strict=True))
        share = gaussian(carried[box] == label, deviations)
        total[box] += share
        likeliest[box][share > most[box]] = label
        np.maximum(most[box], share, out=most[box])
    return total, likeliest
