"""`impasto stylize`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from runtime.command import cancel_on_signal
from runtime.errors import SettingError
from sdk.cli.options import Controls, Start, frame_size, seconds, with_option_groups
from sdk.cli.progress import progress_bar
from sdk.cli.style_options import StyleOptions

if TYPE_CHECKING:
    from sdk.jobs.folders import FolderReport


class StylizeCommand(TyperCommand):
    """Lets `--ray` stand alone: Typer has no option whose value is optional."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        bare = f"--ray={os.environ.get('RAY_ADDRESS') or 'local'}"
        pairs = zip(args, [*args[1:], "-"], strict=False)
        return super().parse_args(ctx, [bare if (word, after[:1]) == ("--ray", "-") else word for word, after in pairs])


@with_option_groups
def stylize(
    source: Annotated[
        str, Argument(metavar="IN", help="A picture, a video, frames such as in/%04d.png, a folder, or - for a pipe.")
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help="A file, whose extension sets the format, or as for IN.")
    ],
    *,
    look: StyleOptions,
    at: Annotated[list[str] | None, Option(metavar="TIME", help="When in a clip a style begins: one a style.")] = None,
    fade: Annotated[str, Option(metavar="TIME", help="How long each style of --at takes to come in.")] = "1",
    controls: Controls,
    size: Annotated[str | None, Option(metavar="WxH", help="Shrink or enlarge the result to fit this box.")] = None,
    quality: Annotated[int | None, Option(metavar="NUMBER", help="1 to 100; visually lossless by default.")] = None,
    codec: Annotated[str | None, Option(metavar="NAME", help="h264, hevc, prores, prores4444, ffv1 or vp9.")] = None,
    fps: Annotated[str | None, Option(metavar="RATE", help="A sequence's rate (24), or a new one for a clip.")] = None,
    start: Start = None,
    duration: Annotated[str | None, Option(metavar="TIME", help="How much of a clip to paint.")] = None,
    metadata: Annotated[bool, Option(help="Keep dates, authors, captions and timecodes; never the place.")] = True,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let a folder or a sequence replace files that no job wrote.")
    ] = False,
    picture_format: Annotated[
        str | None, Option(metavar="EXT", help="Write a folder's or a pipe's pictures as jpg, say.")
    ] = None,
    video_format: Annotated[str | None, Option(metavar="EXT", help="Write a folder's videos as mp4, say.")] = None,
    ray: Annotated[
        str | None, Option(metavar="[ADDRESS]", help="Paint a folder on a Ray cluster; alone, in local workers.")
    ] = None,
) -> None:
    """Paint a picture, a video, a frame sequence or a folder."""
    from runtime.pictures.reading import check_input
    from sdk.jobs.files import stylize_file
    from sdk.media.pipes import is_pipe
    from sdk.media.sequences import named_source

    is_folder = not is_pipe(source) and os.path.isdir(source)  # noqa: PTH112 - Path.is_dir raises on long names
    if not is_folder:
        if not is_pipe(source) and named_source(source) == source:
            check_input(source)
        if ray or video_format or (picture_format and not is_pipe(output)):
            raise SettingError(f"--ray, --picture-format and --video-format are for folders, and {source} is a file.")
        if not (is_pipe(source) or is_pipe(output)) and os.path.isdir(os.path.realpath(output)):  # noqa: PTH112
            output = str(Path(output, Path(source).name))
    elif is_pipe(output):
        raise SettingError(f"{source} is a folder, which cannot be piped. Name a folder to write.")
    times = {"start": start, "duration": duration, "fade": fade}
    job: dict[str, Any] = {name: seconds(text) for name, text in times.items() if text is not None}
    job |= {"quality": quality, "codec": codec, "fps": fps, "metadata": metadata, "picture_format": picture_format}
    job["size"] = None if size is None else frame_size(size, longest=999_999)
    if at:
        look, job["at"] = look.timed(at)
    here = controls
    if ray:  # the GPUs are for the workers, whose first choice is TensorRT
        here = replace(controls, device="cpu", backend="auto" if controls.backend == "tensorrt" else controls.backend)
    with look.open(here, source) as stylizer:
        if is_folder:
            from sdk.jobs.folders import stylize_folder

            job |= {"overwrite": overwrite, "video_format": video_format, "ray": ray, "ray_device": controls.device}
            with cancel_on_signal() as cancel, progress_bar("files") as progress:
                report = stylize_folder(stylizer, source, output, progress=progress, cancel=cancel, **job)
            _print_report(report, Path(output))
        else:
            with cancel_on_signal() as cancel, progress_bar("frames") as progress:
                job |= {"overwrite": overwrite or None, "progress": progress, "cancel": cancel}
                written = stylize_file(stylizer, source, output, **job)
            if not is_pipe(output):
                print(written)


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
