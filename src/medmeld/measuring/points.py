"""Points as people type them."""

import re
from collections.abc import Sequence

import numpy as np

from medmeld.core.errors import MedmeldError

Point = Sequence[float] | str

# A point that was picked by eye, or on another scan, misses a lesion by up to this.
SEARCH_MM = 10

_COORDINATE = re.compile(r"([RLAPSI]?)\s*([-+]?\d+(?:\.\d*)?)\s*(?:MM)?")


def parse_point(point: Point) -> np.ndarray:
    """RAS+ millimetres, from three numbers or from text such as `12,-3,40` or `R 12, P 3, S 40`."""
    text = point if isinstance(point, str) else ",".join(map(_plain, np.ravel(point).tolist()))
    parts = [_COORDINATE.fullmatch(part.strip()) for part in re.split("[,;\N{MIDDLE DOT}]", text.upper())]
    if len(parts) != 3 or not all(
        part and part[1] in pair for part, pair in zip(parts, ("RL", "AP", "SI"), strict=True)
    ):
        raise MedmeldError(f"Cannot read the point {point!r}. Write RAS millimetres: 12,-3,40 or R12,P3,S40.")
    return np.array([float(part[2]) * (-1 if part[1] and part[1] in "LPI" else 1) for part in parts if part])


def _plain(number: object) -> str:
    """Without an exponent."""
    return f"{number:f}" if isinstance(number, float) else str(number)
