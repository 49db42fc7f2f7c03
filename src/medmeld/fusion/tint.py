"""Giving a grey fusion two tones. Opposite contrasts can cancel in brightness, but add up in the tint."""

import cv2
import numpy as np

from medmeld.display.pair import Pair
from medmeld.display.two_tones import tinted
from medmeld.fusion.method import Fuser, Slab
from medmeld.fusion.presence import presence

_BLUR_MM = 1.5  # This keeps noise out of the tint.


def with_two_tones(fuser: Fuser, pair: Pair) -> Fuser:
    """`fuser`, giving RGB that is orange where the other scan is the brighter and azure where the anatomy is."""
    _, down, across = (_BLUR_MM / step for step in pair.spacing)
    strength = presence(pair)

    def two_toned(slab: Slab) -> np.ndarray:
        excess = [cv2.GaussianBlur(part, (0, 0), across, sigmaY=down) for part in slab.other - slab.anatomical]
        return tinted(fuser(slab).clip(0, 1), strength * np.stack(excess))

    return two_toned
