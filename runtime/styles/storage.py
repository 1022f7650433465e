"""Saved styles: a description with its pictures and masks, and the codes already made from them.

A code is filed under the weights that made it. Other weights find none, and encode the picture again.
"""

import hashlib
import io
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec
import numpy as np
from PIL import Image

from runtime.engine import STYLE_PREFIX, Engine
from runtime.engine.archive import MANIFEST, Versioned, name_of, read_archive, write_archive
from runtime.errors import StyleError
from runtime.files import StrPath
from runtime.styles.description import Blend, Code, Palette, Regions, Resolved, Source, sources_of
from runtime.styles.ground import SIDE, Ground

FORMAT_VERSION = 2  # 2 added grounds, WebP and the masks that find people
PRESETS = Path(__file__).with_name("presets")
_MAX_WEBP_PIXELS = 1 << 22
_CODE_TYPE = "<f4"
_DAMAGE = (KeyError, OSError, ValueError, RecursionError, msgspec.DecodeError, Image.DecompressionBombError)


class StoredArray(msgspec.Struct):
    member: str  # raw values in row order, or pixels as a `.webp` file
    shape: tuple[int, ...]


class StoredSource(msgspec.Struct, tag="picture"):
    picture: StoredArray
    seed: int
    is_swatch: bool
    codes: dict[str, dict[str, StoredArray]]
    ground: tuple[StoredArray, float] | None = None


class StoredBlend(msgspec.Struct, tag="blend"):
    parts: list[tuple["StoredSource | StoredBlend | StoredPalette", float]]


class StoredPalette(msgspec.Struct, tag="palette"):
    parts: list[tuple["StoredSource | StoredBlend | StoredPalette", list[int] | None]]


class StoredRegions(msgspec.Struct, tag="regions"):
    parts: list[tuple[StoredSource | StoredBlend | StoredPalette, StoredArray | Literal["person", "background"]]]
    background: StoredSource | StoredBlend | StoredPalette | None


Stored = StoredSource | StoredBlend | StoredPalette | StoredRegions


class StyleManifest(Versioned, frozen=True, kw_only=True):
    format: str = "impasto-style"
    format_version: int = FORMAT_VERSION
    style: Stored


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.style"))


def preset_path(name: str) -> Path:
    return PRESETS / f"{name}.style"


def save_style(style: Resolved, path: StrPath, *, inputs: Iterable[StrPath] = (), quality: int | None = None) -> Path:
    """With a `quality`, pictures and grounds are stored as lossy WebP."""
    packer = _Packer(quality=quality)
    return write_archive(path, StyleManifest(style=packer.pack(style)), packer.members, inputs=inputs)


def load_style(path: StrPath | BinaryIO) -> Resolved:
    manifest, members = read_archive(path, StyleManifest, "style", FORMAT_VERSION, StyleError)
    try:
        return _migrated(manifest, members)
    except _DAMAGE as error:
        raise StyleError(f"{name_of(path, 'style')} is damaged ({error}). Copy or save it again.") from error


def make_preset(
    path: StrPath, swatch: np.ndarray, codes: Mapping[str, Code], ground: Ground | None = None, quality: int = 88
) -> Path:
    """Save a painting's codes, by `weights_id`, without the painting. Other weights read the BGR `swatch`."""
    return save_style(Source(swatch, codes=dict(codes), is_swatch=True, ground=ground), path, quality=quality)


def with_style(engine: Engine, style: Resolved) -> Engine:
    packer = _Packer()
    manifest = msgspec.json.encode(StyleManifest(style=packer.pack(style)))
    others = {name: data for name, data in engine.members.items() if not name.startswith(STYLE_PREFIX)}
    own = {STYLE_PREFIX + name: data for name, data in {MANIFEST: manifest, **packer.members}.items()}
    return replace(engine, members=others | own)


def baked_style(engine: Engine) -> Resolved | None:
    members = {
        name.removeprefix(STYLE_PREFIX): data for name, data in engine.members.items() if name.startswith(STYLE_PREFIX)
    }
    if not members:
        return None
    try:
        manifest = msgspec.json.decode(members[MANIFEST], type=StyleManifest)
        if manifest.format_version > FORMAT_VERSION:
            raise StyleError(f"The style inside {engine.name} has a newer format. Upgrade Impasto.")
        return _migrated(manifest, members)
    except _DAMAGE as error:
        raise StyleError(f"The style inside {engine.name} is damaged ({error}). Build the engine again.") from error


def style_digest(style: Resolved) -> str:
    """The same wherever the style is the same. What is made from a picture is left out, as its last bits differ."""
    return hashlib.sha256(msgspec.json.encode(_Packer(with_codes=False).pack(style))).hexdigest()


