"""`python -m export.build_engine`: a model to an engine, or with a style to one file for other runtimes."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from runtime.command import parse_size, plain_errors
from runtime.engine import Engine
from runtime.engine.manifest import Precision
from runtime.engine.shipped import STUDIO, is_engine, load_engine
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
    **fixed: Any,
) -> Path:
    """`model` is a shipped model's name, an engine, a checkpoint, a run's folder or a paper's weight files.

    An `output` that ends in .onnx or .plan is one file for other runtimes, and `fixed` has fields of `Standalone`.
    """
    from export.plans import can_build_plans, with_plans
    from export.standalone import SUFFIXES, Standalone, write_standalone
    from runtime.styles import bake
    from runtime.styles.reading import files_of

    inputs = [path for path in (model, plugin, fixed.get("mask"), *files_of(style)) if isinstance(path, str | Path)]
    inputs += list(Path(model).iterdir()) if Path(model).is_dir() else []
    check_output(output, inputs=inputs)
    suffix = Path(output).suffix.lower()
    if suffix in SUFFIXES:
        if model == STUDIO or (is_engine(model) and load_engine(model).is_studio):
            raise SettingError(
                "studio searches and descends for seconds in Python, so it cannot be one file. Use live."
            )
        unused = {"plugin": plugin, "compact": compact, "backend": backend != "auto", "max_size": max_size}
        if suffix == ".plan" and not fixed.get("size"):
            del unused["max_size"]
        _refuse(unused | {"target": target and suffix != ".plan"}, f"has no effect on {output}. Leave it out")
        Standalone(**fixed).controls()  # before a minute of tracing
        engine = _portable_engine(model, False)
        engine = replace(engine, manifest=msgspec.structs.replace(engine.manifest, max_size=max_size))
        return write_standalone(
            engine, output, style, Standalone(**fixed), precision=precision, target=target, inputs=inputs
        )
    _refuse(fixed, "is for a file that ends in .onnx or .plan. With an engine, it is chosen when painting")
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


def _refuse(options: dict[str, Any], why: str) -> None:
    for name in (name for name, value in options.items() if value is not None and value is not False):
        raise SettingError(f"--{name.replace('_', '-')} {why}.")


def _stroke(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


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
    parser = argparse.ArgumentParser(
        prog="python -m export.build_engine",
        description="Build an Impasto engine, or one file that paints without Impasto.",
    )
    parser.add_argument("model", help="live, studio, aespa, tfpac, a checkpoint, a paper's weights, or an engine")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help=".engine, .onnx or .plan; default: MODEL.engine"
    )
    parser.add_argument("--style", help="a picture, a preset's name or a saved style, to keep inside the file")
    parser.add_argument("--backend", choices=("auto", "tensorrt", "onnxruntime"), default="auto")
    parser.add_argument("--precision", choices=("fp16", "fp32"), help="on a GPU; default: fp16")
    parser.add_argument("--target", metavar="sm86", help="build for another GPU than this machine's (TensorRT-RTX)")
    parser.add_argument("--plugin", type=Path, metavar="LIB", help="use the fused attention kernel in this library")
    parser.add_argument("--max-size", type=parse_size, metavar="WxH", help="larger frames go through in tiles")
    parser.add_argument("--compact", action="store_true", help="round the weights to fp16 and store them once")
    fixed = parser.add_argument_group("fixed in an .onnx or .plan file").add_argument
    fixed("--size", type=parse_size, metavar="WxH", help="of the frames; default: any, at the native stroke")
    fixed("--steady", action="store_true", help="for video: add the input `state` and the output `next_state`")
    fixed("--rgb", action="store_true", help="RGB, not BGR")
    fixed("--nchw", action="store_true", help="float32 [1, 3, H, W] from 0 to 1, not uint8 [1, H, W, 3]")
    fixed("--for-gpu", action="store_true", help="fp16 convolutions and no branches, as a plan has")
    fixed("--strength", type=float, metavar="NUMBER", help="from 0, the original, to 1, the full style")
    fixed("--stroke", type=_stroke, metavar="SIZE", help="brush size relative to the picture, or native")
    fixed("--keep-color", action="store_true", help="keep the original's colours and tones")
    fixed("--texture", type=float, metavar="NUMBER", help="the painting's marks in flat areas, 0 to 1")
    fixed("--alpha", type=float, metavar="NUMBER", help="override the style's pattern repeatability, 0 to 1")
    fixed("--mask", metavar="FILE", help="a picture that is white where frames are painted")
    with plain_errors():
        options = vars(parser.parse_args(arguments))
        options["output"] = options["output"] or Path(f"{Path(options['model']).resolve().stem}.engine")
        print(build_engine(**options))


if __name__ == "__main__":
    main()
