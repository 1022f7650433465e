"""How fast a model paints on this GPU at native size, copies included, beside a peer.

    python -m benchmarks.gpu [--engine live] [--size 1920 1080] [--peer FILE.onnx|FILE.pt] [--json FILE]

It uses the best back end that is installed, or else torch's kernels under Impasto's own streams and CUDA graphs.
A peer maps float32 RGB [1, 3, H, W] in 0..1 to the same. It gets the same back end, fp16, uint8 copies and overlap.
"""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import chain, cycle, pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import torch

from benchmarks.torch_backend import Tensors, TorchBackend, usable_backends
from export.standalone import Standalone, write_standalone
from runtime.backends.base import Graph
from runtime.backends.check import probe_for
from runtime.backends.cuda.driver import find_gpu
from runtime.backends.gpu import Buffers, GpuBackend
from runtime.command import plain_errors
from runtime.engine.shipped import load_engine
from runtime.files import scratch_folder
from runtime.graph_builder import GraphBuilder, Tensor
from runtime.paint.rehearsal import graphs_of
from runtime.pictures.probe import probe_picture
from sdk.speed import Speed, measure, moving_frames
from sdk.stylizer import Stylizer

PICTURE = (1, "height", "width", 3)
Bind = Callable[[Buffers, Buffers], Callable[[], None]]


