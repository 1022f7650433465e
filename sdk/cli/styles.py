"""`impasto styles`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from runtime.errors import SettingError
from sdk.cli import options


def styles(
    photo: Annotated[
        Path | None, Argument(metavar="[PHOTO]", help="Paint this in every preset.", readable=False)
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="SHEET", help="Default: PHOTO-styles.jpg, here.")
    ] = None,
    engine: options.EngineName = None,
    device: options.Device = "auto",
) -> None:
    """List the presets, or paint a photo in all of them on one sheet."""
    from runtime.styles.storage import preset_names

    if photo is None:
        if output:
            raise SettingError("A sheet needs a photo. Run `impasto styles PHOTO -o SHEET`.")
        print(*preset_names(), sep="\n")
        return

    from runtime.files import check_output
    from runtime.pictures.pixels import Picture, on_white
    from runtime.pictures.reading import read_picture
    from sdk.media.picture_writer import picture_format, write_picture
    from sdk.sheets import preset_sheet
    from sdk.stylizer import Stylizer

    output = output or Path(f"{photo.stem}-styles.jpg")
    picture_format(output)
    check_output(output, inputs=[photo])
    bgr = on_white(read_picture(photo)).bgr
    with Stylizer(engine, device=device) as stylizer:
        write_picture(output, Picture(preset_sheet(stylizer, bgr)), inputs=[photo, *stylizer.files])
    print(output)
