"""The Stylizer: an engine, and the settings that a call has unless it brings its own."""

import hashlib
import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, Unpack

from runtime.backends.base import Backend
from runtime.backends.choice import open_backend
from runtime.engine import Engine
from runtime.engine.shipped import load_engine
from runtime.errors import Cancel, Progress, StyleError
from runtime.files import StrPath
from runtime.paint.choices import Preview
from runtime.paint.recipe import Layout
from runtime.paint.rehearsal import graphs_of
from runtime.paint.sizes import Stroke, painting_size
from runtime.styles.description import PictureLike, Resolved, StyleLike
from runtime.styles.storage import baked_style, save_style
from sdk import __version__
from sdk.loaded_model import LoadedModel
from sdk.masks.kinds import AnyMask
from sdk.masks.segmenter import MaskModel
from sdk.settings import CHECKS, Overrides, UnknownSettingError, checked_count, digests, files_behind
from sdk.stream import Stream
from sdk.studio.recipe import working_size

T = TypeVar("T")


class _Setting(Generic[T]):
    """An attribute that stands for a field of the Stylizer's `Settings`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, stylizer: "Stylizer", owner: type) -> T:
        return self if stylizer is None else getattr(stylizer._model.settings, self._name)

    def __set__(self, stylizer: "Stylizer", value: Any) -> None:
        stylizer._change({self._name: value})


class Stylizer:
    """Repaints pictures in a style. Safe to share between threads.

    `engine` is a path or a shipped model's name. `device` is "auto", "cpu", "cuda" or "cuda:N"; `backend` is
    "auto", "onnxruntime", "openvino", "tensorrt" or a `Backend`; `threads` limits the CPU threads. The rest can be
    changed at any time, or given to one call or stream. A change that is refused leaves everything as it was.
    """

    strength = _Setting[float]()  # 0 returns the input, and 1 is the full style
    stroke = _Setting[Stroke]()  # the brush's size relative to the picture, or "native" for its own resolution
    keep_color = _Setting[bool]()  # whether to take only the marks, and keep the picture's colours and tones
    alpha = _Setting[float | None]()  # the pattern repeatability, from 0 to 1, or None for the style's own
    texture = _Setting[float | None]()  # marks in flat areas, from 0 to 1, or None for the style's own amount
    boldness = _Setting[float | None]()  # for studio: from 0, faithful, to 1, bold. None is 0.5
    mask = _Setting[AnyMask | None]()  # white where the picture is to be painted, or "person" or "background"
    mask_model = _Setting[MaskModel | None]()  # an ONNX file that finds people, or None for the default

    def __init__(
        self,
        engine: StrPath | Engine | None = None,
        *,
        style: "StyleLike | None" = None,
        device: str = "auto",
        backend: str | Backend = "auto",
        strength: float = 1.0,
        stroke: Stroke = 1.0,
        keep_color: bool = False,
        alpha: float | None = None,
        texture: float | None = None,
        boldness: float | None = None,
        mask: PictureLike | None = None,
        mask_model: StrPath | None = None,
        threads: int | None = None,
    ) -> None:
        threads = None if threads is None else checked_count("threads", threads)
        engine = load_engine(engine)
        graphs, self._asked_backend = graphs_of(engine), backend if isinstance(backend, str) else "auto"
        if not hasattr(backend, "bind"):
            backend = open_backend(device, backend, threads, graphs.every)
        self._model = LoadedModel(engine, graphs, backend, threads)  # type: ignore[arg-type]
        self._painter = self._model.painter(steady=False)
        self._files = {"engine": [path for path in [Path(engine.name).absolute()] if os.path.isfile(path)]}  # noqa: PTH113
        style = baked_style(engine) if style is None else style
        controls: dict[str, Any] = {"strength": strength, "stroke": stroke, "keep_color": keep_color, "alpha": alpha}
        controls |= {"texture": texture, "boldness": boldness, "mask": mask, "mask_model": mask_model}
        self._change(controls | ({} if style is None else {"style": style}))

    def run(
        self,
        frame: Any,
        *,
        progress: Progress | None = None,
        preview: Preview | None = None,
        cancel: Cancel | None = None,
        **settings: Unpack[Overrides],
    ) -> Any:
        """Paint one picture: a grey, BGR or BGRA uint8 array, a PIL image, or a BGR array on the GPU.

        The result is a new picture of the same kind and size, and depends only on `frame` and the settings. A file's
        contents, or a file object, give a PIL image. Settings given here hold for this call alone. As studio
        works, it tells `progress` what share of 1 is done, and shows `preview` the BGR painting at `painting_size`.
        """
        overrides = self._model.overrides(settings)
        return self._model.start(self._painter, frame, overrides, progress, cancel, preview=preview).result()

    def stream(self, **settings: Unpack[Overrides]) -> Stream:
        """Open a stream for the consecutive frames of one video. Several may be open at once."""
        return Stream(self._model, settings)

    def checked(self, **settings: Unpack[Overrides]) -> dict[str, Any]:
        """These settings with their files read, for many calls to share. What a call would refuse is refused now."""
        self._model.prepare(changes := self._model.overrides(settings))
        return changes

    def set_style(self, style: "StyleLike | None") -> None:
        """Take a picture in any form, a preset's name, or a Style, Blend, Palette or Regions.

        None returns to the style inside the engine.
        """
        style = baked_style(self.engine) if style is None else style
        if style is None:
            raise StyleError(f"The style is None, and {self.engine.name} has none inside. Name a picture or a preset.")
        self._change({"style": style})

    def save_style(self, path: StrPath) -> Path:
        """Save the present style, however it was made, for use with any engine."""
        if self.style is None:
            raise StyleError("There is no style to save. Call set_style() first.")
        return save_style(self.style, path, inputs=[file for file in self.files if file.suffix != ".style"])

    def painting_size(self, height: int, width: int) -> tuple[int, int]:
        """The height and width at which the network paints such a picture, at the present stroke."""
        small = painting_size(size := (checked_count("height", height), checked_count("width", width)), self.stroke)
        return working_size(size, small) if self.engine.is_studio else small

    @property
    def engine(self) -> Engine:
        """The loaded engine. It can be pickled, or given to another Stylizer."""
        return self._model.engine

    @property
    def files(self) -> list[Path]:
        """Where the engine, the style's pictures and the masks were read from. No job overwrites these."""
        return [path for paths in self._files.values() for path in paths]

    @property
    def style(self) -> Resolved | None:
        """The present style, with its files read. It can be pickled, or given to another Stylizer."""
        return self._model.settings.style

    @property
    def settings(self) -> dict[str, Any]:
        """The style and every other setting, by name, as another Stylizer or a call takes them."""
        return dict(vars(self._model.settings))

    @property
    def device(self) -> str:
        """Where frames are painted: "cpu" or "cuda:N"."""
        return self._model.backend.device

    @property
    def backend(self) -> str:
        """What runs the graphs, such as "onnxruntime" or "tensorrt"."""
        return self._model.backend.name

    @property
    def fingerprint(self) -> str:
        """Changes with the weights, the recipe, the style or any setting, but not with process or device."""
        manifest, settings = self.engine.manifest, digests(self.settings)
        facts = (__version__, self._recipe_digest, manifest.weights_id, manifest.precision, settings)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]

    def close(self) -> None:
        """Free the memory of this Stylizer and its streams. Safe to call twice."""
        self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __setattr__(self, name: str, value: Any) -> None:
        if type(self) is Stylizer and not (name.startswith("_") or hasattr(Stylizer, name)):
            raise UnknownSettingError(name, CHECKS)
        super().__setattr__(name, value)

    @cached_property
    def _recipe_digest(self) -> list[str]:
        """Of a stream's recipe and a still's, which between them have every step."""
        graphs, sizes = self._model.graphs, ((64, 64), (16, 16))
        code = (tuple((name, (1,)) for name in graphs.signature.code),) * 2
        stream = Layout(*sizes, code, steady=True, grounded=True, masked=True, keep_color=True)
        return [
            self._model.recipe(graphs, layout).digest()
            for layout in (stream, Layout(*sizes, code, (32, 32)), Layout(*sizes, code, crisp=True))
        ]

    def _change(self, given: dict[str, Any]) -> None:
        model = self._model
        model.prepare(changes := model.checked(given))  # so that a style which does not suit the engine is refused now
        with model.lock:
            model.settings = replace(model.settings, **changes)
            self._files |= {name: files_behind(given[name], changes[name]) for name in given}


def gpu_index(stylizer: Stylizer) -> int | None:
    """The card that paints, whose video engines may as well decode and encode."""
    kind, _, index = stylizer.device.partition(":")
    return int(index or 0) if kind == "cuda" else None
