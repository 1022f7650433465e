"""An engine's graphs against PyTorch, at sizes that the trace never saw."""

from collections.abc import Sequence
from typing import Any

import numpy.typing as npt
import torch
from torch import Tensor

from export.graphs import FrameGraph, StyleGraph, frame_inputs
from runtime.backends.cpu import cpu_session
from runtime.engine import Engine
from runtime.errors import EngineError
from runtime.pictures.probe import probe_picture as drawn_picture
from training.models.base import StyleModel

STYLE_SIZE = (97, 141)
FRAME_SIZES = ((1, 1), (75, 122), (128, 48))


def probe_picture(height: int, width: int, seed: int) -> Tensor:
    return torch.from_numpy(drawn_picture(height, width, seed))[None]


@torch.no_grad()
def check_engine(engine: Engine, model: StyleModel, sizes: Sequence[tuple[int, int]] = FRAME_SIZES) -> int:
    """The greatest difference in levels of 255, from style picture to painted frame. Raises if it is over 1."""
    style, frame = StyleGraph(model), FrameGraph(model)
    sessions = {
        graph: cpu_session(name, engine.graph(name), None) for name, graph in (("style", style), ("frame", frame))
    }

    def run_onnx(graph: StyleGraph | FrameGraph, inputs: Sequence[Tensor]) -> list[Tensor]:
        feeds: dict[str, npt.NDArray[Any]] = {n: x.numpy() for n, x in zip(graph.input_names, inputs, strict=False)}
        return [torch.from_numpy(array) for array in sessions[graph].run(graph.output_names, feeds)]

    def run_torch(graph: StyleGraph | FrameGraph, inputs: Sequence[Tensor]) -> list[Tensor]:
        return list(graph(*inputs[: len(graph.input_names)]))

    draws = torch.rand(1, model.signature.draws, generator=torch.Generator().manual_seed(0))
    results = []
    for run in (run_torch, run_onnx):
        code = dict(zip(model.signature.code, run(style, [probe_picture(*STYLE_SIZE, 0), draws]), strict=False))
        painted = []
        for seed, size in enumerate(sizes, 1):
            inputs = frame_inputs(model, probe_picture(*size, seed), code)
            grounds = [probe_picture(*size, seed + 200), torch.tensor([0.8])] if model.signature.takes_ground else []
            inputs = (*inputs[: len(inputs) - len(grounds)], *grounds)
            first, *state = run(frame, inputs)
            # A second frame, half on the first one's statistics.
            carried = [probe_picture(*size, seed + 100), torch.tensor([0.5]), *code.values(), *state, *grounds]
            painted += [first, run(frame, carried)[0]]
        results.append(painted)

    if any(a.shape != b.shape for a, b in zip(*results, strict=True)):
        raise EngineError("The exported graph returns another size than PyTorch does. Please report this.")
    worst = max(int((a.int() - b.int()).abs().max()) for a, b in zip(*results, strict=True))
    if worst > 1:
        raise EngineError(
            f"The exported graphs differ from PyTorch by {worst} levels of 255, and 1 is allowed. "
            "Weights that have diverged in training can cause this: try an earlier checkpoint."
        )
    return worst
