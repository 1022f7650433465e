"""The one interface between the painter and whatever runs its graphs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from runtime.engine.manifest import PlanRecord, Precision

Shape = tuple[int, ...]
Arrays = Mapping[str, npt.NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Graph:
    """An fp32 ONNX model, and the least, usual and greatest shape of each of its dynamic inputs."""

    name: str
    onnx: bytes
    shapes: Mapping[str, tuple[Shape, Shape, Shape]]
    # The rest matters only to a back end that compiles graphs and checks them.
    owner: str = "Impasto"  # for messages
    is_network: bool = False  # it is slow to compile, and gains from half precision, unlike work on pixels and places
    precision: Precision | None = None  # what a network must run in. None: half, if that passes the check
    plans: tuple[tuple[PlanRecord, bytes], ...] = ()  # built ahead
    example: Callable[[], Arrays] | None = None  # real inputs, on which to check it
    runs_often: bool = True  # for a CPU: its working memory is worth keeping between runs


@dataclass(frozen=True)
class Limits:
    """What a back end can do, and how it is best used."""

    tile_side: int  # for graphs that work on pixels
    cached_pixels: int | None = None  # above this, such graphs run faster in tiles than whole
    keeps_to_ranges: bool = False  # it takes only the shapes that `Graph.shapes` announces
    runs_at_once: bool = False  # work is done when its call returns, so reading a result stalls nothing


class Buffer(Protocol):
    """A contiguous tensor at a fixed address on the back end's device. Freed with its last reference."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


Call = tuple[Graph, Mapping[str, Any], Mapping[str, Any]]  # with the buffers of its inputs and outputs


def run_each(runs: Sequence[Callable[[], None]]) -> None:
    for run in runs:
        run()


class Backend(Protocol):
    """Work takes effect in the order of the calls, but a GPU may do it later. Not thread-safe."""

    name: str  # such as "onnxruntime"
    device: str  # "cpu" or "cuda:N"
    limits: Limits

    def allocate(self, shape: Shape, dtype: npt.DTypeLike) -> Buffer:
        """A buffer of zeros."""

    def write(self, buffer: Buffer, array: Any) -> None:
        """Fill from a NumPy array (any strides) or a GPU array. The caller may change the array at once."""

    def copy(self, target: Buffer, source: Buffer) -> None:
        """Copy between two buffers of one shape, on the device."""

    def prepare(self, graph: Graph) -> None:
        """Do now whatever would make the graph's first `bind` slow, or fail."""

    def bind(self, graph: Graph, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]) -> Callable[[], None]:
        """Prepare a run on these buffers; calling the result runs it and allocates nothing.

        Every input and output of the graph is named, and no output is also an input.
        """

    def bind_all(self, calls: Sequence[Call], *, lasting: bool, hurried: bool = False) -> Callable[[], None]:
        """Bind runs that follow each other, as one launch if possible.

        `lasting` ones are worth a slow start. `hurried` ones had better start at once, even with other rounding.
        """

    def read(self, buffer: Buffer) -> Callable[[], npt.NDArray[Any]]:
        """Start fetching the present contents; calling the result waits for an array that the caller owns."""

    def read_like(self, buffer: Buffer, like: Any) -> Any:
        """The present contents as a new GPU array of the library and shape of `like`, with no copy to the host."""

    def close(self) -> None:
        """Free the device's memory. Safe to call twice."""
