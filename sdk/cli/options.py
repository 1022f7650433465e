"""The options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from runtime.command import parse_size
from runtime.errors import SettingError, StyleError

if TYPE_CHECKING:
    from sdk.stylizer import Stylizer

EngineName = Annotated[
    str | None, Option("--engine", metavar="ENGINE", help="live (the default), studio, aespa, tfpac or a file.")
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, or cuda:1 for a second GPU.")]
BackendName = Annotated[str, Option("--backend", metavar="NAME", help="auto, tensorrt, onnxruntime or openvino.")]
Stroke = Annotated[
    str, Option(metavar="SIZE", help="Brush size relative to the picture, or native to paint at its own resolution.")
]
Threads = Annotated[int | None, Option(metavar="NUMBER", help="CPU threads for painting; all cores by default.")]
Seed = Annotated[int | None, Option(metavar="NUMBER", help="Draw another palette from the style pictures.")]
Start = Annotated[str | None, Option(metavar="TIME", help="Where in a clip to begin: seconds, or 1:30.")]


@dataclass(frozen=True)
class Controls:
    """Each field is an option, and the Stylizer's keyword of that name."""

    engine: EngineName = None
    device: Device = "auto"
    backend: BackendName = "auto"
    threads: Threads = None
    strength: Annotated[float, Option(metavar="NUMBER", help="From 0, the original, to 1, the full style.")] = 1.0
    stroke: Stroke = "1"
    keep_color: Annotated[bool, Option("--keep-color", help="Keep the original's colours and tones.")] = False
    texture: Annotated[
        float | None,
        Option(metavar="NUMBER", help="The painting's marks in flat areas, 0 to 1. By default, as suits it."),
    ] = None
    boldness: Annotated[
        float | None, Option(metavar="NUMBER", help="For studio: from 0, faithful, to 1, bold. By default 0.5.")
    ] = None
    alpha: Annotated[
        float | None, Option(metavar="NUMBER", help="Override the style's pattern repeatability, 0 to 1.")
    ] = None

    def open(self, style: Any, **settings: Any) -> "Stylizer":
        return open_stylizer(style=style, **asdict(self) | settings)

    def open_bare(self) -> "Stylizer":
        """For calls that bring their own styles."""
        from sdk.stylizer import Stylizer

        return Stylizer(**asdict(self) | {"stroke": number_or_native(self.stroke, "--stroke")})


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each parameter that is a dataclass as its fields, and give the command one of them, filled in."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    parts = [inspect.signature(groups[p.name]).parameters.values() if p.name in groups else [p] for p in own]
    shown = [parameter.replace(kind=parameter.KEYWORD_ONLY) for part in parts for parameter in part]

    @wraps(command)
    def run(**given: Any) -> None:
        filled = {name: group(**{f.name: given.pop(f.name) for f in fields(group)}) for name, group in groups.items()}
        command(**given, **filled)

    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return run


def open_stylizer(engine: str | None, style: Any, *, stroke: str, **settings: Any) -> "Stylizer":
    from sdk.stylizer import Stylizer

    stylizer = Stylizer(engine, style=style, stroke=number_or_native(stroke, "--stroke"), **settings)
    if stylizer.style is None:
        stylizer.close()
        raise StyleError("There is no style to paint in. Add --style with a picture, or a name from `impasto styles`.")
    return stylizer


def number_or_native(text: str, option: str) -> Any:
    try:
        return text if text == "native" else float(text)
    except ValueError:
        raise SettingError(f"{option} takes a number or native, not {text!r}.") from None


def frame_size(text: str, longest: int = 9999, option: str = "--size") -> tuple[int, int]:
    try:
        return parse_size(text, longest)
    except SettingError as error:
        raise SettingError(f"{option}: {error}") from None


def seconds(text: str) -> float:
    try:
        return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":", 2))))
    except ValueError:
        raise SettingError(f"A time is written as 90, 1:30 or 0:01:30.5, not {text!r}.") from None
