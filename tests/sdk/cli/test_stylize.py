import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import sdk
from sdk.cli import app
from tests.commands import IMPASTO, running, wait_for
from tests.media_files import STYLE, card, number_of, read_video, write_card, write_clip
from tests.sdk.jobs.frames import read_frames
from tests.segmenters import write_toy_segmenter
from tests.toy_engine import write_toy_engine

TOY = ["--engine", "toy.engine", "--device", "cpu", "--threads", "1"]


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy_engine("toy.engine")
    write_card(tmp_path / "photo.png")
    Image.fromarray(STYLE).save("red.png")
    Image.fromarray(STYLE[..., ::-1]).save("blue.png")
    Image.linear_gradient("L").resize((64, 48)).save("mask.png")


def stylize(words):
    return CliRunner().invoke(app, ["stylize", *words.split(), *TOY], catch_exceptions=False)


@pytest.mark.parametrize(
    ("words", "style", "settings"),
    [
        ("", lambda: "red.png", {}),
        ("--strength 0.4 --keep-color", lambda: "red.png", {"strength": 0.4, "keep_color": True}),
        ("--stroke native --alpha 0.9", lambda: "red.png", {"stroke": "native", "alpha": 0.9}),
        ("--seed 7", lambda: sdk.Style("red.png", seed=7), {}),
        ("-s blue.png", lambda: sdk.Blend([("red.png", 1), ("blue.png", 1)]), {}),
        ("--weight 3 -s blue.png --weight 1", lambda: sdk.Blend([("red.png", 3), ("blue.png", 1)]), {}),
        ("--mask mask.png", lambda: sdk.Regions([("red.png", "mask.png")]), {}),
        ("--mask mask.png -s blue.png", lambda: sdk.Regions([("red.png", "mask.png")], background="blue.png"), {}),
        ("-s blue.png --palette", lambda: sdk.Palette(["red.png", "blue.png"]), {}),
        ("--entries 0,2 -s blue.png --entries all", lambda: sdk.Palette([("red.png", [0, 2]), "blue.png"]), {}),
    ],
)
def test_options_paint_what_the_api_paints_and_can_be_saved(words, style, settings):
    assert stylize(f"photo.png -o out.png -s red.png {words} --save-style kept.style").stdout == "out.png\n"
    for made in (style(), "kept.style"):
        expected = sdk.Stylizer("toy.engine", style=made, device="cpu", threads=1, **settings).run(card()[..., ::-1])
        np.testing.assert_array_equal(np.asarray(Image.open("out.png"))[..., ::-1], expected)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Add --style"),
        ("--seed 1", "need a style"),
        ("-s nowhere.png", "nowhere.png"),
        ("-s red.png --stroke wide", "a number or native"),
        ("-s red.png --strength 7", "strength"),
        ("-s red.png -s blue.png --weight 1", "one --weight a style"),
        ("-s red.png --weight 1 --palette", "Use one of"),
        ("-s red.png --entries first", "numbers such as"),
        ("-s red.png --start soon", "A time is written"),
        ("-s red.png --at 0 --at 1", "one --at a style"),
        ("-s red.png --at 0 --weight 1", "take turns"),
        ("-s red.png --at 0", "needs a clip"),
        ("-s red.png --ray", "for folders"),
        ("-s red.png --save-style photo.png", "also an input"),
        *((f"-s red.png --save-style {name}.png", "End its name in .style") for name in ("red", "blue", "out")),
    ],
)
def test_bad_options_are_explained(words, cause):
    with pytest.raises(sdk.ImpastoError, match=cause):
        stylize(f"photo.png -o out.png {words}")
    assert not Path("out.png").exists()


def test_start_and_duration_take_clock_times():
    write_clip("clip.mp4", 70, 1, sound=None)
    stylize("clip.mp4 -o out.mp4 -s red.png --strength 0 --start 1:02 --duration 3")
    assert [number_of(frame) for frame in read_video("out.mp4").frames] == [12, 13, 14]


