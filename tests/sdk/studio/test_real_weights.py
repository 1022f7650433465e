"""With the real VGG-16, which is downloaded."""

import importlib.util
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import sdk
from runtime.backends.check import probe_for
from runtime.backends.precision import gpu_model
from runtime.engine.shipped import load_engine
from runtime.paint.rehearsal import graphs_of
from sdk.studio import workshop
from sdk.studio.planes import blurred, to_bgr, to_planes
from tests.painting import difference, photo
from tests.rounding import rounded_session

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:.*OpenVINO", "ignore:Downloading")]


@pytest.fixture(scope="module")
def real():
    with sdk.Stylizer("studio", style="starry-night", device="cpu", threads=1) as stylizer:
        yield stylizer


def test_faces_and_lettering_are_found(real):
    picture = Image.fromarray(photo(384, 384))
    ImageDraw.Draw(picture).text((20, 330), "Bakery open", "white", ImageFont.load_default(28))
    faces, letters = workshop.Workshop(real._model.graphs, real._model.backend).look(to_planes(np.array(picture)))[
        "legible"
    ]
    assert faces[8:15, 17:25].max() > 0.75 and letters[41:46, 3:20].max() > 0.9
    assert (faces > 0.4).mean() < 0.05 and (letters > 0.65).mean() < 0.1


def test_a_smooth_painting_gives_a_smooth_picture_and_boldness_leaves_the_photo(real):
    def grain(picture):
        return np.median(abs(to_planes(picture) - blurred(to_planes(picture), 1)))

    subject, smooth = photo(128, 128), to_bgr(blurred(to_planes(photo(128, 128, "coffee")), 3))
    assert grain(real.run(subject, style=smooth)) < grain(subject)
    faithful, bold = (real.run(subject, boldness=boldness) for boldness in (0, 1))
    edges = [np.diff(picture.mean(2)).ravel() for picture in (subject, faithful, bold)]
    assert np.corrcoef(edges)[0, 1] > np.corrcoef(edges)[0, 2]


def test_fp16_passes_the_check_that_a_wrong_gradient_fails_and_takes_real_steps(real, monkeypatch):
    graph = graphs_of(load_engine("studio")).studio("descend")
    session, probe = rounded_session(gpu_model(graph.onnx, "fp16")), probe_for(graph)

    def in_fp16(inputs):
        return dict(zip(probe.expected, session.run(list(probe.expected), dict(inputs)), strict=True))

    assert probe.fault(in_fp16(probe.inputs)) is None
    assert replace(probe, expected=in_fp16({**probe.inputs, "photo4": probe.inputs["photo4"] * 0})).fault(
        probe.expected
    )
    call, agreements = workshop.Run.__call__, []

    def compared(run, **values):
        run.write(**values)
        half = in_fp16({port: run.buffers[port] for port in probe.inputs}) if "pace" in values else None
        call(run)
        if half:
            agreements.append(np.corrcoef(half["next_momentum"].ravel(), run.read("momentum").ravel())[0, 1])

    monkeypatch.setattr(workshop.Run, "__call__", compared)
    real.run(photo(64, 64))
    assert np.min(agreements) > 0.9


@pytest.mark.skipif(not importlib.util.find_spec("openvino"), reason="needs openvino")
def test_openvino_paints_alike_and_leaves_blank_paper_blank(real):
    drawing = np.full((128, 128, 3), 255, np.uint8)
    drawing[40:90:6, 30:100] = 0
    subject = np.pad(photo(48, 48), ((40, 40), (40, 40), (0, 0)), constant_values=255)
    with sdk.Stylizer("studio", backend="openvino", threads=1) as fast:
        painted = fast.run(subject, style=drawing)
    assert painted[:16].min() > 200
    assert difference(painted, real.run(subject, style=drawing)).mean() < 12
