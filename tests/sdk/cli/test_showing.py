"""`impasto demo`, `styles` and `tune`."""

import itertools

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import sdk
from runtime.pictures.probe import probe_picture
from runtime.styles.storage import preset_names
from sdk import demo
from sdk.cli import app
from sdk.tuning import tune
from tests.media_files import read_video, write_card, write_clip
from training.checkpoint import load_checkpoint


def impasto(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout.splitlines()


def test_styles_lists_the_presets():
    assert impasto("styles") == sdk.presets()
    assert len(sdk.presets()) == 15


def test_every_preset_paints_differently():
    frame = probe_picture(96, 128)
    results = [sdk.Stylizer(style=name).run(frame).astype(int) for name in sdk.presets()]
    assert min(np.abs(a - b).mean() for a, b in itertools.combinations(results, 2)) > 10


def test_the_sheet_holds_the_photo_in_each_preset(tmp_path):
    photo = write_card(tmp_path / "photo.png", 160, 90)
    impasto("styles", photo, "-o", tmp_path / "sheet.png")
    first = sdk.Stylizer(style=sdk.presets()[0]).run(Image.open(photo))
    assert np.array_equal(np.asarray(Image.open(tmp_path / "sheet.png"))[6:96, 172:332], first)
    with pytest.raises(sdk.OutputError, match="also an input"):
        impasto("styles", photo, "-o", photo)


def test_a_sheet_varies_a_folder_of_styles_over_a_clips_middle_frame(tmp_path):
    clip, sheet = write_clip(tmp_path / "clip.mp4", size=(160, 90)), tmp_path / "sheet.png"
    write_card(tmp_path / "mine/10.png"), (tmp_path / "mine/11.jpg").write_text("damaged")
    Image.fromarray(probe_picture(64, 64)).save(tmp_path / "mine/9.png")
    with pytest.warns(sdk.ImpastoWarning, match="11.jpg is left off"):
        impasto("styles", clip, "-s", tmp_path / "mine", "--vary", "strength=0.5,1", "--stroke", "9", "-o", sheet)
    cells, stylizer = np.asarray(Image.open(sheet))[6:, 6:, ::-1].reshape(2, 122, 3, 166, 3), sdk.Stylizer(stroke=9)
    for row, name in enumerate(("9.png", "10.png")):
        for column, strength in enumerate((0, 0.5, 1)):
            expected = sdk.stylize_frame(stylizer, clip, 0.25, style=tmp_path / "mine" / name, strength=strength)
            np.testing.assert_array_equal(cells[row, :90, column, :160], expected)
    with pytest.raises(sdk.OutputError, match="also an input"):
        impasto("styles", clip, "-s", tmp_path / "mine", "-o", tmp_path / "mine/9.png")
    with pytest.raises(sdk.SettingError, match="--vary takes"):
        impasto("styles", clip, "--vary", "colour", "-o", sheet)


def test_the_demos_pan_lasts_through_every_preset():
    assert len(preset_names()) * demo.FRAMES_A_STYLE <= demo.WIDTH - demo.VIDEO_WIDTH


def test_the_demo_leaves_pictures_and_a_video(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "FRAMES_A_STYLE", 1)
    poster, sheet, video = impasto("demo", "-o", tmp_path / "demo", "--threads", 1, "--backend", "onnxruntime")
    assert all(np.asarray(Image.open(path)).std() > 20 for path in (poster, sheet))
    assert len(read_video(video).frames) == len(preset_names())


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"minutes": 0}, sdk.SettingError),
        ({"engine": "tfpac"}, sdk.SettingError),
        ({"content": "missing.mp4"}, sdk.InputError),
        ({"style": sdk.Blend([("udnie", 1), ("senecio", 1)])}, sdk.StyleError),
    ],
)
def test_tuning_refuses_before_it_starts(tmp_path, options, error):
    with pytest.raises(error):
        tune(**{"style": "udnie", "output": tmp_path / "t.engine"} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_tuning_writes_an_engine_with_its_style_and_a_preview(tmp_path):
    Image.fromarray(probe_picture(200, 240)).save(tmp_path / "style.png")
    write_clip(tmp_path / "clip.mp4")
    arguments = ("--content", tmp_path / "clip.mp4", "--minutes", 0.3, "-o", tmp_path / "t.engine")
    impasto("tune", tmp_path / "style.png", *arguments)
    frame = probe_picture(90, 120, 1)
    tuned, plain = sdk.Stylizer(tmp_path / "t.engine"), sdk.Stylizer(style=tmp_path / "style.png")
    assert 0.5 < np.abs(tuned.run(frame).astype(int) - plain.run(frame)).mean() < 60
    assert load_checkpoint(tmp_path / "t.engine").model.config == load_checkpoint("live").model.config
    assert (tmp_path / "t.preview.jpg").exists()
