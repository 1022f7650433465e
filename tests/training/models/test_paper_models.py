"""What AesPA-Net and TFP-AC both owe the runtime."""

import numpy as np
import pytest
import torch

from export.build_engine import export_model
from export.graphs import FrameGraph, frame_inputs
from runtime.styles.merging import blend_codes, fits
from sdk import Blend, Stylizer
from tests.paper_models import code_of, lively, paper_model, pixels
from training.config import load_config
from training.models import build_model
from training.models.colors import MatchedColors
from training.models.statistics import Statistics, moments
from training.models.whitening import coloring_matrix, whitening_matrix

VARIANTS = {
    "aespa": ("aespa", {}),
    "aespa-adain": ("aespa", {"global_branch": "adain", "pooling": "max", "key_width": 64, "match_colours": True}),
    "tfpac": ("tfpac", {}),
    "tfpac-nearest": (
        "tfpac",
        {"entry": "nearest", "entries": 2, "patch_side": 4, "patches": 10, "match_colours": True},
    ),
}


@pytest.fixture(scope="module", params=VARIANTS)
def model(request):
    name, architecture = VARIANTS[request.param]
    return paper_model(name, **architecture).requires_grad_(False)


@pytest.fixture(scope="module")
def code(model):
    return code_of(model, pixels(64, 80, 1))


def blended(model, codes, weights):
    arrays = blend_codes(model.signature, [{name: x.numpy() for name, x in code.items()} for code in codes], weights)
    assert fits(model.signature, arrays)
    return {name: torch.from_numpy(x) for name, x in arrays.items()}


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (17, 2), (31, 33), (47, 41)])
def test_any_size_comes_back_at_that_size(model, code, size):
    painted = model.paint(pixels(*size), code, Statistics())
    assert painted.shape == (1, *size, 3)
    assert painted.isfinite().all()


def test_a_flat_style_and_a_flat_frame_give_finite_pixels(model):
    flat = torch.full((1, 64, 64, 3), 200.0)
    assert model.paint(flat, code_of(model, flat), Statistics()).isfinite().all()


def test_a_blend_mixes_its_styles_whatever_their_sizes(model, code):
    frame, other = pixels(40, 48), code_of(model, 255 - pixels(96, 72, 2))
    first, second = (model.paint(frame, x, Statistics()) for x in (code, other))
    apart = (first - second).abs().mean()
    assert apart > 1
    for weights, alone in (([1, 0], first), ([0, 1], second)):
        torch.testing.assert_close(
            model.paint(frame, blended(model, [code, other], weights), Statistics()), alone, rtol=0, atol=0.05
        )
    half = model.paint(frame, blended(model, [code, other], [1, 1]), Statistics())
    assert all(0.1 * apart < (half - alone).abs().mean() < apart for alone in (first, second))


def test_pictures_of_a_batch_do_not_affect_each_other(model):
    frames, styles = (torch.cat([pixels(64, 64, seed), pixels(64, 64, seed + 1) / 2]) for seed in (0, 5))
    together = model.paint(frames, code_of(model, styles), Statistics())
    alone = model.paint(frames[:1], code_of(model, styles[:1]), Statistics())
    torch.testing.assert_close(together[:1], alone, rtol=0, atol=0.05)


def test_a_tile_with_the_whole_pictures_statistics_has_no_seam(model, code):
    frame, reach = pixels(32, 256), model.signature.reach
    frame[:, :, 208:] = 255  # outside the tile, and unlike it
    graph, inputs = FrameGraph(model), frame_inputs(model, frame[:, :, :208], code)
    whole, *state = graph(frame, *inputs[1:])
    tile = graph(inputs[0], torch.ones(1), *inputs[2 : -len(state)], *state)[0]

    def error(part):
        return (part.int() - whole[:, :, :208])[:, :, : 208 - reach].abs().max()

    assert [tuple(x.shape) for x in state] == [field.shape for field in model.signature.state.values()]
    assert error(tile) <= 1 < error(graph(*inputs)[0])


def test_matched_colors_give_the_result_the_styles_statistics():
    torch.manual_seed(0)
    photo, style = (
        ((torch.randn(3, 3) + 3 * torch.eye(3)) @ torch.randn(3, 4096) + n).reshape(1, 3, 64, 64) for n in (1, -2)
    )
    colors = MatchedColors()
    entered = colors.enter(photo, Statistics())
    result = colors.leave(entered, torch.zeros_like(entered), colors.code(style))
    torch.testing.assert_close(moments(result.flatten(2)), moments(style.flatten(2)), rtol=0.02, atol=0.1)


@pytest.mark.parametrize("rank", [1, 5, 64])
def test_coloring_undoes_whitening(rank):
    points = torch.randn(2, 32, rank, generator=torch.Generator().manual_seed(rank)) * 30
    covariance = points @ points.mT
    product = coloring_matrix(covariance, 1e-5) @ whitening_matrix(covariance, 1e-5)
    torch.testing.assert_close(product, torch.eye(32).expand(2, -1, -1), rtol=0, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("size", ["slim", "full"])
@pytest.mark.parametrize("name", ["aespa", "tfpac"])
def test_the_engine_agrees_with_pytorch_and_builds_a_plan(name, size):
    torch.manual_seed(0)
    model = (
        paper_model(name, **load_config(name).architecture) if size == "slim" else build_model(name, {"start": "adain"})
    )
    lively(model.encoder)
    engine = export_model(model)

    frame, styles = pixels(45, 70), [pixels(64, 90, 1), pixels(100, 72, 2)]
    blend = Blend([(style[0].byte().numpy(), weight) for style, weight in zip(styles, (1, 3), strict=True)])
    draws = torch.from_numpy(np.random.default_rng(0).random((1, model.signature.draws), np.float32))
    with torch.no_grad():
        code = blended(model, [model.encode_style(style, draws)[0] for style in styles], [1, 3])
        expected = model.paint(frame, code, Statistics())[0].clamp(0, 255).round().numpy()
    painted = Stylizer(engine, style=blend, stroke="native", device="cpu").run(frame[0].byte().numpy())
    assert expected.std() > 5
    assert np.abs(painted - expected).max() <= 1

    pytest.importorskip("tensorrt_rtx")
    from export.plans import with_plans

    assert with_plans(engine, target="sm86").members["frame.plan"]
