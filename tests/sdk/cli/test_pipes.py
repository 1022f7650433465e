import io
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
from PIL import Image

import sdk
from tests.commands import IMPASTO, wait_for
from tests.media_files import CORNERS, STYLE, card, corner_error, number_of, read_video, write_card, write_clip
from tests.sdk.jobs.frames import read_frames
from tests.toy_engine import toy_engine, write_toy_engine

COMMAND = [*IMPASTO, "stylize", "-s", "style.png", "--engine", "toy.engine", "--device", "cpu", "--threads", "1"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy_engine("toy.engine")
    Image.fromarray(STYLE[..., ::-1]).save("style.png")


def stylize(words, data=b""):
    return subprocess.run([*COMMAND, *words.split()], input=data, capture_output=True)


def y4m(count, width=64, height=48):
    noise = np.random.default_rng(0).integers(90, 160, width * height * 3 // 2, np.uint8)
    frames = (b"FRAME\n" + (noise + index % 9).tobytes() for index in range(count))
    return f"YUV4MPEG2 W{width} H{height} F30000:1001 Ip A1:1 C420jpeg\n".encode() + b"".join(frames)


def test_a_picture_goes_through_in_its_own_format_or_a_chosen_one(tmp_path):
    done = stylize("- -o -", write_card(tmp_path / "a.png").read_bytes())
    assert done.stderr == b"" and stylize("a.png -o b.png").returncode == 0
    assert done.stdout == (tmp_path / "b.png").read_bytes()
    assert (
        Image.open(io.BytesIO(stylize("- -o -", write_card(tmp_path / "a.jpg").read_bytes()).stdout)).format == "JPEG"
    )
    write_clip(tmp_path / "a.mp4")
    still = Image.open(io.BytesIO(stylize("a.mp4 -o - --start 0.25 --picture-format webp --strength 0").stdout))
    assert still.format == "WEBP" and number_of(np.asarray(still)) == 6


def test_a_pipe_a_file_and_a_sequence_give_the_same_frames(tmp_path):
    (tmp_path / "in.y4m").write_bytes(data := y4m(6))
    stylizer = sdk.Stylizer(toy_engine(), style=STYLE, device="cpu", threads=1)
    done = stylize("- -o -", data)
    assert done.stderr == b"" and done.stdout.startswith(b"YUV4MPEG2 W64 H48 F30000:1001 Ip ")
    assert done.stdout == sdk.stylize_file(stylizer, "in.y4m", "file.y4m").read_bytes()
    sdk.stylize_file(stylizer, "in.y4m", "plain/%04d.png", strength=0)
    assert done.stdout == sdk.stylize_file(stylizer, "plain/%04d.png", "frames.y4m", fps=29.97).read_bytes()


@pytest.mark.parametrize(("width", "luma"), [(64, (0.299, 0.587, 0.114)), (1280, (0.2126, 0.7152, 0.0722))])
def test_colors_follow_the_matrix_that_players_assume(tmp_path, width, luma):
    write_card(tmp_path / "in/1.png", width)
    data = stylize("in/%d.png -o - --strength 0").stdout
    assert data.partition(b"FRAME\n")[2][0] == pytest.approx(16 + CORNERS[0] @ luma * 219 / 255, abs=1)
    assert stylize("- -o back/%04d.png --strength 0", data).returncode == 0
    assert corner_error(read_frames(tmp_path / "back")[0]) <= 2


def test_uneven_times_are_evened_out_and_a_part_can_be_chosen(tmp_path):
    first, *others = (Image.fromarray(card(level=8 + 10 * index)) for index in range(3))
    first.save("in.png", save_all=True, append_images=others, duration=[150, 50, 100])
    assert stylize("in.png -o out.y4m --strength 0").returncode == 0
    assert stylize("- -o out.mp4 --strength 0 --start 0.05", (tmp_path / "out.y4m").read_bytes()).returncode == 0
    assert [*map(number_of, read_video("out.mp4").frames)] == [0, 0, 1, 2, 2]


@pytest.mark.parametrize("ending", [b"FRAME\nhalf a frame", b"something else\n" * 9])
def test_whole_frames_are_kept_when_the_input_breaks_off(ending):
    done = stylize("- -o out.mp4", y4m(3) + ending)
    assert done.returncode == 0 and b"after 3 whole frames" in done.stderr and len(read_video("out.mp4").frames) == 3


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "is empty"), (b"words", "is not an image"), (b"YUV4MPEG2 W0\n", "has a damaged"), (y4m(0), "ends before")],
)
def test_bad_input_gets_one_error_and_no_output(data, cause):
    done = stylize("- -o -", data)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (1, b"", 1)
    assert done.stderr.decode().startswith(f"error: Standard input {cause}")


def test_a_reader_that_leaves_early_gets_one_error(tmp_path):
    (tmp_path / "in.y4m").write_bytes(y4m(90))
    with subprocess.Popen([*COMMAND, "in.y4m", "-o", "-"], **PIPES) as process:
        process.stdout.read(100), process.stdout.close()
        assert process.stderr.read().decode().splitlines() == [
            "error: The program that reads standard output closed it early. See its message."
        ]
    assert process.returncode == 1


def test_frames_come_out_while_the_input_is_open_and_a_signal_ends_the_wait():
    with subprocess.Popen([*COMMAND, "-", "-o", "-"], **PIPES) as process:
        process.stdin.write(y4m(4)), process.stdin.flush()
        assert process.stdout.read(len(y4m(2))).count(b"FRAME\n") >= 2
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 130


@pytest.mark.slow
@pytest.mark.parametrize("route", ["pipe", "sequence", "file"])
def test_memory_is_flat_over_ten_thousand_frames(tmp_path, route):
    (tmp_path / "in.y4m").write_bytes(y4m(10_000))
    if route == "sequence":
        assert stylize("in.y4m -o in/%05d.png --strength 0").returncode == 0
    words = {"pipe": "- -o -", "sequence": "in/%05d.png -o out/%05d.png", "file": "in.y4m -o out.mkv"}[route]
    words += " --mask in.y4m -s style.png --at 0 --at 60 --fade 200"
    held = []
    with (
        (tmp_path / "in.y4m").open("rb") as source,
        psutil.Popen([*COMMAND, *words.split()], stdin=source, stdout=subprocess.DEVNULL) as process,
    ):
        wait_for(lambda: process.memory_info().rss > 50e6)
        while process.poll() is None:
            held.append(process.memory_info().rss), time.sleep(0.2)
    assert process.returncode == 0
    third = len(held) // 3
    assert max(held[-third:]) - max(held[:third]) < 8e6  # one frame kept in ten would be 9 MB