def measure_bound(backend: GpuBackend, bind: Bind, frames: list[np.ndarray], seconds: float) -> Speed:
    """Upload, run and download, overlapped as in a video."""
    frame, painted = (backend.allocate((1, *frames[0].shape), np.uint8) for _ in range(2))
    run = bind({"frame": frame}, {"painted": painted})

    def submit(pixels: np.ndarray) -> Callable[[], np.ndarray]:
        backend.write(frame, pixels)
        run()
        return backend.read(painted)

    def overlapped(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return (wait() for wait, _ in pairwise(chain(map(submit, frames), [None])))

    return measure(lambda pixels: submit(pixels)(), overlapped, frames, seconds)


def bind_model(backend: GpuBackend, graph: Graph, inputs: Buffers, outputs: Buffers) -> Callable[[], None]:
    """The frame graph alone, with the probe's style."""
    probe = probe_for(graph)
    others = {name: backend.allocate(array.shape, array.dtype) for name, array in probe.inputs.items()}
    for name, array in probe.inputs.items():
        backend.write(others[name], array)
    statistics = {name: backend.allocate(array.shape, array.dtype) for name, array in probe.expected.items()}
    return backend.bind(graph, {**others, **inputs}, {**statistics, **outputs})


def measure_exported(path: Path, frames: list[np.ndarray], seconds: float) -> Speed:
    """A steady file on ONNX Runtime alone. Its fixed shapes allow CUDA graphs: one for each turn of the state."""
    options = {"enable_cuda_graph": "1", "use_tf32": "0"}
    session = ort.InferenceSession(path, providers=[("CUDAExecutionProvider", options)], enable_fallback=False)
    state = np.zeros(session.get_inputs()[1].shape, np.float32)
    frame, painted, *states = (ort.OrtValue.ortvalue_from_numpy(x, "cuda") for x in [frames[0][None]] * 2 + [state] * 2)
    turns = []
    for turn in (0, 1):
        binding, run_options = session.io_binding(), ort.RunOptions()
        binding.bind_ortvalue_input("frame", frame), binding.bind_ortvalue_input("state", states[turn])
        binding.bind_ortvalue_output("painted", painted), binding.bind_ortvalue_output("next_state", states[1 - turn])
        run_options.add_run_config_entry("gpu_graph_id", str(turn))
        turns.append((binding, run_options))
    in_turn = cycle(turns)

    def paint(pixels: np.ndarray) -> np.ndarray:
        frame.update_inplace(pixels[None])
        session.run_with_iobinding(*next(in_turn))
        return painted.numpy()

    return measure(paint, partial(map, paint), frames, seconds)


def bind_peer(backend: GpuBackend, path: Path, inputs: Buffers, outputs: Buffers) -> Callable[[], None]:
    if path.suffix == ".onnx":
        shape = inputs["frame"].shape
        graph = Graph(
            "peer", with_uint8_ends(path), {"frame": (shape, shape, shape)}, is_network=True, precision="fp16"
        )
        return backend.bind(graph, inputs, outputs)
    if not isinstance(backend, TorchBackend):
        raise SystemExit("A TorchScript peer needs `--backend torch`.")
    module = torch.jit.load(path, backend.device).half().eval()

    def paint(tensors: Tensors) -> Tensors:
        with torch.jit.optimized_execution(False):  # it would compile during the recording
            result = module(tensors["frame"].permute(0, 3, 1, 2).half() / 255)
        return {"painted": (result.clamp(0, 1) * 255).permute(0, 2, 3, 1).to(torch.uint8)}

    return backend.bind_function(paint, inputs, outputs)


def with_uint8_ends(path: Path) -> bytes:
    peer = onnx.compose.add_prefix(onnx.load(path), "peer/")
    ends = GraphBuilder("peer")
    planes = ends.input("frame", np.uint8, PICTURE).cast(np.float32).transpose(0, 3, 1, 2) / 255.0
    result = Tensor(ends, peer.graph.output[0].name)
    ends.output("painted", (result.clip(0, 1) * 255.0).transpose(0, 2, 3, 1).cast(np.uint8), np.uint8, PICTURE)
    model = onnx.load_from_string(ends.build())
    nodes = list(model.graph.node)
    cut = 1 + next(index for index, node in enumerate(nodes) if node.output[0] == planes.name)
    joint = onnx.helper.make_node("Identity", [planes.name], [peer.graph.input[0].name])
    del model.graph.node[cut:]
    model.graph.node.extend([joint, *peer.graph.node, *nodes[cut:]])
    model.graph.initializer.extend(peer.graph.initializer)
    return model.SerializeToString()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--engine", default="live")
    parser.add_argument("--size", type=int, nargs=2, default=[1920, 1080], metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--backend", choices=["tensorrt", "tensorrt_rtx", "onnxruntime", "torch"])
    parser.add_argument("--peer", type=Path, action="append", default=[], help="ONNX or TorchScript that you trust")
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    engine, gpu, frames = load_engine(options.engine), find_gpu(0), moving_frames(*options.size)
    backends = usable_backends(gpu)
    name = options.backend or next(iter(backends))
    if name not in backends:
        parser.error(f"{name} is not installed with CUDA; choose from {', '.join(backends)}")
    print(f"{engine.manifest.model} at {options.size[0]}x{options.size[1]} on {gpu.name}, with {name}; copies included")
    speeds: dict[str, Speed] = {}

    def report(row: str, speed: Speed) -> None:
        speeds[row] = speed
        latency = f"median {speed.median_ms:.2f} ms, p99 {speed.p99_ms:.2f} ms"
        print(f"{row:24}{speed.frames_per_second:8.1f} frames/s   {latency}", flush=True)

    with closing(backends[name]()) as backend:
        model = partial(bind_model, backend, graphs_of(engine).frame())
        report("model", measure_bound(backend, model, frames, options.seconds))
        for path in options.peer:
            report(path.name, measure_bound(backend, partial(bind_peer, backend, path), frames, options.seconds))
            print(f"  the model is {speeds['model'].frames_per_second / speeds[path.name].frames_per_second:.2f}x this")
        stylizer = Stylizer(engine, backend=backend, style=probe_picture(512, 512, seed=1), stroke="native")
        for stroke in ("native", 1.0):
            stylizer.stroke = stroke
            with stylizer.stream() as stream:
                report(f"steady, stroke {stroke}", measure(stream.run, stream.map, frames, options.seconds))
    if name == "onnxruntime":
        with scratch_folder() as folder:
            fixed = Standalone(size=tuple(options.size), steady=True, for_gpu=True)
            path = write_standalone(engine, folder / "steady.onnx", stylizer.style, fixed)
            report("steady, exported", measure_exported(path, frames, options.seconds))

    if options.json:
        rows = {row: asdict(speed) for row, speed in speeds.items()}
        facts = {"format_version": 1, "gpu": gpu.name, "backend": name, "size": options.size, "results": rows}
        options.json.write_text(json.dumps(facts, indent=2))


if __name__ == "__main__":
    with plain_errors():
        main()
