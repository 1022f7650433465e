"""Styles over time, masks that move, and one frame of a clip."""

from itertools import pairwise

import av
import numpy as np
import pytest
from PIL import Image

import sdk
from tests.media_files import STYLE, card, number_of, write_card, write_clip
from tests.sdk.jobs.frames import read_frames

pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")
RED, GREEN, OUT = STYLE[..., ::-1].copy(), STYLE[..., [1, 0, 2]].copy(), "out/%04d.png"


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "still.mp4", 48, sound=None, draw=lambda _: card())


def bar(index, width=64):
    """White in the index-th eighth."""
    return np.repeat(np.arange(8) == index, width // 8).astype(np.uint8)[None, :, None].repeat(
        width * 3 // 4, 0
    ) * np.uint8([255] * 3)


def painted_eighths(stylizer, tmp_path, **more):
    sdk.stylize_file(stylizer, "still.mp4", OUT, **more)
    plain = sdk.stylize_frame(stylizer, "still.mp4", strength=0, mask=None, style=STYLE)[..., ::-1]
    changed = (read_frames(tmp_path / "out") != plain).any(3)[:, 24, 4::8]
    return ["".join(map(str, np.flatnonzero(row))) for row in changed]


@pytest.mark.parametrize("gap", [1, 0.25], ids=["apart", "overlapping"])
def test_a_fade_has_no_jump(stylizer, tmp_path, gap):
    cues = [(STYLE, 0), (RED, 0.25), (GREEN, 0.25 + gap)]
    sdk.stylize_file(stylizer, "still.mp4", OUT, at=cues, fade=0.5)
    frames = read_frames(tmp_path / "out").astype(int)
    first, red, green = (sdk.stylize_frame(stylizer, "still.mp4", style=s)[..., ::-1].astype(int) for s, _ in cues)
    assert (
        np.abs(frames[:7] - first).mean() < 0.5 and np.abs(frames[-1] - green).mean() < np.abs(red - green).mean() / 2
    )
    steps = np.array([np.abs(after - before).mean() for before, after in pairwise(frames)])
    assert steps.max() < np.abs(red - first).mean() / 5
    assert np.abs(np.diff(steps)).max() < steps.max() / 2


def test_times_are_the_sources_and_a_late_first_style_comes_in_over_the_original(stylizer):
    def frame(start, **more):
        return sdk.stylize_frame(stylizer, "still.mp4", start, **more)

    cues = {"at": [(STYLE, 0.5), (RED, 1.25)], "fade": 0.5}
    np.testing.assert_array_equal(frame(0.25, **cues), frame(0.25, strength=0))
    np.testing.assert_allclose(frame(0.75, **cues), frame(0.75, strength=0.5), atol=1)
    np.testing.assert_allclose(frame(1.5, **cues), frame(1.5, style=sdk.Blend([(STYLE, 1), (RED, 1)])), atol=2)
    np.testing.assert_array_equal(frame(1.25, at=cues["at"], fade=0), frame(1.25, style=RED))


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"at": [(STYLE, 1), (RED, 0.5)]}, "out of order: 0.5 s follows 1 s"),
        ({"at": [(STYLE, 1), (RED, 1)]}, "out of order"),
        ({"at": [(STYLE, -1)]}, "0 or more"),
        ({"at": [1, 2]}, "pairs"),
        ({"at": [(STYLE, 0), ("nowhere.jpg", 1)]}, "nowhere"),
        ({"at": [(sdk.Regions([(STYLE, np.ones((3, 4)))]), 0)]}, "Regions"),
        ({"fade": float("nan")}, "0 or more"),
        ({"fps": 0}, "fps is a rate"),
        ({"fps": "1/0"}, "fps is a rate"),
        ({"strenght": 1}, "Did you mean strength"),
    ],
)
def test_bad_keywords_are_refused_at_once(stylizer, tmp_path, keywords, cause):
    with pytest.raises(sdk.ImpastoError, match=cause):
        sdk.stylize_file(stylizer, "still.mp4", OUT, **keywords)
    assert not (tmp_path / "out").exists()


