from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from runtime.errors import SettingError
from sdk.cli.options import EngineName, Seed


def inspect(
    subject: Annotated[str, Argument(metavar="STYLE", help="A picture, a preset or a .style file; or an engine.")],
    engine: EngineName = None,
    photo: Annotated[
        Path | None, Option(metavar="FILE", help="Show the attention for this picture; by default, the style's own.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The picture to draw; by default STYLE-inspect.png.")
    ] = None,
    seed: Seed = None,
    unpack: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write an engine's graphs and plans there as plain files.")
    ] = None,
) -> None:
    """Show what a model takes from a style, or what an engine holds."""
    from runtime.engine.shipped import is_engine

    if is_engine(subject):
        if engine or photo or output or seed is not None:
            raise SettingError(f"{subject} is an engine. To see a style with it, use `STYLE --engine {subject}`.")
        _inspect_engine(subject, unpack)
    elif unpack:
        raise SettingError(f"--unpack takes an engine, and {subject} is not one. Name an .engine file or a model.")
    else:
        _inspect_style(subject, engine, photo, output or Path(f"{Path(subject).stem}-inspect.png"), seed or 0)


def _inspect_engine(name: str, folder: Path | None) -> None:
    from runtime.engine.shipped import load_engine
    from sdk.inspection.engines import describe, unpack

    engine = load_engine(name)
    lines = unpack(engine, folder) if folder else [f"{subject:10} {fact}" for subject, fact in describe(engine)]
    print(*lines, sep="\n")


def _inspect_style(style: str, engine_name: str | None, photo: Path | None, output: Path, seed: int) -> None:
    from runtime.engine.shipped import load_engine
    from runtime.files import check_output
    from runtime.pictures.pixels import on_white
    from runtime.pictures.reading import picture_from_pil, read_picture
    from runtime.styles import Style
    from sdk.inspection.reading import read_style
    from sdk.inspection.sheet import draw_sheet
    from sdk.media.picture_writer import picture_format, write_picture

    inputs = [path for path in (style, engine_name, photo) if path]
    picture_format(output)
    check_output(output, inputs=inputs)
    engine = load_engine(engine_name)
    reading = read_style(engine, Style(style, seed), on_white(read_picture(photo)).bgr if photo else None)
    write_picture(output, picture_from_pil(draw_sheet(reading)), inputs=inputs)
    absent = f"none in {engine.manifest.model}"
    print("alpha   ", absent if reading.alpha is None else f"{reading.alpha:.3f}")
    print("palette ", absent if reading.palette is None else f"{len(reading.palette)} entries")
    print("picture ", output)
