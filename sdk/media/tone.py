"""HDR and wide-gamut video as sRGB, by the formulas of ITU-R BT.2100."""

from functools import cache

import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from PIL import ImageFilter

_TABLE_SIDE = 52  # steps of exactly 5 levels
_REFERENCE_WHITE_NITS = 203
_KNEE = 0.75  # light below this share of reference white is left alone

_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593])
_TO_BT709: dict[int, list[list[float]]] = {
    ColorPrimaries.BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    ColorPrimaries.SMPTE432: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}


@cache
def srgb_table(transfer: int, primaries: int) -> ImageFilter.Color3DLUT | None:
    """A filter for RGB frames with these tags, or None if they can be shown as they are."""
    is_hdr = transfer in (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)
    if not is_hdr and primaries not in _TO_BT709:
        return None
    steps = np.linspace(0, 1, _TABLE_SIDE)
    signal = np.stack(np.meshgrid(steps, steps, steps, indexing="ij")[::-1], axis=-1)  # [blue, green, red, RGB]
    if is_hdr:
        light = (_pq_nits(signal) if transfer == ColorTrc.SMPTE2084 else _hlg_nits(signal)) / _REFERENCE_WHITE_NITS
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    light = (light @ np.transpose(_TO_BT709.get(primaries, np.eye(3)))).clip(0)
    light = _roll_off(light) if is_hdr else light.clip(0, 1)
    srgb = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, srgb.astype(np.float32))


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    """As a 1000-nit display shows it."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return 1000 * scene * (scene @ _BT2020_LUMA)[..., None] ** 0.2


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / 78.84375)
    return 10000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def _roll_off(light: np.ndarray) -> np.ndarray:
    """Squeeze highlights under 1. All three channels are scaled alike, which keeps the hue."""
    peak = light.max(axis=-1, keepdims=True).clip(_KNEE)
    over = (peak - _KNEE) / (1 - _KNEE)
    return light * (_KNEE + (1 - _KNEE) * over / (1 + over)) / peak
