"""Which window suits a scan. It is chosen once per scan, never per slice."""

import warnings

import numpy as np

from medmeld.core.body import find_body, is_in_hounsfield_units
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image
from medmeld.display.colour_maps import is_diverging
from medmeld.display.windows import PRESETS, LogWindow, SignedWindow, Window, WindowChoice

_SAMPLE_VOXELS = 500_000  # This leaves hundreds beyond the furthest percentile.
_TAIL_PERCENT = 0.5  # So many voxels may lie beyond each end of a window, so that a few vessels do not dim the rest.
_SIGNED_TAIL_PERCENT = 0.1  # A signed map is read for its peaks, so fewer of them are clipped.
_LEAST_8_BIT_PEAK = 128  # Fractions that stay below half of the 8-bit range are not on it.
# Interpolation and filtering overshoot by less than this share of the peak; beyond it, the values mean what they say.
_OVERSHOOT = 0.25
_FAINTEST_PEAK = 0.05  # On the scale from 0 to 1, a fainter scan is lost beside the other.

# Uptake without units is brought to about the SUV that FDG would give.
_RESTING_SUV = 0.7  # Muscle and fat have about this.
_ORGAN_SUV = 7.0  # The brain has about this, and is the hottest organ of its size.
_LEAST_PEAK_SUV = 5.0  # This keeps a scan of one organ from being taken for resting tissue.
_ORGAN_ML = 700  # This is more than a full bladder, and less than a brain or a liver.
_LIVER_SUV, _LIVER_ML = 1.8, 2000  # The brain, the heart and the urine together fill less.
_ORGAN_SHARE = 0.1  # In a picture or a small volume, this share of the field stands for an organ.
_AIR_SHARE = 0.04  # A voxel with less than this share of that organ's uptake lies outside the body.


def choose_window(image: Image, choice: WindowChoice = None) -> Window:
    """The window asked for (a pair of values or a preset's name), or else one that suits the scan."""
    if choice is not None:
        return _requested(choice)
    if is_in_hounsfield_units(image):
        return PRESETS["brain" if find_body(image).is_head else "soft-tissue"]
    if image.units in ("SUV", "SUL"):
        return PRESETS["suv"]
    is_bare_picture = not (image.is_volume or image.units or (image.is_functional and image.data.dtype != np.uint8))
    if image.is_colour or is_bare_picture:
        return full_scale(image.data)
    sample = _sample(image)
    if not sample.size or sample.min() == sample.max():
        # The scan may hold nothing but a spot that the sample missed.
        peak = float(image.data.max(where=np.isfinite(image.data), initial=0))
        return Window(0, peak) if peak > sample.max(initial=0) else full_scale(image.data)
    if image.is_functional and sample.max() > 0:
        return LogWindow(0, PRESETS["suv"].high * _value_of_one_suv(image, sample))
    low = min(0.0, float(np.percentile(sample, _TAIL_PERCENT)))
    # Voxels above the mean are the body, so the amount of air around it does not move the window.
    high = float(np.percentile(sample[sample > sample.mean()], 100 - _TAIL_PERCENT))
    return Window(low, high if high > low else low + 1)


def choose_coloured_window(image: Image, choice: WindowChoice, colour_map: str | None) -> Window:
    """`choose_window`, but signed for a coloured map of both signs. A `Window` that is given is taken as it is."""
    window = choose_window(image, choice)
    if colour_map is None or isinstance(choice, Window | str) or is_in_hounsfield_units(image):
        return window
    if choice is not None:
        return SignedWindow(*window) if window.low < 0 < window.high else window
    if colour_map == "trunk" and image.is_volume and window.scale == "log" and image.units not in ("SUV", "SUL"):
        # A lean body's median is below the usual, and would make its liver look like a tumour.
        liver = _hottest(image, _sample(image), _LIVER_ML)
        window = LogWindow(0, max(window.high, PRESETS["suv"].high * liver / _LIVER_SUV))
    return signed_window(image, colour_map) or window


