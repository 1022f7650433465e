import os
import pickle
import subprocess
import threading
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import sdk
from export.build_engine import build_engine
from runtime.backends.cpu import CpuBackend
from runtime.engine import VGG_MEMBER, Engine
from runtime.errors import EngineError, SettingError
from runtime.styles import Source
from sdk.studio.painting import Painting, barred_parts, unframed
from sdk.studio.patches import PATCH, Sheet
from sdk.studio.study import MOST_PAINTINGS, shares_of
from sdk.studio.swatches import SIDE, paint_swatch
from sdk.webcam.app import run_webcam
from tests.commands import IMPASTO
from tests.painting import BLUE, RED, WatchedBackend, difference, noise, photo
from tests.toy_studio import toy_studio, without_download

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
PHOTO = photo(40, 56)


def redness(picture):
    return picture[..., 2].mean() - picture[..., 0].mean()


def test_the_same_inputs_give_the_same_picture_and_each_control_another(studio):
    painted = studio.run(PHOTO)
    seeded = sdk.Style(studio.style, seed=1)
    changes = [{"boldness": 0}, {"boldness": 1}, {"style": seeded}, {"stroke": 120}, {"keep_color": True}]
    assert all(difference(studio.run(PHOTO, **change), painted).mean() > 0.1 for change in changes)
    assert difference(sdk.Stylizer(style=studio.style).run(PHOTO), painted).mean() > 2
    with sdk.Stylizer(pickle.loads(pickle.dumps(studio.engine)), threads=1, **studio.settings) as other:
        assert np.array_equal(other.run(PHOTO, boldness=0.5), painted)
    assert difference(studio.run(PHOTO, strength=0.5), (painted + PHOTO.astype(float)) / 2).max() <= 1


def test_blends_regions_and_masks(studio):
    left = np.zeros(PHOTO.shape[:2], np.uint8)
    left[:, :28] = 255
    red, blend, blue = (redness(studio.run(PHOTO, style=x)) for x in (RED, sdk.Blend([(RED, 1), (BLUE, 1)]), BLUE))
    assert red - 40 > blend > blue + 40
    parted = studio.run(PHOTO, style=sdk.Regions([(RED, left)], background=BLUE))
    assert redness(parted[:, :24]) > 60 and redness(parted[:, 32:]) < -60
    assert np.array_equal(studio.run(PHOTO, mask=left)[:, 32:], PHOTO[:, 32:])


def test_shares_follow_the_weights_and_keep_the_heaviest():
    a, b, c, *many = (Source(noise(4, 4, seed)) for seed in range(30))
    style = sdk.Blend([(a, 3), (sdk.Palette([a, b]), 1), (c, 0)])
    assert shares_of([style]) == pytest.approx({a: 0.875, b: 0.125})
    kept = shares_of([sdk.Blend([(source, weight) for weight, source in enumerate(many)])])
    assert (list(kept), sum(kept.values())) == (many[-MOST_PAINTINGS:], pytest.approx(1))


@pytest.mark.parametrize(("size", "style"), [((1, 1), RED), ((3, 90), noise(1, 1)), ((33, 17), noise(2, 300))])
def test_odd_sizes(studio, size, style):
    assert studio.run(noise(*size), style=style).shape == (*size, 3)


def test_a_plain_painting_gives_a_plain_picture(studio):
    assert difference(studio.run(PHOTO, style=np.full((64, 64, 3), 200, np.uint8)), 200).mean() < 12


def test_progress_rises_to_one_and_the_last_preview_is_the_picture(studio):
    told, shown = [], []
    painted = studio.run(PHOTO, progress=lambda done, total: told.append(done / total), preview=shown.append)
    assert (told[0], told[-1], told) == (0, 1, sorted(set(told)))
    assert len(shown) == len(told) and np.array_equal(shown[-1], painted)


def test_cancelling_stops_within_a_step_and_spoils_nothing(studio):
    painted, cancel, told = studio.run(PHOTO), threading.Event(), []
    with pytest.raises(sdk.Cancelled):
        studio.run(PHOTO, cancel=cancel, progress=lambda done, _: (told.append(done), done and cancel.set()))
    assert len(told) == 2 and np.array_equal(studio.run(PHOTO), painted)


def test_the_working_size_has_a_ceiling(studio):
    with sdk.Stylizer(studio.engine, stroke="native") as native:
        assert native.painting_size(3508, 4961) == studio.painting_size(3508, 4961) == (595, 841)
        assert native.painting_size(100, 5000) == (30, 1504)


