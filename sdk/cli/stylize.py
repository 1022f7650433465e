"""`impasto stylize`."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from runtime.command import cancel_on_signal
from runtime.errors import SettingError
from sdk.cli import options
from sdk.cli.progress import progress_bar

if TYPE_CHECKING:
    from sdk.jobs.folders import FolderReport


class StylizeCommand(TyperCommand):
    """Lets `--ray` stand alone: Typer has no option whose value is optional."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        bare = f"--ray={os.environ.get('RAY_ADDRESS') or 'local'}"
        pairs = zip(args, [*args[1:], "-"], strict=False)
        return super().parse_args(ctx, [bare if (word, after[:1]) == ("--ray", "-") else word for word, after in pairs])


def stylize(
    source: Annotated[Path, Argument(metavar="IN", help="A picture, a video or a folder.", readable=False)],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="A file, whose extension sets the format, or a folder.")
    ],
    style: options.Styles = None,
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
    size: Annotated[str | None, Option(metavar="WxH", help="Shrink or enlarge the result to fit this box.")] = None,
    quality: Annotated[int | None, Option(metavar="NUMBER", help="1 to 100; visually lossless by default.")] = None,
    start: Annotated[str, Option(metavar="TIME", help="Where in a clip to begin: seconds, or 1:30.")] = "0",
    duration: Annotated[str | None, Option(metavar="TIME", help="How much of a clip to paint.")] = None,
    metadata: Annotated[bool, Option(help="Keep dates, authors, captions and timecodes; never the place.")] = True,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let a folder job replace files that it did not write.")
    ] = False,
    picture_format: Annotated[str | None, Option(metavar="EXT", help="Write a folder's pictures as jpg, say.")] = None,
    video_format: Annotated[str | None, Option(metavar="EXT", help="Write a folder's videos as mp4, say.")] = None,
    ray: Annotated[
        str | None, Option(metavar="[ADDRESS]", help="Paint a folder on a Ray cluster; alone, in local workers.")
    ] = None,
) -> None:
    """Paint a picture, a video or a folder of them."""
    from runtime.pictures.reading import check_input
    from sdk.jobs.files import stylize_file

    is_folder = os.path.isdir(source)  # noqa: PTH112 - Path.is_dir raises on names that are too long
    if not is_folder:
        check_input(source)
        if ray or picture_format or video_format:
            raise SettingError(f"--ray, --picture-format and --video-format are for folders, and {source} is a file.")
        if os.path.isdir(os.path.realpath(output)):  # noqa: PTH112
            output /= source.name
    length = None if duration is None else _seconds(duration)
    job: dict[str, Any] = {"quality": quality, "start": _seconds(start), "duration": length, "metadata": metadata}
    job["size"] = None if size is None else options.frame_size(size, longest=999_999)
    stylizer = options.open_stylizer(
        engine,
        options.compose_style(style, weight, mask, palette, entries, seed),
        device="cpu" if ray else device,  # the GPUs are for the workers
        backend="auto" if ray and backend == "tensorrt" else backend,  # which is their first choice
        strength=strength,
        stroke=stroke,
        keep_color=keep_color,
        alpha=alpha,
        texture=texture,
        threads=threads,
    )
    with closing(stylizer):
        if save_style:
            options.save_style(stylizer, save_style, source)
        if is_folder:
            from sdk.jobs.folders import stylize_folder

            job |= {"picture_format": picture_format, "video_format": video_format, "ray": ray, "ray_device": device}
            with cancel_on_signal() as cancel, progress_bar("files") as progress:
                report = stylize_folder(
                    stylizer, source, output, overwrite=overwrite, progress=progress, cancel=cancel, **job
                )
            _print_report(report, output)
        else:
            with cancel_on_signal() as cancel, progress_bar("frames") as progress:
                stylize_file(stylizer, source, output, progress=progress, cancel=cancel, **job)
            print(output)


def _seconds(text: str) -> float:
    try:
        return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":", 2))))
    except ValueError:
        raise SettingError(f"A time is written as 90, 1:30 or 0:01:30.5, not {text!r}.") from None


def _print_report(report: "FolderReport", output: Path) -> None:
    for reason in report.failed.values():
        print(f"failed: {reason}", file=sys.stderr)
    for path in report.left_alone:
        print(f"left alone: {path} is not a file that a job wrote. Move it, or add --overwrite.", file=sys.stderr)
    print(
        f"{output}: {len(report.painted)} painted, {len(report.up_to_date)} up to date, {len(report.failed)} failed"
        + (f", {len(report.left_alone)} left alone" if report.left_alone else "")
        + (f", {len(report.ignored)} ignored (not pictures or videos, or earlier outputs)" if report.ignored else "")
    )
    if report.failed or report.left_alone:
        raise Exit(1)
