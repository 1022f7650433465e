"""Whole paintings in fp16 on a real GPU, against fp32 on the CPU."""

from contextlib import closing

import numpy as np
import onnx
import pytest
from skimage import data

import sdk
from export.build_engine import build_engine
from runtime.backends.base import Graph
from runtime.backends.check import psnr
from runtime.engine.shipped import engine_names, load_engine
from tests.export.clips import edited_clip, least_psnr, painted_by_the_sdk
from tests.toy_engine import toy_engine

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:.*is unusable")]


@pytest.fixture(params=["toy", *engine_names()])
def stylizers(request, open_gpu):
    """The same painter on the GPU and on the CPU."""
    engine = toy_engine() if request.param == "toy" else load_engine(request.param)
    with closing(sdk.Stylizer(engine, backend=open_gpu(), style=data.coffee())) as on_gpu:
        yield on_gpu, sdk.Stylizer(engine, style=data.coffee(), device="cpu")


def test_a_photo_and_extremes_agree(stylizers):
    photo = data.astronaut()[:301, :403]
    grain = np.random.default_rng(0).integers(0, 256, photo.shape, np.uint8)
    frames = [photo, np.zeros_like(photo), np.full_like(photo, 255), np.full_like(photo, 128), grain]
    scores = [psnr(*(stylizer.run(frame) for stylizer in stylizers)) for frame in frames]
    assert min(scores) > 45, scores


def test_a_stream_of_tensors_stays_on_the_gpu_and_agrees(stylizers):
    torch = pytest.importorskip("torch")
    with stylizers[0].stream() as on_gpu, stylizers[1].stream() as on_cpu:
        for shift in range(0, 15, 3):
            frame = data.astronaut()[:301, shift : shift + 403]
            painted = on_gpu.run(torch.from_numpy(frame).cuda())
            assert painted.is_cuda
            assert psnr(painted.cpu().numpy(), on_cpu.run(frame)) > 40


def test_every_stage_agrees_through_bars_and_a_fade(stylizers):
    frames = edited_clip(403, 301)
    controls = {"stroke": 3, "strength": 0.8, "texture": 0.7, "keep_color": True, "mask": np.eye(3, 4) / 2 + 0.5}
    assert least_psnr(*(stylizer.stream(**controls).map(frames) for stylizer in stylizers)) > 38


def test_an_exported_file_agrees(backend, tmp_path):
    frames, controls = edited_clip(403, 301), {"style": "udnie", "stroke": 3, "steady": True}
    path = build_engine("live", tmp_path / "a.onnx", size=(403, 301), for_gpu=True, **controls)
    zeros = np.zeros((1, onnx.load(path).graph.input[1].type.tensor_type.shape.dim[1].dim_value), np.float32)
    example = {"frame": frames[0][None], "state": zeros}
    frame, painted, state, next_state = (backend.allocate(x.shape, x.dtype) for x in example.values() for _ in "ab")
    graph = Graph("joined", path.read_bytes(), {}, example=lambda: example)
    run = backend.bind(graph, {"frame": frame, "state": state}, {"painted": painted, "next_state": next_state})

    def paint(pixels):
        backend.write(frame, pixels), run(), backend.copy(state, next_state)
        return backend.read(painted)()[0]

    assert least_psnr(map(paint, frames), painted_by_the_sdk("live", frames, **controls)) > 38