@pytest.mark.usefixtures("studio")
def test_every_graph_keeps_to_the_ranges_of_its_plan():
    backend = WatchedBackend(replace(CpuBackend.limits, keeps_to_ranges=True))
    sdk.Stylizer(toy_studio(), style=RED, backend=backend).run(noise(1, 1))
    assert {"look", "descend", "describe", "lay"} <= backend.graphs.keys()


def test_a_frame_is_cut_off():
    framed = np.pad(photo(200, 240), ((20, 20), (20, 20), (0, 0)))
    framed[:20] = framed[-20:] = framed[:, :20] = framed[:, -20:] = (1, 2, 250)
    assert not (unframed(framed) == (1, 2, 250)).all(2).any()
    assert unframed(framed).size > 0.8 * 200 * 240 * 3 and unframed(photo(200, 240)).size > 0.85 * 200 * 240 * 3


@pytest.mark.parametrize("size", [(64, 96), (900, 1500)])
def test_no_patch_comes_from_a_face_or_spans_a_join(size):
    found = np.zeros((2, 16, 16), np.float32)
    found[0, 4:8, 4:8] = 1
    rows, columns = np.indices(size)
    face = (rows // (size[0] // 4) == 1) & (columns // (size[1] // 4) == 1)
    painting = Painting(np.dstack([rows % 256, columns % 256, face]).astype(np.uint8), barred_parts([found]))
    sheet = Sheet([(painting, 1)], 1280 * 256)
    assert sheet.planes[0].size <= 1280 * 256
    pixels, pool = (sheet.planes * 255).round().reshape(3, -1), sheet.chances(np.random.default_rng(0))["pool"]
    ends = pool + (PATCH - 1) * (sheet.planes.shape[2] + 1)
    assert not pixels[2, pool].any() and ((pixels[:2, ends] - pixels[:2, pool]) % 256 == PATCH - 1).all()


def test_a_swatch_is_painted_from_another_subject_than_the_painting():
    class Easel:
        def run(self, subject, style):
            return subject

    painting = photo(SIDE, SIDE)
    subject = paint_swatch(Easel(), painting)
    assert min(difference(subject, x).mean() for x in (painting, painting[:, ::-1])) > 40
    assert difference(subject.mean((0, 1)), painting.mean((0, 1))).max() < 15


def test_only_studio_takes_a_boldness(studio):
    with pytest.raises(SettingError, match="Only studio"):
        sdk.Stylizer(boldness=0.5)
    with pytest.raises(SettingError, match="boldness must be"):
        studio.run(PHOTO, boldness=2)


def test_the_webcam_points_to_tuning(studio):
    with pytest.raises(SettingError, match="impasto tune"):
        run_webcam(studio)


def test_without_a_network_it_says_how_to_get_a_file_and_that_file_paints(tmp_path, monkeypatch):
    def impasto(*words):
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "IMPASTO_CACHE": str(tmp_path / "cache")}
        return subprocess.run([*IMPASTO, *words], cwd=tmp_path, env=offline, capture_output=True, text=True)

    for name in ("in.png", "style.png"):
        Image.fromarray(photo(16, 16)).save(tmp_path / name)
    paint = ("stylize", "in.png", "-s", "style.png", "-o", "out.png", "--boldness", "0.8", "--threads", "1", "--engine")
    failed, camera = impasto(*paint, "studio"), impasto("webcam", "-s", "udnie", "--engine", "studio")
    assert failed.returncode and "export.build_engine studio" in failed.stderr and "Traceback" not in failed.stderr
    assert camera.returncode and "impasto tune" in camera.stderr and "Download" not in camera.stderr
    without_download(monkeypatch)
    engine = build_engine("studio", tmp_path / "studio.engine", backend="onnxruntime")
    assert impasto(*paint, engine).returncode == 0 and (tmp_path / "out.png").exists()
    with pytest.raises(SettingError, match="cannot be one file"):
        build_engine(engine, tmp_path / "studio.onnx", style="udnie")


def test_an_engine_with_part_of_vgg_is_refused(tmp_path):
    path = replace(toy_studio(), members=toy_studio().members | {VGG_MEMBER: b"1234"}).save(tmp_path / "a.engine")
    with pytest.raises(EngineError, match="damaged"):
        Engine.load(path)
