"""Files written by released versions must open, whole, for ever. The fixtures are never remade."""

import lzma
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

import sdk
from export.graphs import FrameGraph, frame_inputs
from runtime.engine import Engine
from runtime.engine.archive import read_archive, write_archive
from runtime.errors import StyleError
from runtime.styles import Source, StyleEncoder
from runtime.styles.storage import StyleManifest, load_style, preset_path, save_style
from tests.tiny_training import same_weights
from training.checkpoint import load_checkpoint

V1, V2 = (Path(__file__).parent / f"fixtures/v{version}" for version in (1, 2))
EXPECTED = dict(np.load(V1 / "expected.npz")) | {f"v2 {name}": x for name, x in np.load(V2 / "expected.npz").items()}
FIRST_LIVE = "639aae5c7f21481f"  # the weights of 0.1.0


def assert_close(painted, name):
    assert EXPECTED[name].std() > 5
    assert np.abs(painted.astype(int) - EXPECTED[name]).max() <= 1


def test_an_engine_paints_with_its_own_style_and_with_a_new_one():
    for style in (None, EXPECTED["picture"]):
        assert_close(sdk.Stylizer(V1 / "tiny.engine", style=style, device="cpu").run(EXPECTED["frame"]), "baked")


def test_a_saved_style_keeps_its_regions_blend_and_palette():
    stylizer = sdk.Stylizer(V1 / "tiny.engine", style=V1 / "mixed.style", device="cpu")
    assert_close(stylizer.run(EXPECTED["frame"]), "mixed")


@pytest.mark.parametrize("engine", ["live", "tfpac"])
def test_a_saved_style_is_encoded_anew_for_other_weights(engine):
    painted = sdk.Stylizer(engine, style=V1 / "mixed.style", device="cpu").run(EXPECTED["frame"])
    assert np.abs(painted.astype(int) - EXPECTED["frame"]).mean() > 5


@torch.no_grad()
def test_a_checkpoint_paints_as_it_did():
    model = load_checkpoint(V1 / "tiny.safetensors").model
    assert same_weights(model, load_checkpoint(V1 / "tiny.engine").model)
    code = StyleEncoder(Engine.load(V1 / "tiny.engine")).encode(EXPECTED["picture"])
    inputs = frame_inputs(model, torch.tensor(EXPECTED["frame"])[None], {n: torch.tensor(x) for n, x in code.items()})
    assert_close(FrameGraph(model)(*inputs)[0][0].numpy(), "baked")


@pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning")
def test_a_preset_saved_by_the_first_release_paints_as_that_preset_does_now(tmp_path):
    code = load_style(preset_path("udnie")).codes[FIRST_LIVE]
    path = save_style(Source(EXPECTED["picture"], codes={FIRST_LIVE: code}, is_swatch=True), tmp_path / "old.style")
    manifest, members = read_archive(path, StyleManifest, "style", 2, StyleError)
    write_archive(path, msgspec.structs.replace(manifest, format_version=1), members)
    old, new = (sdk.Stylizer(style=style, device="cpu").run(EXPECTED["frame"]) for style in (path, "udnie"))
    np.testing.assert_array_equal(old, new)


def test_the_second_formats_keep_their_grounds_and_masks():
    stylizer = sdk.Stylizer(V2 / "tiny.engine", device="cpu")
    assert_close(stylizer.run(EXPECTED["frame"], texture=1), "v2 baked")
    assert_close(stylizer.run(EXPECTED["frame"], style=V2 / "grounded.style"), "v2 grounded")
    assert load_style(V2 / "people.style").parts[0][1] == "person"


def test_a_checkpoint_of_the_second_format_keeps_its_ground_layers(tmp_path):
    (tmp_path / "tiny.safetensors").write_bytes(lzma.decompress((V2 / "tiny.safetensors.xz").read_bytes()))
    model, exported = (load_checkpoint(path).model for path in (tmp_path / "tiny.safetensors", V2 / "tiny.engine"))
    assert model.ground.entry.weight.any()
    torch.testing.assert_close(model.state_dict(), exported.state_dict(), rtol=1e-3, atol=1e-4)  # the engine is fp16
