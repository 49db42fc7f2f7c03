"""Running a method over a pair."""

from pathlib import Path
from typing import Any

import numpy as np

from medmeld.core.choices import Device, MethodOptions, Weighting
from medmeld.core.errors import MedmeldError
from medmeld.core.image import Image, require_same_patient
from medmeld.display.pair import Pair, make_pair
from medmeld.display.two_tones import tinted
from medmeld.display.windows import Window, WindowChoice
from medmeld.fusion.catalogue import MethodChoice, find_method
from medmeld.fusion.coverage import presence, within_coverage
from medmeld.fusion.method import Fuser, Slab
from medmeld.fusion.tiles import LARGE_TILES, Tiling
from medmeld.io.sources import ImageSource
from medmeld.system.threads import thread_map

# A GPU needs many slices at once to be busy; a core does best with what fits in its cache.
_PIXELS_PER_SLAB = {"cpu": 2**16, "cuda": 2**22}
_TINT_BLUR_MM = 1.5  # This keeps noise out of the tint.


def fuse(
    anatomical: ImageSource,
    other: ImageSource,
    method: MethodChoice | None = None,
    *,
    weights: str | Path | None = None,
    device: Device = "cpu",
    weighting: Weighting | None = None,
    colour_guard: bool = True,
    allow_different_patients: bool = False,
    anatomical_window: WindowChoice = None,
    other_window: WindowChoice = None,
    colour_map: str | None = None,
    grey: bool = False,
) -> Any:
    """Fuse two aligned scans into one picture that shows both.

    Args:
        anatomical: The scan that gives the structure, and the grid.
        other: The second scan, on the same grid. If it is RGB, PET or SPECT, the result is RGB. So is that of
            `meld` on two grey `Image` volumes, whose tint says which is the brighter.
        method: A name from `methods()`, or [your own](benchmarking.md#your-own-method): a function
            `(anatomical, other) -> fused` of slices from 0 to 1, a PyTorch module, `"file.py:name"` or an
            ONNX file. The default is `meld`, or the network that `weights` holds.
        weights: An ONNX file from `medmeld train`, in place of a network's own.
        device: Where a network runs.
        weighting: The MRI's contrast, for methods that label tissues. By default it is recognised.
        colour_guard: Keep near-black pixels from turning into vivid specks. The papers do without.
        allow_different_patients: Go on although the patient IDs differ.
        anatomical_window: The values of `anatomical` to show: `(low, high)`, or a preset's name.
        other_window: The same for `other`.
        colour_map: For a grey `other`: `"brain"`, `"trunk"`, `"limb"`, `"uptake"` or a Matplotlib name. A PET or
            SPECT gets the one for the part that it shows.
        grey: Fuse two grey volumes in grey, without the two tones. A coloured scan stays coloured.

    Returns:
        For an array, an array of its dtype and scale. Otherwise an `Image` on its grid: 8-bit for
        a volume, and of its own depth for a picture.

    Examples:
        >>> mri, ct = np.full((64, 64), 100, np.uint8), np.full((64, 64), 200, np.uint8)
        >>> int(fuse(mri, ct, method="blend")[0, 0])
        150
    """
    pair = make_pair(
        anatomical,
        other,
        anatomical_window=anatomical_window,
        other_window=other_window,
        colour_map=colour_map,
        grey=grey,
    )
    if not allow_different_patients:
        require_same_patient(pair.anatomical.image, pair.other.image)
    options = MethodOptions.of(weights, device=device, weighting=weighting, colour_guard=colour_guard)
    method = find_method(method, options.weights)
    if not pair.anatomical.is_bare:
        return fuse_pair(pair, method, options)
    return _fuse_slabs(pair, method, options, pair.anatomical.image.data.dtype, pair.anatomical.window)


