"""Checkpoints: safetensors files whose metadata names the format, the model and its architecture."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from runtime.engine import HALF_SUFFIX, MODEL_GRAPHS, WEIGHT_PREFIX, Engine
from runtime.engine.shipped import is_engine, load_engine
from runtime.errors import CheckpointError, gist
from runtime.files import StrPath, atomic_output
from training.models import build_model
from training.models.base import StyleModel

FORMAT_VERSION = 2  # 2 added the ground
MODEL_FILE = "model.safetensors"
EXTRA = "extra."


class Checkpoint(NamedTuple):
    model: StyleModel
    extras: dict[str, Tensor]  # what the objective learned beside the model, such as the presets' additions


def write_tensors(path: StrPath, kind: str, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    metadata = {"format": f"impasto-{kind}", "format_version": str(FORMAT_VERSION)}
    metadata |= {name: msgspec.json.encode(value).decode() for name, value in facts.items()}
    with atomic_output(path) as partial:
        partial.write_bytes(
            save({name: x.detach().cpu().contiguous().clone() for name, x in tensors.items()}, metadata)
        )


def read_tensors(path: StrPath, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = dict(file.metadata() or {})
            if metadata.pop("format", None) != f"impasto-{kind}":
                raise CheckpointError(f"{path} is not an Impasto {kind}. Name a training run's {MODEL_FILE}.")
            if int(metadata.pop("format_version")) > FORMAT_VERSION:
                raise CheckpointError(f"{path} was written by a newer Impasto. Upgrade Impasto.")
            facts = {name: msgspec.json.decode(value) for name, value in metadata.items()}
            return {name: file.get_tensor(name) for name in file.keys()}, facts  # noqa: SIM118 - not a dict
    except (OSError, SafetensorError, KeyError, ValueError, msgspec.DecodeError) as error:
        raise CheckpointError(
            f"Cannot read the {kind} {path} ({gist(error)}). Check the path, or copy it again."
        ) from error


def weights_id(model: StyleModel) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(name.encode() + tensor.detach().cpu().float().numpy().tobytes())
    return digest.hexdigest()[:16]


def save_checkpoint(path: StrPath, model: StyleModel, extras: Mapping[str, Tensor] | None = None) -> None:
    tensors = model.state_dict() | {EXTRA + name: tensor for name, tensor in (extras or {}).items()}
    facts = {"model": model.name, "encoder": model.encoder.kind, "architecture": model.config}
    write_tensors(path, "checkpoint", tensors, facts | {"weights_id": weights_id(model)})


def assemble(name: Any, architecture: Any, weights: Mapping[str, Tensor], identity: Any, source: StrPath) -> StyleModel:
    """The model that stored weights describe, checked against the `weights_id` stored with them."""
    try:
        with torch.device("meta"):  # nothing is allocated for an architecture that the weights do not fill
            shapes = {key: tensor.shape for key, tensor in build_model(name, architecture).state_dict().items()}
        if wrong := [key for key, shape in shapes.items() if weights[key].shape != shape]:
            raise TypeError(f"{wrong[0]} has the wrong shape")
        model = build_model(name, architecture)
        model.load_state_dict({key: weights[key] for key in model.state_dict()})
    except (ImportError, KeyError, TypeError, RuntimeError, msgspec.ValidationError) as error:
        raise CheckpointError(
            f"{source} does not hold a whole Impasto model ({gist(error)}). Copy it again."
        ) from error
    if weights_id(model) != identity:
        raise CheckpointError(f"{source} is damaged: its weights do not match their checksum. Copy it again.")
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise CheckpointError(f"{source} holds weights that are not finite. Train again with a lower rate.")
    return model.eval()


def model_of(engine: Engine) -> StyleModel:
    try:
        weights = {
            x.name.removeprefix(WEIGHT_PREFIX).removesuffix(HALF_SUFFIX): torch.tensor(numpy_helper.to_array(x))
            for graph in MODEL_GRAPHS
            for x in onnx.load_from_string(engine.graph(graph)).graph.initializer
            if x.name.startswith(WEIGHT_PREFIX) and x.data_location == onnx.TensorProto.DEFAULT
        }
    except (DecodeError, TypeError, ValueError) as error:
        raise CheckpointError(f"{engine.name} holds a damaged graph ({gist(error)}). Copy it again.") from error
    manifest = engine.manifest
    return assemble(manifest.model, manifest.architecture, weights, manifest.weights_id, engine.name)


def load_checkpoint(path: StrPath) -> Checkpoint:
    """A checkpoint, a training run's folder, a paper's original weight files, an engine or a shipped model."""
    if is_engine(path):
        return Checkpoint(model_of(load_engine(path)), {})
    path = Path(path)
    if (path / MODEL_FILE).is_file():
        path /= MODEL_FILE
    if path.exists() and path.suffix != ".safetensors":
        from training.authors import load_authors

        if model := load_authors(path):
            return Checkpoint(model.eval(), {})
    tensors, facts = read_tensors(path, "checkpoint")
    model = assemble(facts.get("model"), facts.get("architecture"), tensors, facts.get("weights_id"), path)
    return Checkpoint(model, {name.removeprefix(EXTRA): x for name, x in tensors.items() if name.startswith(EXTRA)})
