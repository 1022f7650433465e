"""`python -m export.build_engine`: a model to an engine file, with TensorRT plans where they can be built."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from runtime.command import plain_errors
from runtime.engine import Engine, parse_size
from runtime.engine.manifest import Precision
from runtime.engine.shipped import is_engine, load_engine
from runtime.errors import SettingError, needs_extra, notice
from runtime.files import StrPath, check_output

if TYPE_CHECKING:
    from training.models.base import StyleModel


def export_model(model: "StyleModel", *, compact: bool = False) -> Engine:
    """Trace and check. With `compact`, the model's weights are first rounded to fp16, which halves the file."""
    from export import check, tracing, weights

    engine = weights.compact(tracing.trace_engine(model.half().float())) if compact else tracing.trace_engine(model)
    check.check_engine(engine, model)
    return engine


def build_engine(
    model: StrPath,
    output: StrPath,
    *,
    style: Any = None,
    backend: Literal["auto", "tensorrt", "onnxruntime"] = "auto",
    precision: Precision | None = None,
    target: str | None = None,
    plugin: Path | None = None,
    max_size: tuple[int, int] | None = None,
    compact: bool = False,
) -> Path:
    """`model` is a shipped model's name, an engine, a checkpoint, a run's folder or a paper's weight files."""
    from export.plans import can_build_plans, with_plans
    from runtime.styles import bake

    inputs = [path for path in (model, style, plugin) if isinstance(path, str | Path)]
    inputs += list(Path(model).iterdir()) if Path(model).is_dir() else []
    check_output(output, inputs=inputs)
    if Path(output).suffix.lower() in (".onnx", ".plan"):
        raise SettingError(f"An engine is a zip of several graphs, not {output}. End its name in .engine.")
    if backend == "onnxruntime" and (target or plugin):
        raise SettingError("--target and --plugin are for TensorRT. Drop them, or use --backend tensorrt.")
    engine = _portable_engine(model, compact)
    if style is not None:
        engine = bake(engine, style)
    if backend == "tensorrt" or target or plugin or (backend == "auto" and can_build_plans()):
        engine = with_plans(engine, precision=precision, target=target, plugin=plugin, max_size=max_size)
    else:
        if backend == "auto":
            notice("No TensorRT plans were built here. On a GPU with TensorRT, the engine builds them at first use.")
        engine = replace(
            engine, manifest=msgspec.structs.replace(engine.manifest, precision=precision, max_size=max_size)
        )
    return engine.save(output, inputs=inputs)


def _portable_engine(model: StrPath, compact: bool) -> Engine:
    """The graphs with no plans: whoever made an engine, only plans built here go into the new one."""
    from export import weights

    if is_engine(model):
        engine = weights.self_contained(load_engine(model)).without_plans()
        if compact:
            notice("An engine's weights are not rounded, as its style's code belongs to them. Compact a checkpoint.")
        return weights.compact(engine) if compact else engine
    with needs_extra("train", f"Exporting {model}, which is neither an engine nor a shipped model,"):
        from training.checkpoint import load_checkpoint

        loaded = load_checkpoint(model).model
        print(f"Tracing {loaded.name} and checking it against PyTorch. This takes a minute or two.", file=sys.stderr)
        return export_model(loaded, compact=compact)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m export.build_engine", description="Build an Impasto engine.")
    parser.add_argument("model", help="live, aespa, tfpac, a checkpoint, a folder of a paper's weights, or an engine")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.engine", help="default: MODEL's name, here")
    parser.add_argument("--style", help="a picture, a preset's name or a saved style, to keep inside the engine")
    parser.add_argument("--backend", choices=("auto", "tensorrt", "onnxruntime"), default="auto")
    parser.add_argument("--precision", choices=("fp16", "fp32"), help="on a GPU; default: fp16")
    parser.add_argument("--target", metavar="sm86", help="build for another GPU than this machine's (TensorRT-RTX)")
    parser.add_argument("--plugin", type=Path, metavar="LIB", help="use the fused attention kernel in this library")
    parser.add_argument("--max-size", type=parse_size, metavar="WxH", help="larger frames go through in tiles")
    parser.add_argument("--compact", action="store_true", help="round the weights to fp16 and store them once")
    with plain_errors():
        options = vars(parser.parse_args(arguments))
        options["output"] = options["output"] or Path(f"{Path(options['model']).resolve().stem}.engine")
        print(build_engine(**options))


if __name__ == "__main__":
    main()