def fuse_pair(pair: Pair, method: MethodChoice, options: MethodOptions) -> Image:
    """The fused `Image` of a pair whose windows are already chosen."""
    source = pair.anatomical.image
    is_deep_picture = not source.is_volume and source.data.dtype.itemsize > 1
    bits = 16 if is_deep_picture else 8
    data = _fuse_slabs(pair, method, options, np.dtype(f"uint{bits}"), Window(0, 2**bits - 1))
    notes = find_method(method).notes
    return Image(data, source.affine, notes=notes(pair, options) if notes else (), header=source.header)


def prepare(pair: Pair, choice: MethodChoice, options: MethodOptions) -> Fuser:
    """A function from slabs of `pair` to finished slices: finite, from 0 to 1, grey or RGB."""
    method = find_method(choice)
    if options.device not in _PIXELS_PER_SLAB:
        raise MedmeldError(f"No device is called {options.device!r}. Use cpu or cuda.")
    if not method.is_network and (options.weights or options.device != "cpu"):
        raise MedmeldError(f"{method.name} is not a network, so it takes no weights and runs only on the CPU.")
    fuser = method.prepare(pair, options)
    if method.gives_two_tones(pair):
        fuser = _with_two_tones(fuser, pair)
    fuser = within_coverage(fuser, pair, is_colour=method.gives_colour(pair), is_striped=method.can_tint)

    def finished(slab: Slab) -> np.ndarray:
        fused = fuser(slab)
        if not np.isfinite(fused).all():
            raise MedmeldError(f"The method {method.name} gave values that are not numbers. Try another method.")
        return fused.clip(0, 1)

    return finished


def _with_two_tones(fuser: Fuser, pair: Pair) -> Fuser:
    """`fuser`, giving RGB. Opposite contrasts can cancel in brightness, but they add up in the tint."""
    import cv2

    _, down, across = (_TINT_BLUR_MM / step for step in pair.spacing)
    strength = presence(pair)

    def two_toned(slab: Slab) -> np.ndarray:
        excess = [cv2.GaussianBlur(part, (0, 0), across, sigmaY=down) for part in slab.other - slab.anatomical]
        return tinted(fuser(slab).clip(0, 1), strength * np.stack(excess))

    return two_toned


def _fuse_slabs(pair: Pair, method: MethodChoice, options: MethodOptions, dtype: np.dtype, scale: Window) -> np.ndarray:
    fuser = prepare(pair, method, options)
    channels = (3,) if find_method(method).gives_colour(pair) else ()
    fused = np.empty((len(pair), *pair.slice_shape, *channels), dtype)
    step = max(1, _PIXELS_PER_SLAB[options.device] // int(np.prod(pair.slice_shape)))
    is_volume = pair.anatomical.image.is_volume
    in_strips = find_method(method).is_local and not is_volume and pair.other.image.coverage is None

    def fuse_from(start: int) -> None:
        for rows, kept in (LARGE_TILES if in_strips else Tiling()).tiles(pair.slice_shape[0]):
            index, positions = np.s_[start : start + step, rows], range(len(pair))[start : start + step]
            values = fuser(Slab(pair.anatomical.in_planes(index), pair.other.in_planes(index), positions))
            store(values[:, kept], fused[index][:, kept])

    def store(values: np.ndarray, target: np.ndarray) -> None:
        if dtype.itemsize > 2:
            values = values.astype(np.float64)
        values *= scale.high - scale.low
        if scale.low:
            values += scale.low
        if dtype.kind in "iu" and not np.iinfo(dtype).min <= scale.low <= scale.high <= np.iinfo(dtype).max:
            values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
        if dtype.kind != "f":
            np.rint(values, out=values)
        for channel in np.ndindex(channels):  # NumPy is slow on runs of three.
            target[..., *channel] = values[..., *channel]

    thread_map(fuse_from, range(0, len(pair), step), "Fusing" if is_volume else "")
    return np.moveaxis(fused, 0, pair.anatomical.axis) if is_volume else fused[0]
