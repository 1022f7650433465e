"""Whole paintings in fp16 on a real GPU, against fp32 on the CPU."""

from contextlib import closing

import numpy as np
import pytest
from skimage import data

import sdk
from runtime.backends.check import psnr
from runtime.engine.shipped import engine_names, load_engine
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
