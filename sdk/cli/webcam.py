"""`impasto webcam`."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from runtime.command import cancel_on_signal
from runtime.errors import Cancelled, SettingError
from sdk.cli.options import Controls, frame_size, with_option_groups
from sdk.cli.style_options import StyleOptions


@with_option_groups
def webcam(
    *,
    camera: Annotated[str, Option(metavar="SOURCE", help="An index, a device, a stream URL or a video file.")] = "0",
    look: StyleOptions,
    controls: Controls,
    size: Annotated[str, Option(metavar="WxH", help="The size to ask the camera for.")] = "1280x720",
    mirror: Annotated[bool, Option("--mirror", help="Swap left and right, as a mirror does.")] = False,
    adapt: Annotated[bool, Option(help="Lower the painting resolution to hold the camera's rate.")] = True,
    min_size: Annotated[str | None, Option(metavar="WxH", help="Never lower it below this.")] = None,
    window: Annotated[bool, Option(help="Show a window.")] = True,
    virtual: Annotated[bool, Option("--virtual", help="Feed a virtual camera, for video calls.")] = False,
    record: Annotated[Path | None, Option(metavar="FILE", help="Record from the start into this video.")] = None,
    save_to: Annotated[Path, Option(metavar="FOLDER", help="Where the keys put snapshots and recordings.")] = Path(),
    loop: Annotated[bool, Option("--loop", help="Play a video file over and over.")] = False,
) -> None:
    """Paint a live camera in a window. Give --style a folder to step through its pictures."""
    from sdk.style_lists import is_style_folder, listed_styles
    from sdk.webcam.app import NO_STUDIO, run_webcam

    if controls.engine == "studio":  # before its download
        raise SettingError(NO_STUDIO)
    camera_size, floor = frame_size(size), None if min_size is None else frame_size(min_size, option="--min-size")
    styles = None
    if look.style and any(map(is_style_folder, look.style)):
        look, styles = replace(look, style=[*map(os.fspath, listed_styles(look.style))]).in_turn("a folder of styles")
    with look.open(controls, camera) as stylizer:
        try:
            with cancel_on_signal() as cancel:
                report = run_webcam(
                    stylizer,
                    camera,
                    styles=styles,
                    size=camera_size,
                    mirror=mirror,
                    adapt=adapt,
                    min_size=floor,
                    window=window,
                    virtual=virtual,
                    record=record,
                    save_to=save_to,
                    loop=loop,
                    cancel=cancel,
                )
        except Cancelled as ended:  # the usual way to end a session that has no window
            report = ended.report
    with suppress(OSError):  # the terminal may be what ended it
        print(*report.saved, report, sep="\n", flush=True)
