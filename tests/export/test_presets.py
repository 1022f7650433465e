import shutil

import numpy as np
import pytest
from PIL import Image
from skimage import data

import sdk
from export.presets import MAX_BYTES, make_presets
from runtime.engine.shipped import load_engine
from runtime.styles.storage import load_style, preset_names, preset_path


def test_every_preset_is_small_and_has_a_ground_and_a_code_for_the_shipped_weights():
    weights = {load_engine(name).manifest.weights_id for name in ("live", "tfpac")}
    for name in preset_names():
        preset = load_style(preset_path(name))
        assert preset.is_swatch and preset.ground and weights <= preset.codes.keys()
        assert preset_path(name).stat().st_size < MAX_BYTES


@pytest.mark.slow
def test_tuning_a_preset_further_changes_only_the_code_of_live(tmp_path):
    (paintings := tmp_path / "paintings").mkdir()
    Image.fromarray(data.coffee()).save(paintings / "udnie.png")
    before = load_style(shutil.copy(preset_path("udnie"), tmp_path))
    (path,) = make_presets("live", paintings, ["live", "tfpac"], [str(paintings)], None, 20, tmp_path)
    after = load_style(path).codes
    changed = {key for key, code in before.codes.items() if any((after[key][n] != x).any() for n, x in code.items())}
    assert changed == {load_engine("live").manifest.weights_id}
    assert all(np.isfinite(x).all() for code in after.values() for x in code.values())


def test_a_seed_keeps_a_presets_ground_and_says_that_it_reads_the_swatch():
    with pytest.warns(sdk.ImpastoWarning, match="swatch"):
        seeded = sdk.Stylizer(style=sdk.Style("starry-night", seed=3), device="cpu").style
    np.testing.assert_array_equal(seeded.ground.marks, load_style(preset_path("starry-night")).ground.marks)
