"""`impasto styles`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from runtime.command import cancel_on_signal
from runtime.errors import SettingError
from sdk.cli.options import Controls, Start, number_or_native, seconds, with_option_groups
from sdk.cli.progress import progress_bar

_USUAL_VALUES = {"stroke": "0.5,1,2,3", "texture": "0,0.33,0.67,1", "strength": "0.4,0.6,0.8,1"}


@with_option_groups
def styles(
    source: Annotated[
        str | None, Argument(metavar="[PHOTO]", help="A picture or a clip, to paint in every style.")
    ] = None,
    *,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="SHEET", help="Default: PHOTO-styles.jpg, here.")
    ] = None,
    style: Annotated[
        list[str] | None,
        Option("--style", "-s", metavar="STYLE", help="A style or a folder of them, for the presets. Repeat it."),
    ] = None,
    vary: Annotated[
        str | None, Option(metavar="SETTING", help="stroke, texture or strength, or with values: stroke=1,2,4.")
    ] = None,
    start: Start = None,
    controls: Controls,
) -> None:
    """List the presets, or try a photo or a clip in many styles on one sheet."""
    from runtime.styles.storage import preset_names

    if source is None:
        if output or style or vary or start:
            raise SettingError("A sheet needs a photo. Run `impasto styles PHOTO -o SHEET`.")
        print(*preset_names(), sep="\n")
        return

    from runtime.files import check_output
    from runtime.pictures.pixels import Picture
    from runtime.styles.reading import files_of
    from sdk.media.picture_writer import picture_format, write_picture
    from sdk.media.sequences import files_named, named_source
    from sdk.sheets import sample_of, style_sheet
    from sdk.style_lists import listed_styles

    output = output or Path(f"{Path(source).stem.partition('%')[0] or 'frames'}-styles.jpg")
    picture_format(output)
    listed, varied = listed_styles(style or preset_names()), None if vary is None else _varied(vary)
    inputs = [*files_named(named_source(source)), *(path for each in listed for path in files_of(each))]
    check_output(output, inputs=inputs)
    bgr = sample_of(source, None if start is None else seconds(start))
    with controls.open_bare() as stylizer, cancel_on_signal() as cancel, progress_bar("pictures") as progress:
        sheet = style_sheet(stylizer, bgr, listed, varied, progress=progress, cancel=cancel)
        write_picture(output, Picture(sheet), inputs=[*inputs, *stylizer.files])
    print(output)


def _varied(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if name not in _USUAL_VALUES:
        raise SettingError(f"--vary takes {', '.join(_USUAL_VALUES)}, or with values, stroke=1,2,4. It got {text!r}.")
    return name, [number_or_native(value, "--vary") for value in (values or _USUAL_VALUES[name]).split(",")]
