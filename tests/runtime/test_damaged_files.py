import json
import os
import random
import tracemalloc
import zipfile

import numpy as np
import pytest

import sdk
from runtime.engine import archive
from runtime.engine.shipped import load_engine
from tests.painting import stylizer
from tests.toy_engine import write_toy_engine

FRAME = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)


def edited_engine(folder, place, value):
    with zipfile.ZipFile(write_toy_engine(folder / "good.engine")) as source:
        members = {name: source.read(name) for name in source.namelist()}
    part = manifest = json.loads(members["manifest.json"])
    *parents, key = place.split(".")
    for parent in parents:
        part = part[parent]
    part[key] = value
    with zipfile.ZipFile(folder / "bad.engine", "w") as target:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            target.writestr(name, data)
    return folder / "bad.engine"


@pytest.mark.parametrize(
    ("place", "value"),
    [
        *(
            (f"signature.{name}", value)
            for name in ("draws", "stride", "reach", "one_pass_pixels", "style_side", "min_style_side")
            for value in (-1, 10**30)
        ),
        *(("signature.state.mean.shape", shape) for shape in ([], [1, -3], [10**6, 10**6])),
        ("signature.code.colors.shape", [1, "unknown", 3]),
        ("signature.code.alpha.palette", True),
        ("signature.axes", {}),
        ("signature.axes.entries", [1, 4, 10**12]),
        ("max_size", [0, 0]),
    ],
)
def test_an_impossible_manifest_is_refused(place, value, tmp_path):
    path = edited_engine(tmp_path, place, value)
    with pytest.raises(sdk.EngineError, match=r"bad\.engine is damaged"):
        sdk.Stylizer(path, style=FRAME, device="cpu")
    with pytest.raises(sdk.EngineError, match=r"bad\.engine is damaged"):
        load_engine(path)


def test_a_manifest_that_disagrees_with_its_graph_gives_one_line(tmp_path):
    with pytest.raises(sdk.EngineError, match="draws") as caught:
        sdk.Stylizer(edited_engine(tmp_path, "signature.draws", 5), style=FRAME, device="cpu")
    assert "\n" not in str(caught.value)


def test_a_flipped_byte_is_harmless_or_gives_one_short_line(tmp_path):
    painter = stylizer()
    good, expected = painter.save_style(tmp_path / "good.style").read_bytes(), painter.run(FRAME)
    bad, refusals = tmp_path / "bad.style", []
    for place in [*range(45), *random.Random(0).sample(range(len(good)), 50), *range(len(good) - 100, len(good))]:
        bad.write_bytes(good[:place] + bytes([good[place] ^ 0x48]) + good[place + 1 :])
        try:
            painter.set_style(bad)
        except sdk.StyleError as error:
            refusals.append(str(error).replace(str(bad), ""))
        else:
            np.testing.assert_array_equal(painter.run(FRAME), expected)
    assert len(refusals) > 50
    assert all(len(message) < 400 and "\n" not in message for message in refusals)


@pytest.mark.parametrize(("member", "limit"), [("data.bin", 1 << 30), ("manifest.json", 1 << 30), ("a.bin", 1 << 20)])
def test_a_foreign_zip_is_refused_without_being_unpacked(member, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", limit)
    with zipfile.ZipFile(tmp_path / "other.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr(member, bytes(20 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(sdk.EngineError, match=r"other\.zip"):
            load_engine(tmp_path / "other.zip")
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "x.engine")
    with pytest.raises(sdk.EngineError, match="is a pipe"):
        load_engine(tmp_path / "x.engine")


@pytest.mark.parametrize("damage", [lambda x: x + np.inf, lambda x: x + np.nan, lambda x: x[0]])
def test_a_damaged_code_is_made_again_with_a_notice(damage):
    painter = stylizer()
    expected, source = painter.run(FRAME), painter.style
    (code,) = source.codes.values()
    code["mean"] = damage(code["mean"])
    with pytest.warns(sdk.ImpastoWarning, match="damaged"):
        painter = stylizer(source)
    np.testing.assert_array_equal(painter.run(FRAME), expected)
