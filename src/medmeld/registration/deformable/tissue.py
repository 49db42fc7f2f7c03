"""How stiff each place is. Only a CT can tell bone, fat and lung apart."""

import numpy as np
from scipy import ndimage

from medmeld.core.image import Image
from medmeld.registration.deformable.elasticity import Moduli
from medmeld.registration.kernels import interpolate, to_positions
from medmeld.registration.preprocess import BODY_THRESHOLD, normalise

# Each kind of tissue starts at the first of these HU, and is pure from the second.
_AERATED_HU = (-990, -950)
_SOLID_HU = (-500, -200)
_LEAN_HU = (-40, 10)
_BONE_HU = (200, 400)
_THIN_BONE_SHARE = 0.33  # A shell that fills this share of a cell makes all of it rigid.
_LEAN_SHARE_WITHOUT_CT = 0.85  # Only a CT can tell fat from muscle.

# Moduli, in nats of the metric for a strain of 1. They were chosen on the sarcomas and the lung pair.
_AIR_SHEAR = 0.004  # Air is just stiff enough to carry the field on past the skin.
_AIR_BULK = 0.01
_LUNG_SHEAR = 0.5
_LUNG_BULK = 0.6  # Lungs fill and empty.
_SOLID_BULK = 0.12  # Fat yields, as it does to a coil or a couch.
_LEAN_BULK = 8.0  # Muscle, organs and tumours keep their volume.
_ALIKE_LEAN_BULK = 36.0  # Two scans of one kind pull so much harder that they would undo a tumour's growth.
_BONE_SHEAR = 80.0  # Bone is all but rigid.
_ALIKE_BONE_SHEAR = 8.0  # Two CTs show where bone lies, and a rigid one would hold the tissue beside it back.
_BENDING = 0.15
_LUNG_BENDING = 10.0
_ANCHOR = 0.08
_ALIKE_ANCHOR = 0.02  # Two CTs hardly drift, and a firmer tie would hold back a tumour that was pushed aside.
_ANCHOR_WITHOUT_CT = 0.25  # Two MRI contrasts share less, and drift more.


class TissueShares:
    """The shares of aerated, solid, lean and bony tissue in each voxel of a scan.

    If the scans `are_alike`, both show the inside of a lung. It is then held smooth, or it would follow their noise.
    """

    def __init__(self, scan: Image, shear: float, *, are_alike: bool) -> None:
        self._geometry, self._shear = scan.geometry, shear
        self._lean_bulk = _ALIKE_LEAN_BULK if are_alike else _LEAN_BULK
        self._bone_shear = _ALIKE_BONE_SHEAR if are_alike else _BONE_SHEAR
        self._anchor = _ANCHOR_WITHOUT_CT if scan.units != "HU" else _ALIKE_ANCHOR if are_alike else _ANCHOR
        if scan.units == "HU":
            ranges = _AERATED_HU, _SOLID_HU, _LEAN_HU, _BONE_HU
            self._shares = [((scan.data - low) / np.float32(high - low)).clip(0, 1) for low, high in ranges]
            self._shares[0] *= are_alike
        else:
            solid = (normalise(scan, 0).intensities / np.float32(BODY_THRESHOLD)).clip(0, 1)
            self._shares = [np.zeros_like(solid), solid, _LEAN_SHARE_WITHOUT_CT * solid, np.zeros_like(solid)]

    def moduli(self, points: np.ndarray, cell_mm: float) -> Moduli:
        """Those of cells around `points` `(..., 3)` of this scan's world."""
        positions = to_positions(np.linalg.inv(self._geometry.affine), np.ascontiguousarray(points.reshape(-1, 3).T))
        size = 2 * np.rint(cell_mm / 2 / self._geometry.spacing).astype(int) + 1
        lung, solid, lean, bone = (
            interpolate(ndimage.uniform_filter(share, size, mode="nearest"), positions)[0].reshape(points.shape[:-1])
            for share in self._shares
        )
        # Powers, because a cell that is partly soft gives way there.
        shear = _AIR_SHEAR + self._shear * solid + self._bone_shear * np.minimum(bone / _THIN_BONE_SHARE, 1) ** 2
        lung = (lung - solid).clip(0)
        bulk = _AIR_BULK + _LUNG_BULK * lung + _SOLID_BULK * solid**2 + self._lean_bulk * lean**4
        return Moduli(shear + _LUNG_SHEAR * lung, bulk, _BENDING + _LUNG_BENDING * lung, self._anchor * solid)
