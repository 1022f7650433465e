"""Running the style graph. It runs once a style, so always on the CPU."""

from dataclasses import dataclass

import numpy as np
import onnxruntime as ort

from runtime.backends.cpu import cpu_session, graph_errors
from runtime.engine import Engine
from runtime.engine.signature import Signature
from runtime.errors import EngineError, StyleError, notice
from runtime.pictures.arrays import resized, scaled
from runtime.styles.description import Blend, Code, Regions, Resolved, Source, StyleLike, sources_of
from runtime.styles.ground import SIDE, Ground, blend_grounds, make_ground
from runtime.styles.merging import blend_codes, fits, palette_code
from runtime.styles.reading import resolve
from runtime.styles.storage import with_style

NATIVE_SIDE = 1024
MAX_ASPECT = 2  # of a longer picture, only the middle is read
_RETRY_SCALE = 0.8


@dataclass(frozen=True, eq=False)
class Layer:
    """One pass of the frame graph, and where it shows. With no mask, wherever the other layers do not."""

    style: Resolved
    code: Code
    ground: Ground | None = None
    mask: np.ndarray | None = None


class StyleEncoder:
    def __init__(self, engine: Engine, threads: int | None = None) -> None:
        self._engine = engine
        self._signature = engine.manifest.signature
        self._threads = threads
        self._sessions: dict[bool, ort.InferenceSession] = {}

    def layers(self, style: Resolved, *, native: bool = False, grounded: bool = False) -> list[Layer]:
        """The passes that paint a style, with the background first. A model that takes a ground always gets one."""
        parts = style.parts if isinstance(style, Regions) else [(style, None)]
        if isinstance(style, Regions) and style.background is not None:
            parts = [(style.background, None), *parts]
        grounded = grounded or self._signature.takes_ground
        return [Layer(p, self._code(p, native), _ground_of(p) if grounded else None, mask) for p, mask in parts]

    def encode(self, style: StyleLike, *, native: bool = False) -> Code:
        resolved = resolve(style)
        if isinstance(resolved, Regions):
            raise StyleError("Regions have a code for each region. Pass one of their styles.")
        return self._code(resolved, native)

    def view(self, style: StyleLike, *, native: bool = False) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The picture as the style graph reads it, and all of the graph's outputs (`code.NAME`, `view.NAME`)."""
        source = resolve(style)
        if not isinstance(source, Source):
            raise StyleError("This style is made of several pictures. Pass one of them.")
        scale = 1.0
        while True:
            picture = as_read(self._signature, source.picture, native=native, scale=scale)
            outputs = self._run(picture, source.seed)
            if self._is_usable(_code_among(outputs)):
                return picture, outputs
            if min(picture.shape[:2]) <= self._signature.min_style_side:
                raise EngineError(f"{self._engine.name} gives no usable code for this style. Build the engine again.")
            scale *= _RETRY_SCALE  # a code that grows with the picture has outgrown its axes

    def close(self) -> None:
        self._sessions.clear()

    def _code(self, style: Resolved, native: bool) -> Code:
        if isinstance(style, Source):
            return self._source_code(style, native)
        assert not isinstance(style, Regions)
        codes, details = [self._code(part, native) for part, _ in style.parts], [detail for _, detail in style.parts]
        code = (blend_codes if isinstance(style, Blend) else palette_code)(self._signature, codes, details)  # type: ignore[arg-type]
        if fits(self._signature, code):
            return code
        if isinstance(style, Blend) and not all(details):  # otherwise they stay, so that a fade keeps its shapes
            return self._code(Blend(part for part in style.parts if part[1]), native)
        raise StyleError(
            f"These {len(sources_of(style))} styles are more than {self._engine.name} can mix: it takes "
            f"{_most_mixed(self._signature)} at most. Use fewer."
        )

    def _source_code(self, source: Source, native: bool) -> Code:
        native = native and self._signature.native_styles and not source.is_swatch
        key = self._engine.manifest.weights_id + ("/native" if native else "")
        if not self._is_usable(source.codes.get(key, {})):
            if key in source.codes:
                notice("The code stored in this style is damaged, so it is made again from the style's picture.")
            elif source.is_swatch:
                notice(
                    "This preset has no code for these weights or this seed, so it is read from a small swatch. "
                    "The painting itself, given as the style, comes out closer."
                )
            source.codes[key] = _code_among(self.view(source, native=native)[1])
        return source.codes[key]

    def _is_usable(self, code: Code) -> bool:
        return fits(self._signature, code) and all(np.isfinite(values).all() for values in code.values())

    def _run(self, picture: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        inputs = {"picture": np.ascontiguousarray(picture[None])}
        if self._signature.draws:
            inputs["draws"] = np.random.default_rng(seed).random((1, self._signature.draws), np.float32)
        # Keeping the working memory makes the next style a quarter faster, but a large picture's is too much to keep.
        keep_memory = max(picture.shape[:2]) <= 1.5 * self._signature.style_side
        session = self._sessions.get(keep_memory)
        if session is None:
            session = cpu_session("style", self._engine.graph("style"), self._threads, keep_memory=keep_memory)
            self._sessions[keep_memory] = session
        with graph_errors("style"):
            values = session.run(None, inputs)
        # Copies, since an output keeps all of its session's working memory alive.
        return {output.name: value.copy() for output, value in zip(session.get_outputs(), values, strict=True)}


def bake(engine: Engine, style: StyleLike) -> Engine:
    """The engine with a style inside, already encoded, in place of any that it had."""
    resolved = resolve(style)
    StyleEncoder(engine).layers(resolved)
    return with_style(engine, resolved)


def as_read(signature: Signature, picture: np.ndarray, *, native: bool = False, scale: float = 1.0) -> np.ndarray:
    """A style picture as a model's style graph gets it."""
    short, long = sorted(picture.shape[:2])
    side = short * min(1, NATIVE_SIDE / long) if native else signature.style_side
    max_length = NATIVE_SIDE if native else side * MAX_ASPECT
    return _middle(picture, max(side * scale, signature.min_style_side), max_length)


def at_ground_scale(picture: np.ndarray) -> np.ndarray:
    """A painting whose marks have the size at which they are painted."""
    return _middle(picture, SIDE, SIDE * MAX_ASPECT)


def _middle(picture: np.ndarray, short_side: float, max_length: float) -> np.ndarray:
    short = min(picture.shape[:2])
    factor = short_side / short
    height, width = (min(length, max(short, round(max_length / factor))) for length in picture.shape[:2])
    top, left = (picture.shape[0] - height) // 2, (picture.shape[1] - width) // 2
    return resized(picture[top : top + height, left : left + width], scaled((height, width), factor))


def _ground_of(style: Resolved) -> Ground:
    if isinstance(style, Source):
        style.ground = style.ground or make_ground(at_ground_scale(style.picture), style.seed)
        return style.ground
    weights = [weight for _, weight in style.parts] if isinstance(style, Blend) else [1.0] * len(style.parts)
    return blend_grounds([_ground_of(part) for part, _ in style.parts], weights)


def _most_mixed(signature: Signature) -> int:
    """How many styles fit along the axis on which a blend's codes are put together."""
    grown = {field.shape[1] for field in signature.code.values() if field.blend in ("join", "bias")}
    grown |= {field.shape[0] for field in signature.code.values() if field.blend in ("stack", "weight")}
    return min(greatest // usual for name, (_, usual, greatest) in signature.axes.items() if name in grown)


def _code_among(outputs: dict[str, np.ndarray]) -> Code:
    return {name.removeprefix("code."): value for name, value in outputs.items() if name.startswith("code.")}
