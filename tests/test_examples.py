import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import sdk
from export.build_engine import build_engine
from runtime.backends.check import psnr

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
PHOTO = data.astronaut()[::4, ::4].copy()


@pytest.fixture(autouse=True)
def _pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("photo.png")
    Image.fromarray(data.coffee()[:256, :256]).save("style.png")


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def painted_by_the_sdk():
    return sdk.Stylizer(style="style.png", device="cpu").run(PHOTO[..., ::-1])[..., ::-1]


def test_webcam(monkeypatch):
    for index in range(3):
        Image.fromarray(PHOTO).save(f"frame{index}.png")
    shown = []
    monkeypatch.setattr(cv2, "imshow", lambda title, frame: shown.append(frame))
    monkeypatch.setattr(cv2, "pollKey", lambda: -1)
    run_example(monkeypatch, "webcam.py", "style.png", "frame%d.png")
    assert len(shown) == 3
    assert psnr(shown[0][..., ::-1], painted_by_the_sdk()) > 40


def test_gpu_frames(monkeypatch):
    run_example(monkeypatch, "gpu_frames.py", "photo.png", "style.png", "strip.png")
    first, *_ = np.hsplit(np.array(Image.open("strip.png")), 4)
    assert psnr(first, painted_by_the_sdk()) > 40


def test_plain_onnxruntime(monkeypatch):
    build_engine("live", "style.onnx", style="style.png", rgb=True)
    run_example(monkeypatch, "plain_onnxruntime.py", "style.onnx", "photo.png", "out.png")
    assert psnr(np.array(Image.open("out.png")), painted_by_the_sdk()) > 40
