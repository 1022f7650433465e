"""Painting a tree of pictures and videos into a mirror of it."""

import hashlib
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from runtime.errors import InputError, OutputError
from runtime.files import StrPath, checked_path
from runtime.pictures.reading import has_more_frames, open_picture
from sdk.jobs.files import Progress, check_quality
from sdk.jobs.ledger import open_ledger
from sdk.jobs.tasks import Task, is_video, list_folder, paint_task
from sdk.media.clips import Span
from sdk.stylizer import Stylizer

# Pictures up to this size are painted several at a time, so that one's decoding overlaps another's painting.
_SMALL_PICTURE_PIXELS = 4_000_000


@dataclass
class FolderReport:
    painted: list[Path] = field(default_factory=list)  # outputs written now
    up_to_date: list[Path] = field(default_factory=list)  # outputs that an earlier run made in the same way
    ignored: list[Path] = field(default_factory=list)  # inputs that are neither pictures nor videos
    failed: dict[Path, str] = field(default_factory=dict)  # inputs, each with the reason


def stylize_folder(
    stylizer: Stylizer,
    source: StrPath,
    target: StrPath,
    *,
    quality: int | None = None,
    start: float = 0.0,
    duration: float | None = None,
    picture_format: str | None = None,
    video_format: str | None = None,
    ray: str | None = None,
    ray_device: str = "auto",
    progress: Progress | None = None,
) -> FolderReport:
    """Paint whatever under `source` is missing from `target`, or was made there from other input or settings.

    A bad file is reported, not raised. Files keep their formats unless `picture_format` or `video_format` names one,
    such as "jpg". `ray` is a Ray cluster's address, or "local"; its workers paint on `ray_device`.
    `progress` is told the files done and their total.
    """
    source, target = checked_path(source, InputError), checked_path(target, OutputError)
    check_quality(quality)
    Span(start, duration)
    if not source.is_dir():
        raise InputError(f"{source} is not a folder. Check the path.")
    if target.resolve() == source.resolve():
        raise OutputError(f"{target} is also the input folder, whose files would be lost. Choose another.")
    listing = list_folder(source, target, picture_format, video_format)
    if not listing.pairs and not listing.unreadable:
        raise InputError(f"{source} holds no pictures or videos. Check the path.")
    _refuse_overwriting_inputs(listing.pairs, stylizer.files)
    tasks = [Task(*pair, quality, *((start, duration) if is_video(pair[0]) else (0.0, None))) for pair in listing.pairs]
    fingerprint = stylizer.fingerprint
    recipes = {task: _recipe(task, fingerprint) for task in tasks}
    report = FolderReport(ignored=listing.ignored, failed=listing.unreadable)

    with open_ledger(target, [task.target for task in tasks]) as ledger:
        pending = []
        for task in tasks:
            if ledger.is_done(task.target, recipes[task]):
                report.up_to_date.append(task.target)
            else:
                pending.append(task)
        ledger.forget([task.target for task in pending])
        finished = 0

        def show(frames_done: float = 0, frame_count: int = 1) -> None:
            if progress:
                progress(finished + frames_done / max(1, frame_count), len(pending))

        if ray is None or not pending:
            outcomes = _paint_here(stylizer, pending, show)
        else:
            from sdk.jobs.cluster import paint_on_cluster

            outcomes = paint_on_cluster(stylizer, pending, target, ray, ray_device)
        show()
        with closing(outcomes):
            for task, failure in outcomes:
                if failure:
                    report.failed[task.source] = failure
                else:
                    ledger.record(task.target, recipes[task])
                    report.painted.append(task.target)
                finished += 1
                show()
    return report


def _refuse_overwriting_inputs(pairs: list[tuple[Path, Path]], style_files: list[Path]) -> None:
    inputs = {os.path.realpath(path) for path in [*style_files, *(source for source, _ in pairs)]}
    for _, target in pairs:
        if os.path.realpath(target) in inputs:
            raise OutputError(f"{target} is also an input, and would be lost. Choose another output folder.")


def _recipe(task: Task, fingerprint: str) -> str:
    """Everything that decides an output."""
    version = None
    with suppress(OSError):  # painting it will say what is wrong
        status = task.source.stat()
        version = status.st_size, status.st_mtime_ns
    facts = fingerprint, task.source.name, version, task.quality, float(task.start), float(task.duration or 0)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _paint_here(stylizer: Stylizer, tasks: list[Task], progress: Progress) -> Generator[tuple[Task, str | None]]:
    small = dict.fromkeys(task for task in tasks if _is_small_picture(task.source))
    pool = ThreadPoolExecutor(min(6, os.cpu_count() or 1), thread_name_prefix="impasto-folder")
    try:
        yield from zip(small, pool.map(partial(paint_task, stylizer), small), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)
    # The rest go one at a time, which bounds memory, and on this thread, where Ctrl-C stops them.
    for task in tasks:
        if task not in small:
            yield task, paint_task(stylizer, task, progress)


def _is_small_picture(path: Path) -> bool:
    try:
        with open_picture(path) as image:
            return image.width * image.height <= _SMALL_PICTURE_PIXELS and not has_more_frames(image)
    except InputError:
        return False
