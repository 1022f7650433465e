"""Painting a tree of pictures and videos into a mirror of it."""

import hashlib
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Unpack

from runtime.errors import Cancel, Cancelled, InputError, OutputError, Progress, notice
from runtime.files import StrPath, checked_path, partial_path, temporary
from runtime.pictures.reading import has_more_frames, open_picture
from sdk.jobs.cluster import is_connected, paint_on_cluster
from sdk.jobs.ledger import file_version, open_ledger
from sdk.jobs.local_workers import paint_on_local_workers
from sdk.jobs.options import Cues, Rate, file_options
from sdk.jobs.tasks import MEDIA_SUFFIXES, Task, is_video, list_folder, paint_task
from sdk.media.fitting import Box
from sdk.media.sequences import likely_sequences
from sdk.settings import Overrides
from sdk.shield import shielded
from sdk.stylizer import Stylizer

# Pictures up to this size are painted several at a time, so that one's decoding overlaps another's painting.
_SMALL_PICTURE_PIXELS = 4_000_000


@dataclass
class FolderReport:
    painted: list[Path] = field(default_factory=list)  # outputs written now
    up_to_date: list[Path] = field(default_factory=list)  # outputs that an earlier run made in the same way
    ignored: list[Path] = field(default_factory=list)  # inputs that are no picture or video, or that a job wrote
    failed: dict[Path, str] = field(default_factory=dict)  # inputs, each with the reason
    left_alone: list[Path] = field(default_factory=list)  # files under an output's name that no job wrote


def stylize_folder(
    stylizer: Stylizer,
    source: StrPath,
    target: StrPath,
    *,
    size: tuple[int, int] | None = None,
    quality: int | None = None,
    codec: str | None = None,
    fps: Rate | None = None,
    start: float | None = None,
    duration: float | None = None,
    at: Cues | None = None,
    fade: float = 1.0,
    metadata: bool = True,
    overwrite: bool = False,
    picture_format: str | None = None,
    video_format: str | None = None,
    ray: str | None = None,
    ray_device: str = "auto",
    progress: Progress | None = None,
    cancel: Cancel | None = None,
    **settings: Unpack[Overrides],
) -> FolderReport:
    """Paint whatever under `source` is missing from `target`, or was made there from other input or settings.

    A bad file is reported, not raised. Files keep their formats unless `picture_format` or `video_format` names one,
    such as "jpg". `ray` is a Ray cluster's address, or "local"; its workers paint on `ray_device`.
    Only with `overwrite` are files replaced that no job wrote. `progress` is told the files done and their total.
    Any setting holds for this job alone.
    """
    source, target = checked_path(source, InputError), checked_path(target, OutputError)
    options = file_options(
        stylizer,
        size=size,
        quality=quality,
        codec=codec,
        fps=fps,
        start=start,
        duration=duration,
        at=at,
        fade=fade,
        metadata=metadata,
        settings=settings,
    )
    _check_folders(source, target)
    report = FolderReport()

    def job(progress: Progress, cancel: Cancel) -> None:
        listing = list_folder(source, target, picture_format, video_format)
        if not listing.pairs and not listing.unreadable:
            raise InputError(f"{source} holds no pictures or videos. Check the path.")
        _refuse_overwriting_inputs(listing.pairs, [*stylizer.files, *options.files])
        for pattern in likely_sequences(old for old, _ in listing.pairs)[:1]:
            notice(
                f"{pattern.folder} holds numbered frames. Each is painted on its own, which flickers as video. "
                f"To paint them as one steady clip, name '{pattern}' as the input."
            )
        report.ignored, report.failed = listing.ignored, listing.unreadable
        whole, fingerprint = options.for_pictures(), stylizer.fingerprint
        tasks = [Task(old, new, partial_path(new), options if is_video(old) else whole) for old, new in listing.pairs]
        facts = {each: each.facts() for each in (options, whole)}
        recipes = {task: _recipe(task, fingerprint, facts[task.options]) for task in tasks}
        with open_ledger(target, [task.target for task in tasks]) as ledger, ExitStack() as partials:
            pending = []
            for task in tasks:
                if ledger.recipe_of(task.target) == recipes[task]:
                    report.up_to_date.append(task.target)
                elif not overwrite and ledger.is_foreign(task.target):
                    report.left_alone.append(task.target)
                else:
                    pending.append(task)
                    partials.enter_context(temporary(task.partial))
            ledger.rewrite()
            finished = 0

            def show(frames_done: float = 0, frame_count: int = 1) -> None:
                progress(finished + frames_done / max(1, frame_count), len(pending))

            if ray is None or not pending:
                outcomes = _paint_here(stylizer, pending, show, cancel)
            elif ray in ("local", "") and not is_connected():
                outcomes = paint_on_local_workers(stylizer, pending, target, ray_device, cancel)
            else:
                outcomes = paint_on_cluster(stylizer, pending, target, ray, ray_device, cancel)
            show()
            with closing(outcomes):
                for task, failure in outcomes:
                    if failure:
                        report.failed[task.source] = failure
                    elif not overwrite and ledger.is_foreign(task.target):  # it came while the job ran
                        report.left_alone.append(task.target)
                    else:
                        ledger.publish(task.partial, task.target, recipes[task])
                        report.painted.append(task.target)
                    with suppress(OSError):
                        task.partial.unlink()
                    finished += 1
                    show()

    try:
        shielded(job, progress, cancel)
    except Cancelled as cancelled:
        cancelled.report = report
        raise
    return report


def _check_folders(source: Path, target: Path) -> None:
    if not source.is_dir():
        raise InputError(f"{source} is not a folder. Check the path.")
    real = Path(os.path.realpath(target))
    if os.path.isdir(real):  # noqa: PTH112 - Path.is_dir raises on names that are too long
        if real.samefile(source):
            raise OutputError(f"{target} is also the input folder, whose files would be lost. Choose another.")
    elif target.suffix.lower() in MEDIA_SUFFIXES:
        raise OutputError(
            f"{source} is a folder, and each file in it is painted into a file of its own, not into {target}. "
            "Name a folder to write; --picture-format and --video-format choose the formats."
        )


def _refuse_overwriting_inputs(pairs: list[tuple[Path, Path]], style_files: list[Path]) -> None:
    inputs = {os.path.realpath(path) for path in [*style_files, *(source for source, _ in pairs)]}
    for _, target in pairs:
        if os.path.realpath(target) in inputs:
            raise OutputError(f"{target} is also an input, and would be lost. Choose another output folder.")


def _recipe(task: Task, fingerprint: str, options: str) -> str:
    """Everything that decides an output."""
    facts = fingerprint, task.source.name, file_version(task.source), options
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _paint_here(
    stylizer: Stylizer, tasks: list[Task], progress: Progress, cancel: Cancel
) -> Generator[tuple[Task, str | None]]:
    small = dict.fromkeys(task for task in tasks if _is_small_picture(task.source, task.options.box))
    pool = ThreadPoolExecutor(min(6, os.cpu_count() or 1), thread_name_prefix="impasto-folder")
    try:
        yield from zip(small, pool.map(partial(paint_task, stylizer, cancel=cancel), small), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)
    # The rest go one at a time, which bounds memory.
    for task in tasks:
        if task not in small:
            yield task, paint_task(stylizer, task, progress, cancel)


def _is_small_picture(path: Path, box: Box | None) -> bool:
    try:
        with open_picture(path) as image:
            pixels = max(image.width * image.height, box.width * box.height if box else 0)
            return pixels <= _SMALL_PICTURE_PIXELS and not has_more_frames(image)
    except InputError:
        return False
