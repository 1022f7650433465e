"""`python -m export.studio`: trace studio's graphs, check them against PyTorch, and store them without VGG."""

import argparse
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
from safetensors.torch import load_file

from export.tracing import trace
from runtime.backends.check import psnr
from runtime.backends.cpu import cpu_session
from runtime.engine.archive import Versioned, write_archive
from runtime.errors import EngineError
from runtime.graph_builder import with_weights
from runtime.paint.studio_graphs import WEIGHTLESS, random_inputs
from runtime.vgg_layers import VGG, thin_layers
from training.studio.graphs import Descend, Describe, Lay, Look
from training.studio.legibility import WEIGHTS, Legibility
from training.studio.network import Network

_TRACED_LENGTHS = {"height": 104, "width": 152, "places": 104 * 152, "pool": 23}
_CHECKED_LENGTHS = {"height": 48, "width": 40, "places": 48 * 40, "pool": 30}
_LEAST_PSNR = 50  # one ReLU whose input rounds to the other side of zero brings a gradient down to about 60


def random_vgg() -> bytes:
    return (np.random.default_rng(0).standard_normal(VGG.size // 4, np.float32) * 0.05).tobytes()


def modules(layers: dict[str, np.ndarray]) -> dict[str, Any]:
    vgg, legibility = Network(layers), Legibility()
    legibility.load_state_dict(load_file(WEIGHTS))
    return {"look": Look(vgg, legibility), "descend": Descend(vgg), "describe": Describe(), "lay": Lay()}


def check(name: str, model: bytes, module: Any, layers: dict[str, np.ndarray]) -> None:
    """At a size that the trace never saw."""
    inputs = random_inputs(module.inputs, _CHECKED_LENGTHS)
    session = cpu_session(name, with_weights(model, {f"vgg.{key}": array for key, array in layers.items()}), 1)
    _compare(name, session, module, inputs)
    if "pace" in inputs:  # again, with the statistics outweighing the other terms
        _compare(name, session, module, inputs | {"pace": inputs["pace"] * np.array([1, 1, 1, 1000], np.float32)})


def _compare(name: str, session: Any, module: Any, inputs: dict[str, np.ndarray]) -> None:
    results = session.run(list(module.outputs), inputs)
    with torch.no_grad():
        expected = module(*map(torch.tensor, inputs.values()))
    for output, result, wanted in zip(module.outputs, results, expected, strict=True):
        if result.shape != wanted.shape or not psnr(result, wanted.numpy()) > _LEAST_PSNR:
            raise EngineError(f"The {output} of studio's {name} graph differs from PyTorch's. Please report this.")


def _weightless(module: Any) -> bytes:
    module.input_names, module.output_names = list(module.inputs), list(module.outputs)
    axes = [
        {index: axis for index, axis in enumerate(shape) if isinstance(axis, str)} for shape in module.inputs.values()
    ]
    examples = map(torch.tensor, random_inputs(module.inputs, _TRACED_LENGTHS).values())
    model = trace(module, list(zip(examples, axes, strict=True)))
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name.startswith("vgg.")]:
        model.graph.initializer.remove(tensor)
    for node in model.graph.node:
        if node.op_type == "Sign":  # the same after a ReLU, and ONNX Runtime runs it in its blocked layout
            node.op_type = "HardSigmoid"
            node.attribute.extend(onnx.helper.make_attribute(*pair) for pair in (("alpha", 6e4), ("beta", 0.0)))
    return model.SerializeToString()


def export_graphs(output: Path) -> Path:
    layers, members = thin_layers(random_vgg()), {}
    for name, module in modules(layers).items():
        members[f"{name}.onnx"] = _weightless(module)
        check(name, members[f"{name}.onnx"], module, layers)
        members[f"{name}.json"] = msgspec.json.encode([module.inputs, module.outputs])
    return write_archive(output, Versioned(format="impasto-graphs", format_version=1), members)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTLESS)
    print(export_graphs(parser.parse_args().output))
