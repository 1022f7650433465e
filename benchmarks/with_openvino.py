"""The `openvino` extra against a bare install, and against the peer on either runtime."""

from argparse import Namespace
from functools import partial

from benchmarks import studio
from benchmarks.api import Figures, milliseconds, panning, peer_call, peer_input, stylizer
from benchmarks.timing import photo
from runtime.backends.openvino_cpu import load_openvino


def frames(options: Namespace, width: int, height: int) -> Figures:
    frame, calls = photo("coffee", width, height), {}
    for name, backend in (("run", "openvino"), ("bare", "onnxruntime")):
        calls[name] = partial(stylizer(options, backend=backend, stroke="native").run, frame)
    if options.peer:
        core, planes = load_openvino()[1], peer_input(frame)
        (model := core.read_model(options.peer)).reshape(planes.shape)
        compiled = core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": options.threads})
        calls |= {"peer": peer_call(options, frame), "peer_on_openvino": partial(compiled, planes)}
    figures = milliseconds(calls, rounds=max(2, min(11, int(8e6 / width / height))))
    return figures | {f"times_as_fast_as_{name}": figures[f"{name}_ms"] / figures["run_ms"] for name in [*calls][1:]}


def stream(options: Namespace) -> Figures:
    """1080p at the default stroke."""
    backends = ("openvino", "onnxruntime")
    figures = milliseconds({x: panning(stylizer(options, backend=x).stream(), 1920, 1080) for x in backends}, 15)
    return figures | {"times_as_fast_as_bare": figures["onnxruntime_ms"] / figures["openvino_ms"]}


def studio_picture(options: Namespace) -> Figures:
    studio.picture(options, 32, 32, "openvino")  # its graphs are checked once on a machine
    fast, bare = (studio.picture(options, backend=backend)["seconds"] for backend in ("openvino", "onnxruntime"))
    return {"seconds": fast, "bare_seconds": bare, "times_as_fast_as_bare": bare / fast}
