import numpy as np
import pytest

from runtime.engine.signature import CodeField, Signature
from runtime.errors import StyleError
from runtime.styles.merging import blend_codes, fits, palette_code


def signature(**code):
    axes = {"styles": (1, 1, 3), "keys": (1, 2, 8)}
    sizes = {"stride": 1, "reach": 0, "one_pass_pixels": 1, "style_side": 1, "min_style_side": 1}
    return Signature(code=code, state={}, axes=axes, draws=0, **sizes)


def codes(*rows):
    return [{"x": np.array([row], np.float32)} for row in rows]


@pytest.mark.parametrize(
    ("rule", "second", "expected"),
    [
        ("average", [5, 6], [[4, 5]]),
        ("join", [5], [[1, 2, 5]]),
        ("bias", [5], [[1 + np.log(0.25), 2 + np.log(0.25), 5 + np.log(0.75)]]),
        ("stack", [5], [[1, 2], [5, -9]]),
        ("weight", [4, 8], [[0.25, 0.5], [3, 6]]),
    ],
)
def test_blend_rules(rule, second, expected):
    blended = blend_codes(signature(x=CodeField(("styles", "keys"), rule, -9)), codes([1, 2], second), [10, 30])
    assert blended["x"].dtype == np.float32
    np.testing.assert_allclose(blended["x"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("length", "entries", "expected"),
    [
        (3, [None, None], [10, 20, 11]),
        (3, [[2]], [12, 12, 12]),
        (3, [[1], [0]], [11, 20, 11]),
        (3, [None, [2, 1]], [10, 22, 21]),
        ("keys", [None, [2]], [10, 11, 12, 22]),
    ],
)
def test_palettes(length, entries, expected):
    field = CodeField((1, length), "join", palette=True)
    drawn = palette_code(signature(x=field), codes([10, 11, 12], [20, 21, 22])[: len(entries)], entries)
    assert drawn["x"].tolist() == [expected]


@pytest.mark.parametrize(
    ("palette", "entries", "message"),
    [(False, [None], "no palette"), (True, [[3]], "0 to 2"), (True, [None] * 4, "holds 3")],
)
def test_impossible_palettes_are_refused(palette, entries, message):
    with pytest.raises(StyleError, match=message):
        palette_code(signature(x=CodeField((1, 3), "stack", palette=palette)), codes([1, 2, 3]) * len(entries), entries)


def test_a_code_fits_only_within_its_axes():
    wanted = signature(x=CodeField((1, "keys"), "join"))
    assert fits(wanted, {"x": np.zeros((1, 8))})
    assert not any(fits(wanted, {"x": np.zeros(shape)}) for shape in [(1, 9), (2, 2), (1,)])
    assert not fits(wanted, {})
