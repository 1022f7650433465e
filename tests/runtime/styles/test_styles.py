import pickle
import zipfile

import numpy as np
import pytest
from PIL import Image

import sdk
from runtime.styles import StyleEncoder, bake, make_preset
from runtime.styles.storage import load_style
from tests.painting import BLUE, GREEN, RED, difference, noise, photo, stylizer
from tests.toy_engine import toy_engine

LEFT = np.arange(128)[None].repeat(96, axis=0) < 64
MIXTURES = {
    "seed": sdk.Style(RED, seed=3),
    "blend": sdk.Blend([(RED, 1), (sdk.Blend([(GREEN, 1), (BLUE, 1)]), 2)]),
    "palette": sdk.Palette([RED, (BLUE, [0, 2])]),
    "regions": sdk.Regions([(sdk.Palette([GREEN]), LEFT)], background=BLUE),
}


def painted(style, **options):
    return stylizer(style, **options).run(photo())


def test_a_path_an_array_and_a_pil_image_are_one_style(tmp_path):
    image, path = Image.fromarray(RED[..., ::-1]), tmp_path / "röd.png"
    image.save(path)
    for style in (image, path, str(path), sdk.Style(path)):
        np.testing.assert_array_equal(painted(style), painted(RED))
    assert stylizer(sdk.Blend([(path, 1), (BLUE, 1)])).files == [path]


def test_a_style_is_copied_when_it_is_set():
    array = RED.copy()
    painter = stylizer(array)
    array[:] = 0
    painter.stroke = "native"
    np.testing.assert_array_equal(painter.run(photo()), painted(RED))


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (2, 9000), (9000, 2), (17, 40), (1500, 1600)])
def test_any_shape_of_style_is_read_at_a_workable_size(size, native):
    picture, _ = StyleEncoder(toy_engine(), 1).view(noise(*size), native=native)
    assert min(picture.shape[:2]) >= 16 and max(picture.shape[:2]) <= 1024
    assert native or min(picture.shape[:2]) == 64


def test_a_native_style_is_left_as_it_is():
    np.testing.assert_array_equal(StyleEncoder(toy_engine()).view(noise(100, 1024), native=True)[0], noise(100, 1024))


def test_a_blend_lies_between_its_styles():
    np.testing.assert_array_equal(painted(sdk.Blend([(RED, 5), (BLUE, 0)])), painted(RED))
    reds = [painted(sdk.Blend([(RED, share), (BLUE, 1 - share)]))[..., 2].mean() for share in (0, 0.3, 0.7, 1)]
    assert np.all(np.diff(reds) > 10)


def test_a_seed_and_a_choice_of_entries_change_the_palette():
    assert difference(painted(sdk.Style(RED, seed=1), alpha=1), painted(RED, alpha=1)).mean() > 1
    assert len(np.unique(painted(sdk.Palette([(RED, [1])]), alpha=1).reshape(-1, 3), axis=0)) == 1


def test_regions_paint_each_part_in_its_own_style():
    bare, both = painted(sdk.Regions([(RED, LEFT)])), painted(sdk.Regions([(RED, LEFT)], background=BLUE))
    np.testing.assert_array_equal(bare, np.where(LEFT[..., None], painted(RED), photo()))
    np.testing.assert_array_equal(both, np.where(LEFT[..., None], painted(RED), painted(BLUE)))


def test_soft_masks_that_add_up_to_one_leave_nothing_unpainted():
    ramp = np.linspace(0, 1, 128)[None].repeat(96, axis=0)
    expected = painted(RED) * ramp[..., None] + painted(BLUE) * (1 - ramp[..., None])
    assert difference(painted(sdk.Regions([(RED, ramp), (BLUE, 1 - ramp)])), expected).max() < 1.5


def test_masks_come_in_many_forms_and_any_scale(tmp_path):
    grey = LEFT.astype(np.uint8) * 255
    Image.fromarray(grey).save(tmp_path / "mask.png")
    black_shape = np.dstack([np.zeros((96, 128, 3), np.uint8), grey])
    expected = painted(sdk.Regions([(RED, LEFT)]))
    for mask in (grey, tmp_path / "mask.png", Image.fromarray(LEFT), black_shape, grey[::2, ::2]):
        np.testing.assert_array_equal(
            np.delete(painted(sdk.Regions([(RED, mask)])), [63, 64], 1), np.delete(expected, [63, 64], 1)
        )