class _Packer:
    def __init__(self, *, with_codes: bool = True, quality: int | None = None) -> None:
        self.members: dict[str, bytes] = {}
        self._with_codes, self._quality = with_codes, quality

    def pack(self, style: Resolved) -> Any:
        match style:
            case Blend():
                return StoredBlend([(self.pack(part), weight) for part, weight in style.parts])
            case Palette():
                return StoredPalette([(self.pack(part), entries) for part, entries in style.parts])
            case Regions():
                parts = [(self.pack(part), self._mask(mask)) for part, mask in style.parts]
                return StoredRegions(parts, style.background and self.pack(style.background))
        codes = {
            key: {name: self._array(values.astype(_CODE_TYPE)) for name, values in code.items()}
            for key, code in (dict(style.codes) if self._with_codes else {}).items()
        }
        # A preset's ground does not come from its swatch, and tells one tuning of it from another.
        ground = style.ground if self._with_codes or style.is_swatch else None
        marks = (self._array(ground.marks, self._quality), ground.amount) if ground else None
        return StoredSource(self._array(style.picture, self._quality), style.seed, style.is_swatch, codes, marks)

    def _mask(self, mask: Any) -> Any:
        if self._with_codes and not isinstance(mask, np.ndarray | str):
            raise StyleError("A mask that is a clip cannot be saved in a style. Save the style without it.")
        return self._array(mask) if isinstance(mask, np.ndarray) else str(mask)

    def _array(self, array: np.ndarray, quality: int | None = None) -> StoredArray:
        data = array.tobytes()
        if quality:
            file = io.BytesIO()
            Image.fromarray(array[..., ::-1]).save(file, "WEBP", quality=quality, method=6)
            data = file.getvalue()
        member = f"{hashlib.sha256(data).hexdigest()[:24]}.{'webp' if quality else 'bin'}"
        self.members[member] = data
        return StoredArray(member, array.shape)


def _migrated(manifest: StyleManifest, members: Mapping[str, bytes]) -> Resolved:
    """A preset that was saved in format 1 gains the code and ground that the preset has for today's `live`."""
    style = _unpack(manifest.style, members)
    swatches = [source for source in sources_of(style) if source.is_swatch and manifest.format_version == 1]
    for name in preset_names() if swatches else ():
        preset = sources_of(load_style(preset_path(name)))[0]
        for source in swatches:
            if any(_are_equal(code, preset.codes.get(key, {})) for key, code in source.codes.items()):
                source.codes, source.ground = preset.codes | source.codes, preset.ground
    return style


def _are_equal(first: Code, second: Code) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def _unpack(stored: Stored, members: Mapping[str, bytes]) -> Resolved:
    def array(record: StoredArray, dtype: str) -> np.ndarray:
        return np.frombuffer(members[record.member], dtype).reshape(record.shape)

    def pixels(record: StoredArray, *channels: int) -> np.ndarray:
        if len(record.shape) < 2 or record.shape[2:] != channels or min(record.shape) < 1:
            raise ValueError(f"a picture has the shape {record.shape}")
        if not (channels and record.member.endswith(".webp")):
            return array(record, "u1")
        image = Image.open(io.BytesIO(members[record.member]), formats=["WEBP"])
        if image.size != record.shape[1::-1] or image.width * image.height > _MAX_WEBP_PIXELS:
            raise ValueError(f"a picture has the size {image.size}")
        return np.ascontiguousarray(np.asarray(image.convert("RGB"))[..., ::-1])

    match stored:
        case StoredBlend():
            return Blend([(_unpack(part, members), weight) for part, weight in stored.parts])
        case StoredPalette():
            return Palette([(_unpack(part, members), entries) for part, entries in stored.parts])
        case StoredRegions():
            parts = [(_unpack(s, members), mask if isinstance(mask, str) else pixels(mask)) for s, mask in stored.parts]
            return Regions(parts, None if stored.background is None else _unpack(stored.background, members))
    if stored.seed < 0:
        raise ValueError("a seed is negative")
    codes = {
        key: {name: array(record, _CODE_TYPE) for name, record in code.items()} for key, code in stored.codes.items()
    }
    ground = Ground(pixels(stored.ground[0], 3), stored.ground[1]) if stored.ground else None
    if ground and (ground.marks.shape != (SIDE, SIDE, 3) or not 0 <= ground.amount <= 1):
        raise ValueError("a ground has the wrong size or amount")
    return Source(pixels(stored.picture, 3), stored.seed, codes, stored.is_swatch, ground)
