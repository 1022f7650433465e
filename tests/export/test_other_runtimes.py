"""The one file in other people's runtimes, through the examples, against the SDK."""

import base64
import importlib.util
import io
import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from export.build_engine import build_engine
from tests.export.clips import edited_clip, least_psnr, painted_by_onnxruntime, painted_by_the_sdk
from tests.runtime.kernels.tools import ROOT, run

EXAMPLES = ROOT / "examples"
SMALL, FULL_HD = (256, 144), (1920, 1080)
CASES = [("live", SMALL, True, 5.0)]
CASES += [pytest.param(("live", FULL_HD, steady, 1.0), marks=pytest.mark.slow) for steady in (False, True)]
CASES += [pytest.param((name, SMALL, True, 5.0), marks=pytest.mark.slow) for name in ("aespa", "tfpac")]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, case)))
def case(request, tmp_path_factory):
    """The file, which takes RGB, and the frames that it is given and should give."""
    name, size, steady, stroke = request.param
    frames = edited_clip(*size)[:: 1 if steady else 15]
    controls = {"style": "udnie", "stroke": stroke, "texture": 0.6, "steady": steady}
    path = build_engine(name, tmp_path_factory.mktemp("file") / "model.onnx", size=size, rgb=True, **controls)
    return path, *(np.stack(clip)[..., ::-1].copy() for clip in (frames, painted_by_the_sdk(name, frames, **controls)))


def piped(command, frames):
    output = subprocess.run(command, input=frames.tobytes(), stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(output, np.uint8).reshape(frames.shape)


def test_onnxruntime_in_python(case):
    path, frames, expected = case
    assert least_psnr(painted_by_onnxruntime(path, frames), expected) > 45


@pytest.fixture(scope="module")
def paint_frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    if "Not building the C++ example" in run("cmake", "-S", ROOT, "-B", folder, "-DCMAKE_CUDA_COMPILER=NOTFOUND"):
        pytest.skip("needs ONNX Runtime's C++ library in CMAKE_PREFIX_PATH")
    run("cmake", "--build", folder)
    return folder / "paint_frames"


def test_onnxruntime_in_cpp(paint_frames, case):
    path, frames, expected = case
    assert least_psnr(piped([paint_frames, path], frames), expected) > 45


@pytest.mark.skipif(not importlib.util.find_spec("openvino"), reason="needs openvino")
def test_openvino(case):
    path, frames, expected = case
    assert least_psnr(piped([sys.executable, EXAMPLES / "plain_openvino.py", path], frames), expected) > 45


@pytest.mark.skipif(
    not (shutil.which("chromium") and os.environ.get("NODE_PATH")),
    reason="needs chromium, and onnxruntime-web in NODE_PATH",
)
def test_onnxruntime_web_in_chromium(case, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    path, frames, expected = case
    for source in (path, EXAMPLES / "browser.html"):
        (tmp_path / source.name).symlink_to(source)
    (tmp_path / "node_modules").symlink_to(Path(os.environ["NODE_PATH"]).absolute())
    files = [tmp_path / f"{index:02}.png" for index in range(len(frames))]
    for file, frame in zip(files, frames, strict=True):
        Image.fromarray(frame).save(file, compress_level=1)

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, playwright.sync_playwright() as driver:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(300_000)
        page.goto(f"http://127.0.0.1:{server.server_port}/browser.html")
        page.set_input_files("input:enabled", files)
        assert page.wait_for_selector("output:not(:empty)").text_content() == "Painted"
        address = page.evaluate("document.querySelector('canvas').toDataURL()")
        server.shutdown()
    last = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGB")
    assert least_psnr([np.array(last)], expected[-1:]) > 45
