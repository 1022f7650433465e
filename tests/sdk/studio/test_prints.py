import numpy as np
import pytest

from runtime.pictures.arrays import resized
from sdk.studio import prints
from sdk.studio.planes import blurred, to_bgr, to_planes
from tests.painting import difference, noise, photo

SCAN = to_bgr(blurred(to_planes(noise(200, 200)[..., [0, 0, 0]]), 0.8) * np.float32([0.6, 0.9, 1.3])[:, None, None])
FLAT = np.full((200, 290, 3), 120, np.uint8)


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    monkeypatch.setattr(prints, "_TILE", 96)


def detail(picture):
    planes = to_planes(picture)
    return abs(planes - blurred(planes, 1)).mean(0)


def test_a_print_has_the_scans_detail_over_the_same_picture_and_no_seams(studio):
    shown, told = [], []
    printed = studio.run(FLAT, style=SCAN, stroke=12, preview=shown.append, progress=lambda done, _: told.append(done))
    plain = resized(shown[-1], FLAT.shape[:2])
    assert detail(printed).mean() > 3 * detail(plain).mean()
    assert difference(resized(printed, (20, 29)), resized(plain, (20, 29))).mean() < 1.5
    assert told == sorted(told) and told[-1] == 1
    for axis in (0, 1):
        steps = abs(np.diff(printed.astype(float), axis=axis)).mean((1 - axis, 2))
        at_joins = (steps[92:104] + steps[188:199].mean()) / 2
        assert at_joins.min() > 0.7 * steps.mean() and at_joins.max() < 1.3 * steps.mean()


def test_tiles_join_into_exactly_what_was_cut():
    whole, joined = photo(193, 250), np.zeros((193, 250, 3), np.uint8)
    for corner in prints._corners(whole.shape[:2]):
        prints._join(joined, prints._tile(whole, *corner), *corner)
    assert np.array_equal(joined, whole)


def test_a_print_that_keeps_its_colours_takes_none_from_the_scan(studio):
    printed = studio.run(FLAT, style=SCAN, stroke=12, keep_color=True)
    assert np.ptp(printed, axis=2).max() <= 2 and detail(printed).mean() > 0.5 / 255


def test_a_large_scan_is_kept_whole(studio):
    assert studio._model.reader.resolve(np.zeros((2000, 3000, 3), np.uint8)).picture.shape == (2000, 3000, 3)
