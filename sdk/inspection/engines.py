"""What an engine file holds, in words or as plain files."""

from pathlib import Path

import msgspec

from runtime.engine import MODEL_GRAPHS, STYLE_PREFIX, Engine
from runtime.engine.archive import MANIFEST
from runtime.files import atomic_output, check_output
from runtime.paint.graphs import Graphs
from runtime.styles import StyleEncoder, baked_style


def describe(engine: Engine) -> list[tuple[str, str]]:
    manifest = engine.manifest
    facts = [
        ("model", f"studio, over {manifest.model}" if engine.is_studio else manifest.model),
        ("encoder", manifest.encoder),
        ("weights", manifest.weights_id),
        ("precision", manifest.precision or "fp16 on a GPU, fp32 on the CPU"),
        ("style", "inside" if any(name.startswith(STYLE_PREFIX) for name in engine.members) else "none inside"),
    ]
    plans = [f"{p.graph}: {p.precision}, {p.target}, {p.library} {p.library_version}" for p in manifest.plans]
    return facts + [("plan", plan) for plan in plans or ["none"]]


def unpack(engine: Engine, folder: Path) -> list[Path]:
    """Write the manifest, whole ONNX graphs, the plans, and the code of a style inside as raw float32 inputs."""
    files = {MANIFEST: msgspec.json.format(msgspec.json.encode(engine.manifest))}
    files |= {f"{name}.onnx": engine.graph(name) for name in MODEL_GRAPHS}
    files |= {f"{graph.name}.onnx": graph.onnx for graph in Graphs(engine).every()}
    files |= {plan.member: engine.members[plan.member] for plan in engine.manifest.plans}
    style = baked_style(engine)
    layers = StyleEncoder(engine).layers(style) if style else []
    for number, layer in enumerate(layers):
        prefix = f"region{number}." if len(layers) > 1 else ""
        for name, values in layer.code.items():
            files[f"{prefix}code.{name}.{'x'.join(map(str, values.shape))}.bin"] = values.astype("<f4").tobytes()

    # The names come from the engine file, which may be a stranger's.
    targets = {folder / Path(name).name: data for name, data in files.items()}
    for target in targets:
        check_output(target, inputs=[engine.name])
    for target, data in targets.items():
        with atomic_output(target) as partial:
            partial.write_bytes(data)
    return list(targets)
