"""`impasto webcam`."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from runtime.command import cancel_on_signal
from runtime.errors import Cancelled
from sdk.cli import options


def webcam(
    style: options.Styles = None,
    camera: Annotated[str, Option(metavar="SOURCE", help="An index, a device, a stream URL or a video file.")] = "0",
    engine: options.EngineName = None,
    device: options.Device = "auto",
    backend: options.BackendName = "auto",
    strength: options.Strength = 1.0,
    stroke: options.Stroke = "1",
    keep_color: options.KeepColor = False,
    texture: options.Texture = None,
    alpha: options.Alpha = None,
    weight: options.Weights = None,
    mask: options.Masks = None,
    palette: options.UsePalette = False,
    entries: options.Entries = None,
    seed: options.Seed = None,
    save_style: options.SaveStyle = None,
    threads: options.Threads = None,
    size: Annotated[str, Option(metavar="WxH", help="The size to ask the camera for.")] = "1280x720",
    adapt: Annotated[bool, Option(help="Lower the painting resolution to hold the camera's rate.")] = True,
    window: Annotated[bool, Option(help="Show a window.")] = True,
    virtual: Annotated[bool, Option("--virtual", help="Feed a virtual camera, for video calls.")] = False,
    record: Annotated[Path | None, Option(metavar="FILE", help="Record from the start into this video.")] = None,
    save_to: Annotated[Path, Option(metavar="FOLDER", help="Where the keys put snapshots and recordings.")] = Path(),
    loop: Annotated[bool, Option("--loop", help="Play a video file over and over.")] = False,
) -> None:
    """Paint a live camera in a window."""
    from sdk.webcam.app import run_webcam

    camera_size = options.frame_size(size)
    stylizer = options.open_stylizer(
        engine,
        options.compose_style(style, weight, mask, palette, entries, seed),
        device=device,
        backend=backend,
        strength=strength,
        stroke=stroke,
        keep_color=keep_color,
        alpha=alpha,
        texture=texture,
        threads=threads,
    )
    with closing(stylizer):
        if save_style:
            options.save_style(stylizer, save_style, camera)
        try:
            with cancel_on_signal() as cancel:
                report = run_webcam(
                    stylizer,
                    camera,
                    size=camera_size,
                    adapt=adapt,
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
