"""The windows, scales and colour maps between which the viewer's reader can choose."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from medmeld.display.colour_maps import OWN_MAPS, colourise
from medmeld.display.pair import Source
from medmeld.display.windows import PRESETS, SCALES, SignedWindow, Window
from medmeld.report.legend import as_bytes, palette

STRETCH = {"low": -50, "high": 100, "scale": "signed", "map": "stretch"}  # The volume halves or doubles.

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
_GREY, _INVERTED = "grey", "inverted grey"
# OpenCV has Matplotlib's tables of these, and is already imported.
_MAPS = {"inferno": cv2.COLORMAP_INFERNO, "viridis": cv2.COLORMAP_VIRIDIS, "turbo": cv2.COLORMAP_TURBO}
_SQUEEZED, _STRETCHED, _STRETCH_OPACITY = (0.2, 0.6, 1), (1, 0.45, 0.1), 0.85
_CT_PRESETS = "soft-tissue", "lung", "bone", "brain"
_SUV_TOPS = 5, 10, 20  # Readers are used to these linear scales.
_HU_REACH = Window(-1400, 2000)  # This takes in every preset.
_REACH_WIDTHS = 2  # The sliders of any other scan reach so many times its window.
_UPTAKE_THRESHOLD_LEVEL = 0.2  # This is about SUV 1, or a third of the cortex, which leaves resting tissue clear.


def scan_settings(source: Source, step: float) -> dict[str, Any]:
    """How a grey scan is stored and shown, and how far its sliders reach."""
    window = source.window
    top = window.low + _REACH_WIDTHS * (window.high - window.low)
    reach = type(window)(*(_REACH_WIDTHS * end for end in window) if window.scale == "signed" else (window.low, top))
    return {
        "step": step,
        "units": source.image.units,
        "window": _described(window) | {"map": _map_name(source)},
        "reach": _described(_HU_REACH if source.image.units == "HU" else reach),
        "keepsZero": window.scale == "signed" or (source.image.is_functional and window.low == 0),
    }


def presets(source: Source) -> dict[str, dict[str, Any]]:
    windows = {"As fused": source.window}
    if source.image.units == "HU":
        windows |= {name.replace("-", " ").capitalize(): PRESETS[name] for name in _CT_PRESETS}
    elif source.image.units in ("SUV", "SUL") and source.window.scale != "signed":
        windows |= {f"0\N{EN DASH}{top}": Window(0, top) for top in _SUV_TOPS}
    return {name: _described(window) for name, window in windows.items()}


def opening_threshold(source: Source) -> float:
    """The value that the second scan must pass to show in the overlay."""
    if source.image.is_functional and source.window.scale != "signed":
        return float(f"{source.window.values(np.array(_UPTAKE_THRESHOLD_LEVEL)):.1g}")
    return 0.0 if source.window.scale == "signed" else float(source.window.low)


def scale_tables() -> dict[str, list[float]]:
    """Each scale's values at evenly spaced levels, in a window that ends at 1."""
    windows = (kind(-1 if kind is SignedWindow else 0, 1) for kind in SCALES.values())
    return {window.scale: window.values(np.linspace(0, 1, len(_LEVELS))).round(7).tolist() for window in windows}


def palettes(sources: Sequence[Source]) -> dict[str, list[int]]:
    """By name, 256 colours as the canvas holds them: RGBA from the lowest byte up."""
    ramp = as_bytes(_LEVELS)[:, None]
    tables = {name: as_bytes(colourise(_LEVELS, name)) for name in OWN_MAPS}
    tables |= {name: cv2.applyColorMap(ramp, code)[:, 0, ::-1] for name, code in _MAPS.items()}
    tables |= {_GREY: ramp.repeat(3, axis=1), _INVERTED: ramp[::-1].repeat(3, axis=1)}
    tables |= {_map_name(each): palette(each) for each in sources if not each.image.is_colour}
    tables = {name: np.insert(rgb, 3, 255, axis=1) for name, rgb in tables.items()}
    signed = 2 * _LEVELS[:, None] - 1
    tables["stretch"] = as_bytes(
        np.hstack([np.where(signed < 0, _SQUEEZED, _STRETCHED), _STRETCH_OPACITY * abs(signed)])
    )
    return {name: (rgba.astype(np.int64) @ 256 ** np.arange(4)).tolist() for name, rgba in tables.items()}


def _map_name(source: Source) -> str:
    return source.colour_map or (_INVERTED if source.is_inverted else _GREY)


def _described(window: Window) -> dict[str, Any]:
    return {"low": float(window.low), "high": float(window.high), "scale": window.scale}