def signed_window(image: Image, colour_map: str) -> SignedWindow | None:
    """A window that reaches equally far either side of zero, if the values or the colour map call for one."""
    sample = _sample(image)
    sample = sample[sample != 0]
    if not sample.size:
        return None
    low, high = np.percentile(sample, [_SIGNED_TAIL_PERCENT, 100 - _SIGNED_TAIL_PERCENT]).tolist()
    if low >= -_OVERSHOOT * high and not is_diverging(colour_map):
        return None
    return SignedWindow(-max(-low, high), max(-low, high))


def full_scale(data: np.ndarray, *, least_bits: int = 8) -> Window:
    """The range of a picture that is ready to show: 0 to 1, to 255, or to the bit depth that its values need."""
    if data.dtype == np.uint8:
        return Window(0, 255)
    finite = np.isfinite(data)
    low, high = float(data.min(where=finite, initial=0)), float(data.max(where=finite, initial=0))
    if low < -_OVERSHOOT * high:
        window = Window(low, high)
    elif high < 1 + _OVERSHOOT and data.dtype.kind in "bf":
        window = _faint_scale(data, high) if 0 < high < _FAINTEST_PEAK else Window(0, 1)
    # Small fractions are on a scale of their own, such as a T1 over its 99th percentile, and not a dim 8-bit picture.
    elif high < _LEAST_8_BIT_PEAK and (data != np.rint(data)).any(where=finite):
        window = Window(0, high)
    else:
        window = Window(0, 2 ** max(least_bits, round(high).bit_length()) - 1)
    if data.ndim == 4 and data.dtype.kind != "u" and window not in ((0, 1), (0, 255)):
        raise MedmeldError(
            f"A last axis of 3 is colour, from 0 to 1 or to 255, but this volume runs from {low:g} to {high:g}. "
            "If the axis is time, give one frame or their mean."
        )
    return window


def _faint_scale(data: np.ndarray, peak: float) -> Window:
    """A whole volume so faint has units of its own, as an ADC map has. A picture may also be an empty slice."""
    if data.ndim == 3 and data.shape[2] != 3:
        return Window(0, peak)
    message = f"An array that is taken to run from 0 to 1 peaks below {_FAINTEST_PEAK:g}, so it hardly shows."
    warnings.warn(f"{message} If it has a scale of its own, give its window.", stacklevel=2)
    return Window(0, 1)


def _requested(choice: Window | tuple[float, float] | str) -> Window:
    if isinstance(choice, str):
        if choice.lower() not in PRESETS:
            raise MedmeldError(f"No window is called {choice!r}. Use LOW,HIGH or {', '.join(PRESETS)}.")
        return PRESETS[choice.lower()]
    try:
        low, high = map(float, choice)
    except (TypeError, ValueError):
        raise MedmeldError(f"A window is two values, as in (0, 5), or a preset's name, but got {choice!r}.") from None
    if not (np.isfinite([low, high]).all() and low < high):
        raise MedmeldError(f"A window needs a low value below its high value, but got {low} and {high}.")
    return choice if isinstance(choice, Window) else Window(low, high)


def _sample(image: Image) -> np.ndarray:
    """Finite values from all over the scan."""
    step = max(1, round((image.data.size / _SAMPLE_VOXELS) ** (1 / image.data.ndim)))
    sample = image.data[(slice(None, None, step),) * image.data.ndim].astype(float)
    return sample[np.isfinite(sample)]


def _value_of_one_suv(image: Image, sample: np.ndarray) -> float:
    """An estimate from the bulk of the body, which no bladder, injection site or lesion is large enough to move."""
    organ = _hottest(image, sample, _ORGAN_ML)
    resting = float(np.median(sample[sample > _AIR_SHARE * organ]))
    return min(max(resting / _RESTING_SUV, organ / _ORGAN_SUV), float(sample.max()) / _LEAST_PEAK_SUV)


def _hottest(image: Image, sample: np.ndarray, millilitres: float) -> float:
    """The value that so large a part of the scan exceeds."""
    share = _ORGAN_SHARE
    if image.is_volume:
        share = min(share, 1000 * millilitres / (np.prod(image.spacing) * image.data.size))
    return max(0.0, float(np.quantile(sample, 1 - share)))