def test_a_style_after_the_end_gets_a_notice(stylizer):
    with pytest.warns(sdk.ImpastoWarning, match="the style at 9 s never shows"):
        sdk.stylize_file(stylizer, "still.mp4", "out.mp4", at=[(STYLE, 0), (RED, 9)])


@pytest.mark.parametrize("name", ["mask.mp4", "mask.mkv", "mask.gif", "alpha.png"])
def test_a_mask_is_matched_by_time(stylizer, tmp_path, name):
    if name.endswith(("mp4", "mkv")):
        write_clip(tmp_path / name, 8, rate=4, size=(128, 96), sound=None, draw=lambda index: bar(index, 128))
    else:
        layers = [np.dstack([card(), bar(n)[..., 0]]) if name == "alpha.png" else bar(n) for n in range(8)]
        first, *others = map(Image.fromarray, layers)
        first.save(name, save_all=True, append_images=others, duration=250)
    assert painted_eighths(stylizer, tmp_path, mask=name, start=0.5) == [str(index // 6) for index in range(12, 48)]


def test_a_sequence_masks_frame_for_frame_and_a_short_one_holds(stylizer, tmp_path):
    for index in range(4):
        Image.fromarray(bar(index)).save(f"m{index}.png")
    stylizer.set_style(sdk.Regions([(STYLE, "m%d.png")]))
    with pytest.warns(sdk.ImpastoWarning, match="ends at its frame 4, before its clip") as told:
        assert painted_eighths(stylizer, tmp_path, duration=0.25) == list("012333")
    assert len(told) == 1
    before = stylizer.fingerprint
    with pytest.raises(sdk.OutputError, match="also an input"):
        sdk.stylize_file(stylizer, "still.mp4", "m2.png", start=0)
    with pytest.raises(sdk.StyleError, match="stylize_file"):
        stylizer.run(card())
    with pytest.raises(sdk.StyleError, match="cannot be saved"):
        stylizer.save_style("a.style")
    write_card(tmp_path / "m1.png")
    stylizer.set_style(sdk.Regions([(STYLE, "m%d.png")]))
    assert stylizer.fingerprint != before


def test_a_black_clip_as_a_mask_gets_a_notice(stylizer, tmp_path):
    write_clip(tmp_path / "black.mp4", 48, sound=None, draw=lambda _: card() * 0 + 2)
    with pytest.warns(sdk.ImpastoWarning, match="all black"):
        assert set(painted_eighths(stylizer, tmp_path, mask="black.mp4")) == {""}


@pytest.mark.parametrize(("start", "number"), [(0, 0), (0.25, 6), (0.26, 6), (0.45, 11)])
def test_one_frame_of_a_clip(stylizer, unchanged, tmp_path, start, number):
    clip = write_clip(tmp_path / "in.mp4")
    plain = np.asarray(Image.open(sdk.stylize_file(unchanged, clip, "still.png", start=start)))
    assert number_of(plain) == number
    np.testing.assert_array_equal(sdk.stylize_frame(stylizer, clip, start), stylizer.run(plain[..., ::-1]))
    assert sdk.stylize_frame(stylizer, clip, start, size=(33, 33)).shape == (25, 33, 3)


@pytest.mark.parametrize(
    ("part", "cause"),
    [({}, "give a --start"), ({"start": 0, "duration": 1}, "no --duration"), ({"start": 7}, "ends before")],
)
def test_a_clip_becomes_a_picture_only_when_asked(unchanged, part, cause):
    with pytest.raises(sdk.ImpastoError, match=cause):
        sdk.stylize_file(unchanged, "still.mp4", "still.jpg", **part)


def write_bars(name, rate):
    """Eight frames, the nth white in its nth eighth."""
    if "%" in name:
        for index in range(8):
            Image.fromarray(bar(index)).save(name % index)
    elif name.endswith("gif"):
        first, *others = (Image.fromarray(bar(index)) for index in range(8))
        first.save(name, save_all=True, append_images=others, duration=1000 // rate)
    else:
        write_clip(name, 8, rate=rate, sound=None, draw=bar)
    return name


def eighths_over_grey(stylizer, tmp_path, source, **more):
    sdk.stylize_file(stylizer, source, OUT, **more)
    middles = read_frames(tmp_path / "out")[:, 24, 4::8].astype(int)
    return "".join(str(np.abs(row - np.median(row, 0)).sum(1).argmax()) for row in middles)


def grey(index=0):
    return np.full((48, 64, 3), 160 + index, np.uint8)


@pytest.mark.parametrize("start", [0.375, 0.58, 0.71])
@pytest.mark.parametrize("name", ["mask.mp4", "mask.mkv", "mask.gif"])
def test_a_start_between_a_masks_frames_does_not_shift_it(stylizer, tmp_path, name, start):
    expected = [str(index // 6) for index in range(round(start * 24), 48)]
    assert painted_eighths(stylizer, tmp_path, mask=write_bars(name, 4), start=start) == expected


@pytest.mark.parametrize("name", ["mask.mp4", "mask.gif", "m%d.png"])
def test_a_mask_that_ends_before_the_start_holds(stylizer, tmp_path, name):
    with pytest.warns(sdk.ImpastoWarning, match="ends at (0.80 s|its frame 8)"):
        assert set(painted_eighths(stylizer, tmp_path, mask=write_bars(name, 10), start=1.75)) == {"7"}


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [({"fps": 4}, "0246"), ({"fps": 16}, "0011223344556677"), ({"fps": 4, "start": 0.4}, "357")],
)
def test_a_sequence_masks_the_sources_frames_at_any_output_rate(stylizer, tmp_path, keywords, expected):
    clip = write_clip("grey.mp4", 8, rate=8, sound=None, draw=grey)
    assert eighths_over_grey(stylizer, tmp_path, clip, mask=write_bars("m%d.png", 8), **keywords) == expected


@pytest.mark.parametrize(("start", "expected"), [(0, "01234567"), (0.7, "34567")])
def test_a_sequence_masks_a_variable_rate_frame_for_frame(stylizer, tmp_path, start, expected):
    first, *others = (Image.fromarray(grey(index)) for index in range(8))
    first.save("grey.gif", save_all=True, append_images=others, duration=[40, 500, 100, 300] * 2)
    with pytest.warns(sdk.ImpastoWarning, match="variable rate"):
        assert eighths_over_grey(stylizer, tmp_path, "grey.gif", mask=write_bars("m%d.png", 8), start=start) == expected


def test_a_mask_is_in_step_with_a_video_whose_sound_begins_first(stylizer, tmp_path):
    with av.open(write_clip("grey.mp4", 8, rate=25, draw=grey)) as source, av.open("late.mkv", "w") as output:
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        for packet in filter(lambda packet: packet.size, source.demux()):
            delay = round(0.06 / packet.time_base) * (packet.stream.type == "video")
            packet.pts, packet.dts, packet.stream = packet.pts + delay, packet.dts + delay, streams[packet.stream.index]
            output.mux(packet)
    found = eighths_over_grey(stylizer, tmp_path, "late.mkv", mask=write_bars("mask.mp4", 25), start=0.2)
    assert found in ("34567", "4567")


def test_a_start_between_frames_shows_the_styles_of_the_whole_clip(stylizer):
    clip, cues = write_clip("slow.mp4", 4, rate=2, sound=None), [(STYLE, 0), (RED, 0.25)]
    on_time, late = (sdk.stylize_frame(stylizer, clip, start, at=cues) for start in (0.5, 0.7))
    np.testing.assert_array_equal(late, on_time)