def test_unmasked_parts_stay_exact_when_painting_small():
    np.testing.assert_array_equal(painted(sdk.Regions([(RED, LEFT)]), stroke=20)[:, 64:], photo()[:, 64:])


@pytest.mark.parametrize(
    "make",
    [
        lambda: "no-such-style",
        lambda: 5,
        lambda: np.zeros((8, 8, 3)),
        lambda: sdk.Style(RED, seed=-1),
        lambda: sdk.Blend([]),
        lambda: sdk.Blend([RED, BLUE]),
        lambda: sdk.Blend([(RED, -1)]),
        lambda: sdk.Blend([(RED, 0)]),
        lambda: sdk.Blend([(RED, float("nan"))]),
        lambda: sdk.Blend([(RED, 1)] * 5),
        lambda: sdk.Blend([(MIXTURES["regions"], 1)]),
        lambda: sdk.Palette([(RED, [4])]),
        lambda: sdk.Palette([(RED, [])]),
        lambda: sdk.Regions([(RED, LEFT * 7.0)]),
        lambda: sdk.Regions([(RED, "no-such-mask.png")]),
    ],
)
def test_a_bad_style_is_refused_and_the_old_one_stays(make):
    painter = stylizer()
    with pytest.raises(sdk.StyleError):
        painter.set_style(make())
    np.testing.assert_array_equal(painter.run(photo()), painted(RED))


def test_a_mask_of_other_proportions_is_refused():
    with pytest.raises(sdk.StyleError, match="96x128, but the picture is 128x96"):
        painted(sdk.Regions([(RED, LEFT.T)]))


@pytest.mark.parametrize("style", MIXTURES.values(), ids=MIXTURES)
def test_any_style_can_be_saved_baked_and_pickled(style, tmp_path):
    original = stylizer(style)
    saved = original.save_style(tmp_path / "mine.style")
    baked = bake(bake(toy_engine(), GREEN), style).save(tmp_path / "mine.engine")
    for copy in (stylizer(saved), stylizer(None, baked), stylizer(pickle.loads(pickle.dumps(style)))):
        np.testing.assert_array_equal(copy.run(photo()), original.run(photo()))
        assert copy.fingerprint == original.fingerprint


def test_a_preset_uses_its_code_and_other_weights_read_its_swatch(tmp_path, monkeypatch):
    monkeypatch.setattr("runtime.styles.storage.PRESETS", tmp_path)
    make_preset(tmp_path / "sunset.style", BLUE, {"toy": StyleEncoder(toy_engine()).encode(RED)})
    assert sdk.presets() == ["sunset"]
    np.testing.assert_array_equal(painted("sunset"), painted(RED))
    np.testing.assert_array_equal(painted("sunset", stroke="native"), painted(RED))
    swatch = load_style(tmp_path / "sunset.style").picture
    assert abs(swatch.mean((0, 1)) - BLUE.mean((0, 1))).max() < 2
    np.testing.assert_array_equal(painted("sunset", engine=toy_engine(weights_id="other")), painted(swatch))
    with pytest.raises(sdk.StyleError, match="sunset"):
        stylizer("sunrise")


def test_saving_never_replaces_the_painting(tmp_path):
    Image.fromarray(RED).save(tmp_path / "painting.png")
    with pytest.raises(sdk.OutputError, match="also an input"):
        stylizer(tmp_path / "painting.png").save_style(tmp_path / "painting.png")


@pytest.mark.parametrize(
    "damage",
    [
        lambda name, data: data if name == "manifest.json" else data[:-1],
        lambda name, data: data.replace(b'"format_version": 2', b'"format_version": 3'),
        lambda name, data: data.replace(b'"seed": 0', b'"seed": -1'),
        lambda name, data: data.replace(b".bin", b".gone"),
        lambda name, data: b"",
    ],
)
def test_a_damaged_or_newer_style_file_is_refused(damage, tmp_path):
    good = stylizer().save_style(tmp_path / "good.style")
    with zipfile.ZipFile(good) as source, zipfile.ZipFile(tmp_path / "bad.style", "w") as target:
        for name in source.namelist():
            target.writestr(name, damage(name, source.read(name)))
    with pytest.raises(sdk.StyleError, match=r"bad\.style"):
        stylizer(tmp_path / "bad.style")
