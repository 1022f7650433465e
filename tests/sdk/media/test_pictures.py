import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from runtime.errors import ImpastoWarning, InputError, OutputError
from runtime.pictures import pixels
from runtime.pictures.pixels import Picture
from runtime.pictures.reading import picture_from_pil, read_picture
from sdk.media.picture_writer import PICTURE_FORMATS, write_picture
from tests.media_files import card, corner_error, write_card

pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")
quick = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@quick
@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 9))
def test_orientations_agree_with_pillow_across_bands(width, height, orientation):
    image = Image.fromarray(np.random.default_rng(0).integers(1, 256, (height, width, 4), np.uint8))
    image.getexif()[0x0112] = orientation
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pixels, "_BAND_PIXELS", 70)
        picture = picture_from_pil(image)
    np.testing.assert_array_equal(np.dstack([picture.bgr[..., ::-1], picture.alpha]), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".avif", ".heic"])
def test_an_orientation_tag_is_applied_once_in_any_format(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(card(128, 96))).save(tmp_path / f"a{suffix}", exif=exif.tobytes())
    assert corner_error(read_picture(tmp_path / f"a{suffix}").bgr[..., ::-1]) < 12


@pytest.mark.parametrize(
    "mode", ["L", "LA", "P", "PA", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV", "LAB", "I", "F"]
)
def test_grey_is_grey_in_every_mode(mode):
    grey = Image.new("RGB", (4, 4), (102, 102, 102))
    image = grey.convert({"RGBa": "RGBA", "PA": "P"}.get(mode, "RGB")).convert(mode)
    assert np.abs(picture_from_pil(image).bgr.astype(int) - 102).max() <= 1


@pytest.mark.parametrize("levels", [np.uint16(102 * 257), np.int32(102 * 257), np.float32(0.4)])
def test_deep_grey_is_scaled_not_clipped(tmp_path, levels):
    Image.fromarray(np.full((4, 4), levels)).save(tmp_path / "a.tif")
    assert (read_picture(tmp_path / "a.tif").bgr == 102).all()


@pytest.mark.parametrize("suffix", PICTURE_FORMATS)
def test_every_format_round_trips(tmp_path, suffix):
    write_picture(tmp_path / f"a{suffix}", Picture(card(129, 97)[..., ::-1]))
    rgb = read_picture(tmp_path / f"a{suffix}").bgr[..., ::-1]
    assert rgb.shape == (97, 129, 3) and corner_error(rgb) <= 3


def test_a_heic_written_in_tiles_keeps_its_odd_size_and_transparency(tmp_path):
    alpha = np.full((33, 1101), 255, np.uint8)
    alpha[:, 1000:1050] = 0
    write_picture(tmp_path / "a.heic", Picture(card(1101, 33)[..., ::-1], alpha))
    picture = read_picture(tmp_path / "a.heic")
    assert corner_error(picture.bgr[..., ::-1]) <= 3 and np.abs(picture.alpha.astype(int) - alpha).max() <= 3


def test_colors_hidden_by_transparency_are_replaced_by_their_neighbours():
    rgba = np.full((31, 45, 4), (10, 200, 30, 255), np.uint8)
    rgba[5:25, 9:40] = (255, 0, 255, 0)
    assert (picture_from_pil(Image.fromarray(rgba)).bgr == (30, 200, 10)).all()


def test_transparency_that_a_format_cannot_hold_becomes_white_with_a_notice(tmp_path):
    picture = Picture(np.zeros((1, 3, 3), np.uint8), np.array([[0, 128, 255]], np.uint8))
    with pytest.warns(ImpastoWarning, match="no transparency"):
        write_picture(tmp_path / "a.bmp", picture)
    assert read_picture(tmp_path / "a.bmp").bgr[0, :, 0].tolist() == [255, 127, 0]


def test_print_resolution_is_kept_and_the_cameras_make_is_not(tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "A camera"
    Image.fromarray(card()).save(tmp_path / "a.jpg", dpi=(300, 300), exif=exif)
    write_picture(tmp_path / "b.jpg", read_picture(tmp_path / "a.jpg"))
    with Image.open(tmp_path / "b.jpg") as image:
        assert image.info["dpi"] == (300, 300) and not image.getexif()


def test_a_damaged_profile_gets_a_notice(tmp_path):
    Image.fromarray(card()).save(tmp_path / "a.png", icc_profile=b"nonsense")
    with pytest.warns(ImpastoWarning, match="damaged colour profile"):
        assert corner_error(read_picture(tmp_path / "a.png").bgr[..., ::-1]) == 0


def test_pillows_own_limit_neither_applies_nor_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_picture(write_card(tmp_path / "a.tif")).bgr.shape == (48, 64, 3)
    assert Image.MAX_IMAGE_PIXELS == 100


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif", ".heic", ".tif", ".bmp", ".gif"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(path)
    whole = path.read_bytes()
    for length in (0, 5, 20, 100, len(whole) // 2, len(whole) * 9 // 10):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            read_picture(path)


def test_a_raw_file_is_not_mistaken_for_its_thumbnail(tmp_path):
    with pytest.raises(InputError, match="camera raw"):
        read_picture(write_card(tmp_path / "a.tif").rename(tmp_path / "a.NEF"))


@pytest.mark.parametrize(("name", "cause"), [("a.xyz", "End its name in"), ("a.webp", "at most 16383 pixels")])
def test_an_impossible_output_leaves_nothing(tmp_path, name, cause):
    with pytest.raises(OutputError, match=cause):
        write_picture(tmp_path / name, Picture(np.zeros((1, 17000, 3), np.uint8)))
    assert not list(tmp_path.iterdir())
