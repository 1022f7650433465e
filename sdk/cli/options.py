"""The options that choose a style and a way of painting, shared by the commands that paint."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from runtime.errors import SettingError, StyleError
from runtime.files import StrPath, check_output

if TYPE_CHECKING:
    from sdk.stylizer import Stylizer

Styles = Annotated[
    list[str] | None,
    Option("--style", "-s", metavar="STYLE", help="A picture, a preset or a .style file. Repeat it to blend styles."),
]
Weights = Annotated[
    list[float] | None, Option("--weight", metavar="NUMBER", help="Each style's share of a blend: one a style.")
]
Masks = Annotated[
    list[Path] | None,
    Option(
        "--mask", metavar="FILE", help="White where a style paints: one a style. A last style without one fills in."
    ),
]
UsePalette = Annotated[bool, Option("--palette", help="Pool the styles' palettes instead of blending the styles.")]
Entries = Annotated[
    list[str] | None,
    Option("--entries", metavar="LIST", help="The palette entries to use, such as 0,2 or all: one list a style."),
]
Seed = Annotated[int | None, Option(metavar="NUMBER", help="Draw another palette from the style pictures.")]
SaveStyle = Annotated[Path | None, Option(metavar="FILE", help="Also save the style, however made, as a .style file.")]
EngineName = Annotated[
    str | None, Option("--engine", metavar="ENGINE", help="live (the default), aespa, tfpac or an .engine file.")
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, or cuda:1 for a second GPU.")]
BackendName = Annotated[str, Option("--backend", metavar="NAME", help="auto, tensorrt or onnxruntime.")]
Strength = Annotated[float, Option(metavar="NUMBER", help="From 0, the original, to 1, the full style.")]
Stroke = Annotated[
    str, Option(metavar="SIZE", help="Brush size relative to the picture, or native to paint at its own resolution.")
]
KeepColor = Annotated[bool, Option("--keep-color", help="Keep the original's colours and tones.")]
Alpha = Annotated[float | None, Option(metavar="NUMBER", help="Override the style's pattern repeatability, 0 to 1.")]
Texture = Annotated[
    float | None, Option(metavar="NUMBER", help="The painting's marks in flat areas, 0 to 1. By default, as suits it.")
]
Threads = Annotated[int | None, Option(metavar="NUMBER", help="CPU threads for painting; all cores by default.")]


def compose_style(
    styles: list[str] | None,
    weights: list[float] | None,
    masks: list[Path] | None,
    palette: bool,
    entries: list[str] | None,
    seed: int | None,
) -> Any:
    """The one style that the options describe. Repeated options pair up with the styles in order."""
    import sdk

    if not styles:
        if weights or masks or palette or entries or seed is not None:
            raise SettingError("--weight, --mask, --palette, --entries and --seed need a style. Add --style.")
        return None
    if sum(map(bool, (weights, masks, palette))) > 1:
        raise SettingError(
            "Use one of --weight, --mask and --palette. To nest them, make the inner style first with --save-style."
        )
    parts: list[Any] = [style if seed is None else sdk.Style(style, seed=seed) for style in styles]
    if entries:
        chosen = _paired(parts, [_entry_list(text) for text in entries], "--entries")
        parts = [style if numbers is None else sdk.Palette([(style, numbers)]) for style, numbers in chosen]
        if palette or not (weights or masks):
            return sdk.Palette([style if numbers is None else (style, numbers) for style, numbers in chosen])
    if palette:
        return sdk.Palette(parts)
    if masks:
        background = parts.pop() if len(parts) == len(masks) + 1 else None
        return sdk.Regions(_paired(parts, masks, "--mask"), background=background)
    if weights or len(parts) > 1:
        return sdk.Blend(_paired(parts, weights or [1.0] * len(parts), "--weight"))
    return parts[0]


def open_stylizer(engine: str | None, style: Any, *, stroke: str, **settings: Any) -> "Stylizer":
    from sdk.stylizer import Stylizer

    try:
        size: Any = stroke if stroke == "native" else float(stroke)
    except ValueError:
        raise SettingError(f"--stroke takes a number or native, not {stroke!r}.") from None
    stylizer = Stylizer(engine, style=style, stroke=size, **settings)
    if stylizer.style is None:
        stylizer.close()
        raise StyleError("There is no style to paint in. Add --style with a picture, or a name from `impasto styles`.")
    return stylizer


def frame_size(text: str, longest: int = 9999) -> tuple[int, int]:
    from runtime.engine import parse_size

    try:
        return parse_size(text, longest)
    except SettingError as error:
        raise SettingError(f"--size: {error}") from None


def save_style(stylizer: "Stylizer", path: Path, source: StrPath) -> None:
    check_output(path, inputs=[source])
    if path.suffix != ".style":  # so that it can be neither a picture in an input folder nor the output
        raise SettingError(f"Cannot save a style as {path}. End its name in .style.")
    stylizer.save_style(path)


def _paired(styles: list[Any], values: list[Any], option: str) -> list[tuple[Any, Any]]:
    if len(values) != len(styles):
        raise SettingError(f"There are {len(styles)} --style and {len(values)} {option}. Give one {option} a style.")
    return list(zip(styles, values, strict=True))


def _entry_list(text: str) -> list[int] | None:
    try:
        return None if text == "all" else [int(number) for number in text.split(",")]
    except ValueError:
        raise SettingError(f"--entries takes numbers such as 0,2, or all, not {text!r}.") from None
