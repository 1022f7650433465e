import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import sdk
from sdk.media.fitting import Box
from tests.media_files import card, corner_error, read_video, write_card, write_clip

sides = st.integers(2, 8000)


@settings(derandomize=True, deadline=None)
@given(sides, sides, sides, sides, st.booleans())
def test_a_fit_touches_its_box_and_keeps_the_proportions(width, height, across, down, for_video):
    fit = Box(across, down, for_video).fit(width, height)
    scale = min(across / width, down / height)
    assert fit[0] <= across and fit[1] <= down
    assert np.abs(np.subtract(fit, (width * scale, height * scale))).max() <= 1 + for_video
    assert not for_video or fit[0] % 2 == fit[1] % 2 == 0


@pytest.mark.parametrize(("box", "size"), [((32, 100), (32, 24)), ((1000, 99), (132, 99))])
def test_a_picture_and_its_alpha_are_resized_before_painting(stylizer, unchanged, tmp_path, box, size):
    alpha = np.repeat([[255] * 32 + [100] * 32], 48, 0).astype(np.uint8)
    Image.fromarray(np.dstack([card(), alpha])).save(tmp_path / "in.png")
    plain, painted = (
        np.asarray(Image.open(sdk.stylize_file(painter, tmp_path / "in.png", tmp_path / "out.png", size=box)))
        for painter in (unchanged, stylizer)
    )
    assert plain.shape[1::-1] == size and corner_error(plain) < 6
    assert list(painted[0, [0, -1], 3]) == [255, 100]
    np.testing.assert_array_equal(painted[..., 2::-1], stylizer.run(plain[..., 2::-1]))


def test_clips_animations_and_folders_are_fitted(unchanged, tmp_path):
    write_card(tmp_path / "in/a.png"), write_clip(tmp_path / "in/b.mp4", 3)
    Image.fromarray(card()).save(tmp_path / "in/c.webp", append_images=[Image.fromarray(card(level=9))])
    for box, still, video in (((99, 99), (99, 74), (98, 74)), ((40, 40), (40, 30), (40, 30))):
        assert len(sdk.stylize_folder(unchanged, tmp_path / "in", tmp_path / "out", size=box).painted) == 3
        assert Image.open(tmp_path / "out/a.png").size == Image.open(tmp_path / "out/c.webp").size == still
        clip = read_video(tmp_path / "out/b.mp4")
        assert clip.size == video and len(clip.frames) == 3 and corner_error(clip.frames[0]) < 12


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("a.png", (0, 4), "a width"),
        ("a.png", 7, "a width"),
        ("a.png", (10**5,) * 2, "300 mega"),
        ("a.mp4", (9000,) * 2, "8192"),
    ],
)
def test_a_hopeless_size_is_refused(unchanged, tmp_path, name, size, cause):
    write_card(tmp_path / "a.png"), write_clip(tmp_path / "a.mp4", 2)
    with pytest.raises(sdk.SettingError, match=cause):
        sdk.stylize_file(unchanged, tmp_path / name, tmp_path / "out" / name, size=size)
