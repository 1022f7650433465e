"""Painting the consecutive frames of one video."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, Unpack

import numpy as np

from runtime.errors import Cancel, InputError, Progress, SettingError
from sdk.loaded_model import LoadedModel, PendingFrame
from sdk.masks.people import PersonFinder
from sdk.settings import Overrides


class Stream:
    """Remembers earlier frames, so that the painting holds still. Made by `Stylizer.stream()`.

    For the settings that it was not given, it follows later changes to its Stylizer.
    """

    __slots__ = ("_closed", "_finder", "_model", "_overrides", "_painter")  # so `stream.strength = 0.5` is an error

    def __init__(self, model: LoadedModel, settings: Mapping[str, Any]) -> None:
        self._model, self._overrides = model, model.overrides(settings)
        self._painter = model.painter(steady=True)
        self._finder = PersonFinder()
        self._closed = False

    def run(
        self,
        frame: Any,
        *,
        progress: Progress | None = None,
        cancel: Cancel | None = None,
        **settings: Unpack[Overrides],
    ) -> Any:
        """Paint the next frame. Takes and gives what `Stylizer.run` does."""
        return self.start(frame, progress=progress, cancel=cancel, **settings).result()

    def start(
        self,
        frame: Any,
        *,
        progress: Progress | None = None,
        cancel: Cancel | None = None,
        **settings: Unpack[Overrides],
    ) -> PendingFrame:
        """`run`, without waiting for a GPU. The frame's array may be reused at once."""
        if self._closed:
            raise SettingError("This stream is closed. Open another with Stylizer.stream().")
        overrides = self._overrides | self._model.overrides(settings)
        return self._model.start(self._painter, frame, overrides, progress, cancel, self._finder)

    def map(self, frames: Iterable[Any], *, cancel: Cancel | None = None) -> Iterator[Any]:
        """Paint frames in order. Each is started before the last is waited for, which keeps a GPU busy."""
        # One colour picture would pass for a run of grey frames, each a few pixels wide.
        is_picture = isinstance(frames, np.ndarray) and (frames.ndim < 3 or frames.shape[2:] in ((1,), (3,), (4,)))
        if is_picture or not (isinstance(frames, Iterable) or hasattr(frames, "__getitem__")):
            raise InputError("map() takes a list or an iterator of frames. For one frame, use run().")
        pending = None
        for frame in frames:
            finished, pending = pending, self.start(frame, cancel=cancel)
            if finished:
                yield finished.result()
        if pending:
            yield pending.result()

    def reset(self) -> None:
        """Forget the earlier frames, as after a seek. Cuts are found without this."""
        with self._model.lock:
            self._painter.reset()
            self._finder = PersonFinder()

    def memory(self) -> dict[str, np.ndarray]:
        """What the stream remembers, for a job that may have to go on in another process."""
        with self._model.lock:
            return self._painter.memory() | {f"people.{name}": array for name, array in self._finder.memory.items()}

    def recall(self, memory: Mapping[str, np.ndarray]) -> None:
        """Take the `memory` that a stream with the same settings had after the frame that this one painted last."""
        with self._model.lock:
            self._painter.recall(memory)
            self._finder.memory = {name: memory[f"people.{name}"] for name in self._finder.memory}

    def close(self) -> None:
        self._closed = True
        with self._model.lock:
            self._painter.release()
        self._finder.tell_if_empty("the clip")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if exception[0]:  # the frames so far say nothing of the clip
            self.reset()
        self.close()