@pytest.mark.parametrize(
    ("words", "keywords"),
    [
        ("--at 0 -s blue.png --at 0:00.1 --fade 0.2", {"at": [("red.png", 0), ("blue.png", 0.1)], "fade": 0.2}),
        ("-s blue.png --at 0.1 --mask mask.png", {"at": [("red.png", 0), ("blue.png", 0.1)], "mask": "mask.png"}),
        ("--mask clip.mp4 -s blue.png", {"style": sdk.Regions([("red.png", "clip.mp4")], background="blue.png")}),
        ("--mask background --mask-model m.onnx", {"mask": "background", "mask_model": "m.onnx"}),
        ("-s blue.png --palette --mask mask.png", {"style": sdk.Palette(["red.png", "blue.png"]), "mask": "mask.png"}),
        ("--size 32x99 --fps 12", {"size": (32, 99), "fps": 12}),
    ],
)
def test_a_clips_options_paint_what_the_api_paints(words, keywords):
    write_clip("clip.mp4", sound=None), write_toy_segmenter("m.onnx")
    stylize(f"clip.mp4 -o out.mkv --codec ffv1 -s red.png {words}")
    stylizer = sdk.Stylizer("toy.engine", style="red.png", device="cpu", threads=1)
    expected = sdk.stylize_file(stylizer, "clip.mp4", "api.mkv", codec="ffv1", **keywords)
    np.testing.assert_array_equal(read_video("out.mkv").frames, read_video(expected).frames)


def test_a_sequence_goes_on_after_a_kill():
    write_clip("clip.mp4", 300, sound=None)
    command = [*IMPASTO, "stylize", "clip.mp4", "-s", "red.png", *TOY, "-o", "out/%04d.png"]
    with running(command):
        wait_for(Path("out/0020.png").exists)
    assert "are done already" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    stylize("clip.mp4 -s red.png -o whole/%04d.png")
    np.testing.assert_array_equal(read_frames(Path("out")), read_frames(Path("whole")))
    assert not [*Path("out").glob("*.part")]


def test_a_folder_lists_its_failures_and_exits_non_zero():
    write_card(Path("in/good.png"))
    Path("in/[red]bad.png").touch()
    result = stylize("in -o out -s red.png")
    assert result.exit_code == 1 and "failed: in/[red]bad.png is empty" in result.stderr
    assert result.stdout == "out: 1 painted, 0 up to date, 1 failed\n"


def test_a_folder_lists_what_it_left_alone():
    write_card(Path("in/a.png")), write_card(Path("out/a.png"))
    result = stylize("in -o out -s red.png --no-metadata")
    assert result.exit_code == 1 and result.stderr.startswith("left alone: out/a.png")
    assert stylize("in -o out -s red.png --overwrite").stdout == "out: 1 painted, 0 up to date, 0 failed\n"


@pytest.mark.parametrize(("words", "address"), [("--ray", "local"), ("--ray 127.0.0.1:6379", "127.0.0.1:6379")])
def test_the_ray_address_is_optional(monkeypatch, words, address):
    asked = []
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(
        "sdk.jobs.folders.stylize_folder", lambda *_, ray, **__: asked.append(ray) or sdk.FolderReport()
    )
    stylize(f". -o out -s red.png {words}")
    assert asked == [address]


def test_an_error_is_one_line_with_no_traceback():
    Path("page.mp4").write_text("<html>Not found</html>")
    command = [*IMPASTO, "stylize", "page.mp4", "-o", "out.mp4", "-s", "red.png", *TOY]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith("error: page.mp4 is not an image or a video")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_or_a_kill_leaves_no_file(number):
    write_clip("clip.mp4", 600, sound=None)
    command = [*IMPASTO, "stylize", "clip.mp4", "-o", "out/a.mp4", "-s", "red.png", *TOY]
    with running(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_for(lambda: list(Path("out").glob(".*.part")))
        process.send_signal(number)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 130 and "Traceback" not in errors and not list(Path("out").iterdir())


def test_a_disk_that_fills_midway_leaves_no_file():
    noise = np.random.default_rng(0).integers(0, 255, (300, 48, 64, 3), np.uint8)
    write_clip("clip.mp4", 300, draw=noise.__getitem__)
    done = subprocess.run(
        [*IMPASTO, "stylize", "clip.mp4", "-o", "out/a.mkv", "-s", "red.png", *TOY],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr and not list(Path("out").iterdir())
    assert done.stderr.splitlines()[-1].startswith("error: Cannot write out/a.mkv") and "free space" in done.stderr


def test_help_and_pictures_load_only_what_they_need():
    script = f"""
import sys
from sdk.cli import app
app(["stylize", "--help"], standalone_mode=False)
assert not {{"numpy", "rich", "PIL"}} & set(sys.modules)
app(["stylize", "photo.png", "-o", "out.png", "-s", "red.png", *{TOY}], standalone_mode=False)
assert not {{"av", "cv2", "torch", "ray"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
