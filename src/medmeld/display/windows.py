"""How a range of a scan's values becomes levels from 0 to 1."""

from typing import NamedTuple

import numpy as np

# A logarithmic window is nearly linear below this share of its width: up to SUV 1 on the scale that ends at 30.
_KNEE = 1 / 30
_LOG_SPAN = float(np.log1p(1 / _KNEE))


class Window(NamedTuple):
    """The values shown as black and as white, in the scan's units, with a linear scale between them."""

    low: float
    high: float

    @property
    def scale(self) -> str:
        """The name under which run records keep this kind of window."""
        return "linear"

    def levels(self, values: np.ndarray) -> np.ndarray:
        """`values` as float32 from 0 to 1, with NaN as 0."""
        levels = self.unclipped(values)
        levels.clip(0, 1, out=levels)
        return np.fmax(levels, 0, out=levels) if values.dtype.kind == "f" else levels

    def unclipped(self, values: np.ndarray) -> np.ndarray:
        """The same scale, continued beyond the window's ends."""
        levels = values.astype(np.float32, order="C")
        levels -= np.float32(self.low)
        levels /= np.float32(self.high - self.low)
        return levels

    def values(self, levels: np.ndarray) -> np.ndarray:
        """The inverse of `unclipped`."""
        return self.low + levels * (self.high - self.low)


class LogWindow(Window):
    """A scale on which each doubling of uptake is about the same step, so that faint and intense lesions both show."""

    @property
    def scale(self) -> str:
        return "log"

    def unclipped(self, values: np.ndarray) -> np.ndarray:
        levels = super().unclipped(values)
        levels.clip(0, np.inf, out=levels)
        levels /= _KNEE
        levels += 1
        np.log(levels, out=levels)  # Without AVX-512, NumPy's `log1p` takes six times as long.
        levels /= _LOG_SPAN
        return levels

    def values(self, levels: np.ndarray) -> np.ndarray:
        return super().values(np.expm1(levels * _LOG_SPAN) * _KNEE)


class SignedWindow(Window):
    """A scale from a negative to a positive value with zero, and NaN, in the middle, where colours are clear."""

    @property
    def scale(self) -> str:
        return "signed"

    def unclipped(self, values: np.ndarray) -> np.ndarray:
        signed = np.nan_to_num(values.astype(np.float32, order="C"))
        return 0.5 + 0.5 * signed / np.where(signed < 0, np.float32(-self.low), np.float32(self.high))

    def values(self, levels: np.ndarray) -> np.ndarray:
        return (2 * levels - 1) * np.where(levels < 0.5, -self.low, self.high)


SCALES = {kind(0, 1).scale: kind for kind in (Window, LogWindow, SignedWindow)}
WindowChoice = Window | tuple[float, float] | str | None

PRESETS = {
    "brain": Window(-10, 110),
    "soft-tissue": Window(-160, 240),
    "lung": Window(-1350, 150),
    "bone": Window(-450, 1050),
    "suv": LogWindow(0, 30),
}
