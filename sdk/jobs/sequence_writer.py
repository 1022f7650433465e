"""Writing a clip as numbered pictures, so that a job that was stopped goes on where it was.

The folder's ledger says which frames are done. A frame also depends on all those before it, so the stream's memory is
kept in a bookmark every few seconds. From there, a rerun gives exactly the frames that one run would have.
"""

import hashlib
import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from runtime.errors import OutputError, notice
from runtime.files import atomic_output, partial_path, temporary, writing_to
from runtime.pictures.pixels import Picture, on_white
from sdk.jobs.ledger import Ledger, file_version, open_ledger
from sdk.jobs.options import FileOptions
from sdk.media.clips import Clip, TimedPicture
from sdk.media.opening import Source
from sdk.media.picture_writer import picture_format, write_picture
from sdk.media.pipes import InputPipe
from sdk.media.sequences import FramePattern, SequenceReader, files_named
from sdk.stream import Stream

BOOKMARK_SECONDS = 3.0
_ENCODERS = min(4, os.cpu_count() or 1)  # a PNG takes longer to write than to paint


class Recipes:
    """For each frame, a digest of all that decides it."""

    def __init__(self, source: Source, clip: Clip, settings: str) -> None:
        versions = [] if isinstance(source, FramePattern) else [*map(file_version, files_named(source))]
        self._job = ascii((settings, versions, isinstance(source, InputPipe) and os.urandom(8)))  # no pipe is the same
        self._inputs = bytearray()  # for each file of a sequence, 16 bytes that stand for it and all before it
        if isinstance(clip, SequenceReader):
            digest = hashlib.sha256()
            for path in map(clip.pattern.path, clip.numbers):
                digest.update(ascii((path.name, file_version(path))).encode())
                self._inputs += digest.digest()[:16]

    def __getitem__(self, index: int) -> str:
        facts = f"{self._job} {index}".encode() + self._inputs[16 * index : 16 * index + 16]
        return hashlib.sha256(facts).hexdigest()[:32]


class SequenceWriter:
    """Takes the frames from `first` on. Those that are done already are passed over."""

    def __init__(
        self, pattern: FramePattern, clip: Clip, options: FileOptions, recipes: Recipes, ledger: Ledger, overwrite: bool
    ) -> None:
        self._pattern, self._clip, self._options, self._recipes = pattern, clip, options, recipes
        self._ledger, self._ledger_lock, self._overwrite = ledger, threading.Lock(), overwrite
        # A video's frames are numbered by their place in it, so that parts painted apart line up.
        is_numbered = isinstance(clip, SequenceReader)
        self.first_number = clip.numbers[0] if is_numbered else 1 + options.span.frames_at(clip.rate).start  # type: ignore[attr-defined]
        self.bookmark = pattern.folder / f".{Path(str(pattern)).name[:200]}.bookmark"
        self.done = next(index for index in itertools.count() if not self._is_done(index))
        self.is_finished = self.done >= clip.frame_count > 0 and not self.bookmark.exists()
        self.first, self._recalled = (self.done, {}) if self.is_finished else self._read_bookmark()
        self.count, self._marked_at = self.first, time.monotonic()
        self._memories: dict[int, dict[str, np.ndarray]] = {}
        self._keeps_alpha, self._told_of_alpha = picture_format(str(pattern)).transparent, False
        self.pool = ThreadPoolExecutor(_ENCODERS, thread_name_prefix="impasto-frames")
        self._saving: deque[Future[None]] = deque()

    def path(self, index: int) -> Path:
        return self._pattern.path(self.first_number + index)

    def follow(self, stream: Stream, index: int) -> None:
        """Call as soon as a frame has been started."""
        if self._recalled:
            stream.recall(self._recalled)
            self._recalled = {}
        elif time.monotonic() - self._marked_at > BOOKMARK_SECONDS:
            self._memories[index], self._marked_at = stream.memory(), time.monotonic()

    def write(self, frame: TimedPicture) -> None:
        index, self.count = self.count, self.count + 1
        if not self._is_done(index):
            self.refuse_foreign([self.path(index)])
            self._saving.append(self.pool.submit(self._save, index, self._with_alpha_settled(frame.picture)))
        memory = self._memories.pop(index, None)
        self.wait(left=0 if memory else _ENCODERS)
        if memory:
            with atomic_output(self.bookmark) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, index=index, recipe=self._recipes[index], **memory)

    def wait(self, left: int = 0) -> None:
        while len(self._saving) > left:
            self._saving.popleft().result()

    def refuse_foreign(self, paths: Iterable[Path]) -> None:
        for path in filter(self._ledger.is_foreign, () if self._overwrite else paths):
            raise OutputError(
                f"{path} exists, and is not a frame that a job wrote. Choose another folder, or add --overwrite."
            )

    def _is_done(self, index: int) -> bool:
        return self._ledger.recipe_of(self.path(index)) == self._recipes[index]

    def _read_bookmark(self) -> tuple[int, dict[str, np.ndarray]]:
        """Without one that fits, the frames that are done are painted again, only to be remembered."""
        with suppress(OSError, EOFError, KeyError, ValueError, BadZipFile), np.load(self.bookmark) as stored:
            memory = dict(stored)
            index, recipe = int(memory.pop("index")), str(memory.pop("recipe"))
            if index < self.done and recipe == self._recipes[index]:
                return index, memory
        return 0, {}

    def _with_alpha_settled(self, picture: Picture) -> Picture:
        """All frames have alpha, or none."""
        if self._keeps_alpha and self._clip.transparent and picture.alpha is None:
            return replace(picture, alpha=np.full(picture.bgr.shape[:2], 255, np.uint8))
        if self._keeps_alpha or picture.alpha is None:
            return picture
        if not self._told_of_alpha and picture.alpha.min() < 255:
            notice(f"{self._pattern} can have no transparency, so its frames are laid on white. Use .png to keep it.")
            self._told_of_alpha = True
        return on_white(picture)

    def _save(self, index: int, picture: Picture) -> None:
        path = self.path(index)
        with temporary(partial_path(path)) as partial:
            write_picture(path, picture, quality=self._options.quality, output=lambda name: writing_to(partial, name))
            with self._ledger_lock:
                self._ledger.publish(partial, path, self._recipes[index])


