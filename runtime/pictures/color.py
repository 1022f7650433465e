"""The ways in which a file states its colours, and turning them into sRGB. HDR follows ITU-R BT.2100."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageCms
from PIL.ExifTags import Base, Interop

Tags = Mapping[Any, Any]  # Pillow's `info` by name, and EXIF or TIFF tags by number

_D65 = (0.3127, 0.3290)
_SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)  # x and y of white, red, green and blue
_ADOBE_RGB = (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
# By the code points of ITU-T H.273. Players show television's other primaries and curves as sRGB.
_PRIMARIES = {9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046), 11: (0.314, 0.351, *_P3), 12: (*_D65, *_P3)}
_CURVES: dict[int, str | float] = {5: 2.8, 8: 1.0, 16: "pq", 17: 2.6, 18: "hlg"}
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_REFERENCE_WHITE_NITS = 203
_KNEE = 0.75  # light below this share of reference white is left alone


@dataclass(frozen=True)
class ColorSpace:
    primaries: tuple[float, ...] = _SRGB
    curve: str | float = "srgb"  # or "pq", "hlg" or an exponent
    full_range: bool = True

    def to_srgb(self, signal: np.ndarray) -> np.ndarray:
        """[..., 3] float32 RGB from 0 to 1, in and out."""
        signal = (signal if self.full_range else (signal * 255 - 16) / 219).clip(0, 1)
        matrix = np.linalg.solve(_to_cones(_SRGB), _to_cones(self.primaries)).astype(np.float32)
        light = (self._light(signal) @ matrix.T).clip(0)
        if self.curve in ("pq", "hlg"):  # all three channels are squeezed under 1 alike, which keeps the hue
            peak = light.max(axis=-1, keepdims=True).clip(_KNEE)
            light *= (_KNEE + (1 - _KNEE) * (peak - _KNEE) / (1 + peak - 2 * _KNEE)) / peak
        return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055).clip(0, 1)

    def _light(self, signal: np.ndarray) -> np.ndarray:
        if self.curve == "pq":
            root = signal ** (1 / 78.84375)
            nits = 10000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
            return nits / _REFERENCE_WHITE_NITS
        if self.curve == "hlg":  # as a 1000-nit display shows it
            scene = np.where(signal <= 0.5, signal**2 * 4, np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            return scene * (scene @ [0.2627, 0.6780, 0.0593])[..., None] ** 0.2 * (1000 / _REFERENCE_WHITE_NITS)
        if self.curve == "srgb":
            return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
        return signal ** float(self.curve)


class Profile(NamedTuple):
    embedded: bytes
    to_srgb: ImageCms.ImageCmsTransform


Colors = ColorSpace | Profile | None  # None is sRGB


def coded_space(primaries: int, transfer: int, full_range: int = 1) -> ColorSpace | None:
    space = ColorSpace(_PRIMARIES.get(primaries, _SRGB), _CURVES.get(transfer, "srgb"), bool(full_range))
    return None if space == ColorSpace() else space


def stated_colors(tags: Tags, mode: str) -> Colors:
    """For pixels of mode "L", "RGB" or "CMYK". Raises OSError or PyCMSError for a damaged profile."""
    if "cicp" in tags:
        return coded_space(*tags["cicp"])
    if profile := tags.get("icc_profile"):
        return _profile_colors(bytes(profile), mode)
    if nclx := tags.get("nclx_profile"):  # its decoder has dealt with the range
        return coded_space(nclx["color_primaries"], nclx["transfer_characteristics"])
    if mode == "CMYK" or "srgb" in tags or tags.get(Base.ColorSpace) == 1:
        return None
    if tags.get(Interop.InteropIndex) == "R03":  # how a camera says Adobe RGB
        return ColorSpace(_ADOBE_RGB, 563 / 256)
    try:
        given = tags.get("chromaticity") or (*tags.get(Base.WhitePoint, ()), *tags.get(Base.PrimaryChromaticities, ()))
        primaries = _SRGB if len(given) != 8 or np.allclose(np.array(given, float), _SRGB, atol=0.002) else given
        np.linalg.inv(_to_cones(primaries))
        exponent = 1 / tags["gamma"] if tags.get("gamma") else float(tags.get(Base.Gamma, 2.2))
    except (TypeError, ValueError):  # numbers that describe no colours, which viewers pass over too
        return None
    # Writers that cannot name sRGB's curve give 2.2 for it.
    curve = exponent if abs(exponent - 2.2) > 0.05 and 0.5 < exponent < 4 else "srgb"
    return None if (primaries, curve) == (_SRGB, "srgb") else ColorSpace(tuple(map(float, primaries)), curve)


@lru_cache(maxsize=8)
def _profile_colors(embedded: bytes, mode: str) -> Colors:
    profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
    # Editors leave a profile behind when they change the mode; it then describes nothing.
    if {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}.get(profile.profile.xcolor_space) != mode:
        return None
    if hdr := re.search(rb"cicp\0{4}([\x01-\x0c][\x10\x12])", embedded):  # curves cannot describe it
        return coded_space(*hdr[1])
    transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    # A profile's name proves nothing, so sRGB is known by what it does.
    probe = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return Profile(embedded, transform) if np.abs(change).mean() > 0.25 else None


def _to_cones(primaries: tuple[float, ...]) -> np.ndarray:
    """From linear RGB to the eye's response once it has adapted to the white."""
    x, y = np.array(primaries, float).reshape(4, 2).T
    cones = _BRADFORD @ [x, y, 1 - x - y]
    return cones[:, 1:] * np.linalg.solve(cones[:, 1:], cones[:, 0]) / cones[:, :1]
