"""The engine file: a manifest, ONNX graphs, TensorRT plans if any, and optionally a style."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from runtime.engine.archive import read_archive, write_archive
from runtime.engine.manifest import FORMAT_VERSION, Manifest, impossible_values
from runtime.errors import EngineError
from runtime.files import StrPath
from runtime.vgg_layers import VGG

MODEL_GRAPHS = ("style", "frame")
# Weights that both graphs use, in the shipped engines. Protobuf merges concatenated messages, so a graph's
# bytes followed by these are a whole ONNX model.
SHARED_WEIGHTS = "shared-weights.pb"
STYLE_PREFIX = "style/"
VGG_MEMBER = "vgg16.bin"  # with it, an engine is `studio`, and its own model gives only the first coat
# The graphs hold each tensor of the checkpoint as `model.NAME`, or in half precision as `model.NAME.fp16`.
WEIGHT_PREFIX, HALF_SUFFIX = "model.", ".fp16"


@dataclass(frozen=True)
class Engine:
    manifest: Manifest
    members: dict[str, bytes]  # members under `style/` are those of a saved style
    name: str = "the engine"  # for messages

    def __post_init__(self) -> None:
        for value in impossible_values(self.manifest):
            raise EngineError(f"{self.name} is damaged: its manifest has an impossible {value}. Build it again.")

    @classmethod
    def load(cls, path: StrPath) -> "Engine":
        manifest, members = read_archive(path, Manifest, "engine", FORMAT_VERSION, EngineError)
        for member in [*(f"{graph}.onnx" for graph in MODEL_GRAPHS), *(plan.member for plan in manifest.plans)]:
            if member not in members:
                raise EngineError(f"{path} is damaged: {member} is missing. Copy or build it again.")
        if not all(re.fullmatch(r"(\w[\w.-]*/)*\w[\w.-]*", member) for member in members):
            raise EngineError(f"{path} holds a file name that no engine has. Build it again.")
        if VGG_MEMBER in members and len(members[VGG_MEMBER]) != VGG.size:
            raise EngineError(f"{path} is damaged: {VGG_MEMBER} has the wrong size. Copy or build it again.")
        return cls(manifest, members, str(path))

    @property
    def is_studio(self) -> bool:
        return VGG_MEMBER in self.members

    def save(self, path: StrPath, *, inputs: Iterable[StrPath] = ()) -> Path:
        return write_archive(path, self.manifest, self.members, inputs=inputs)

    def without_plans(self) -> "Engine":
        plans = {plan.member for plan in self.manifest.plans}
        members = {name: data for name, data in self.members.items() if name not in plans}
        return replace(self, manifest=msgspec.structs.replace(self.manifest, plans=()), members=members)

    def graph(self, name: str) -> bytes:
        """A self-contained ONNX model, computing in fp32."""
        return self.members[f"{name}.onnx"] + self.members.get(SHARED_WEIGHTS, b"")