@contextmanager
def write_sequence(
    pattern: FramePattern,
    source: Source,
    clip: Clip,
    options: FileOptions,
    fingerprint: str,
    inputs: Iterable[Path],
    overwrite: bool,
) -> Iterator[SequenceWriter]:
    picture_format(str(pattern), clip.width, clip.height)
    real = replace(pattern, folder=Path(os.path.realpath(pattern.folder)))  # `new/../in` is `in` once `new` is made
    numbers = real.numbers()
    _refuse_inputs(map(real.path, numbers), inputs)
    if not clip.constant_rate:
        notice(f"{source} has a variable rate, which numbered frames cannot keep. Add --fps to even it out.")
    recipes = Recipes(source, clip, fingerprint + options.facts())
    begun: list[Iterable[Path]] = []
    with open_ledger(pattern.folder, itertools.chain.from_iterable(begun)) as ledger:
        writer = SequenceWriter(pattern, clip, options, recipes, ledger, overwrite)
        places = [number - writer.first_number for number in numbers]
        writer.refuse_foreign(writer.path(place) for place in places if 0 <= place < (clip.frame_count or place + 1))
        if writer.done:
            left = "Nothing is left to paint" if writer.is_finished else "Going on from there"
            notice(f"{writer.done} frames of {pattern} are done already. {left}.")
        ledger.rewrite()
        writer.bookmark.touch()  # so that a rerun knows this one for unfinished
        try:
            with writer.pool:
                yield writer
                writer.wait()
        finally:
            if any(pattern.folder.glob(".*.part")):  # left by a kill, for the ledger to clear
                begun += [[writer.bookmark], map(writer.path, range(writer.count))]
        writer.bookmark.unlink()
    if options.span.is_whole and (others := [place for place in places if not 0 <= place < writer.count]):
        notice(f"{len(others)} files that were there before also match {pattern}, such as {writer.path(others[0])}.")


def _refuse_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    def identity(path: Path) -> object:
        return ((status := path.stat()).st_dev, status.st_ino) if path.exists() else object()

    protected = set(map(identity, inputs))
    for path in outputs:
        if identity(path) in protected:
            raise OutputError(f"{path} is also an input, and would be lost. Choose another output folder or name.")
