import numpy as np
import pytest
from PIL import Image

import sdk
from sdk.style_lists import listed_styles
from sdk.webcam.keys import KeyActions
from sdk.webcam.recorder import Recorder
from sdk.webcam.scaling import painted_at, quickly_resized, resized_without_opencv
from tests.media_files import STYLE, card, corner_error, read_video, write_card, write_clip
from tests.segmenters import portrait, write_toy_segmenter
from tests.toy_engine import toy_engine


@pytest.fixture
def stylizer(tmp_path):
    model = write_toy_segmenter(tmp_path / "toy.onnx")
    return sdk.Stylizer(toy_engine(), style=STYLE, device="cpu", threads=1, mask_model=model)


def after(keys, presses):
    for key in presses:
        keys.press(key, card())
    return keys.status()


def test_keys_step_and_jump_through_a_folder_and_past_a_bad_file(stylizer, tmp_path):
    for number in range(1, 12):
        write_card(tmp_path / f"styles/{number}.png", 20 + number)
    (tmp_path / "styles/4.png").write_text("damaged"), (tmp_path / "styles/notes.txt").touch()
    keys = KeyActions(stylizer, Recorder(tmp_path, 30, None), listed_styles(tmp_path / "styles"))
    for presses, number in (("3", 3), ("nn", 5), ("0", 10), ("nn", 1), ("p", 11)):
        assert after(keys, presses).startswith(f"{number}/11 {number} ")
        assert stylizer.style.picture.shape[1] == 20 + number
    assert "4.png" in keys.footer()


def test_keys_change_the_stroke_and_what_is_painted(stylizer, tmp_path):
    stylizer.mask = own = np.ones((3, 4), bool)
    keys = KeyActions(stylizer, Recorder(tmp_path, 30, None))
    assert [after(keys, presses) and stylizer.stroke for presses in ("]", "]" * 9, "[" * 9)] == [1.4, 4, 0.5]
    assert [after(keys, "m") and stylizer.mask for _ in range(3)] == [None, "person", "background"]
    assert "background only" in keys.status()
    assert after(keys, "m") and stylizer.mask.shape == own.shape


@pytest.mark.parametrize("resize", [quickly_resized, resized_without_opencv])
def test_the_unpainted_part_keeps_full_detail_when_the_resolution_drops(stylizer, resize):
    frame = portrait(640, 480)[0] + np.random.default_rng(0).integers(0, 9, (480, 640, 3), np.uint8)
    painted = painted_at(stylizer.stream(mask="background"), frame, (120, 160), resize)
    np.testing.assert_array_equal(painted[160:320, 240:400], frame[160:320, 240:400])
    assert np.abs(painted[:60].astype(int) - frame[:60]).mean() > 10


@pytest.mark.parametrize("size", [(135, 240), (45, 80), (9, 16), (720, 1280), (1, 60000), (4000, 1)])
def test_an_empty_mask_stays_empty_at_any_size_without_opencv(size):
    mask = resized_without_opencv(np.zeros((360, 640, 1), np.uint8), size)
    assert mask.shape[:2] == size and not mask.any()


def test_a_mirror_with_a_folder_of_styles(stylizer, tmp_path):
    clip, stylizer.strength = write_clip(tmp_path / "camera.mp4", 3), 0
    (tmp_path / "styles").mkdir(), Image.new("RGB", (33, 21)).save(tmp_path / "styles/a.png")
    sdk.run_webcam(stylizer, clip, styles=tmp_path / "styles", mirror=True, window=False, record=tmp_path / "a.mp4")
    assert corner_error(read_video(tmp_path / "a.mp4").frames[0][:, ::-1]) < 12
    assert stylizer.style.picture.shape[:2] == (21, 33)
