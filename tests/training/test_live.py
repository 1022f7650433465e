import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from export.check import probe_picture
from training.checkpoint import load_checkpoint
from training.encoders import distil, rescale_channels
from training.losses.grid import grid_strength
from training.losses.transport import color_distance, fit_gaussian, gaussian_distance
from training.models import build_model
from training.models.base import to_rgb
from training.models.layers import PhaseConv
from training.models.statistics import Statistics, matrix_roots
from training.models.vgg import Vgg


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def model_and_code(tiny_run):
    model = load_checkpoint(tiny_run).model.requires_grad_(False)
    return model, model.encode_style(probe_picture(64, 80, 0).float(), torch.rand(1, model.signature.draws))[0]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(height=st.integers(1, 70), width=st.integers(1, 70))
def test_any_size_comes_back_at_that_size(model_and_code, height, width):
    model, code = model_and_code
    painted = model.paint(probe_picture(height, width, 1).float(), code, Statistics())
    assert painted.shape == (1, height, width, 3)
    assert painted.isfinite().all()


def test_no_pixel_reaches_further_than_the_signature_says():
    model = build_model("live", {}).requires_grad_(False)
    code = model.encode_style(probe_picture(64, 80, 0).float(), torch.rand(1, model.signature.draws))[0]
    frame, whole = probe_picture(32, 512, 1).float(), Statistics()
    model.paint(frame, code, whole)
    changed = frame.clone()
    changed[:, :, 240:256] = 0
    before, after = (model.paint(x, code, Statistics(whole.used, torch.ones(1))) for x in (frame, changed))
    columns = ((before - after).abs().amax((0, 1, 3)) > 0).nonzero()
    assert 240 - model.signature.reach <= columns.min() < 200
    assert 296 < columns.max() < 256 + model.signature.reach


def test_a_flat_picture_gets_no_frame():
    model = load_checkpoint("live").model.requires_grad_(False)
    code = model.encode_style(probe_picture(256, 256, 0).float(), torch.rand(1, model.signature.draws))[0]
    painted = model.paint(torch.full((1, 90, 140, 3), 170.0), code, Statistics())
    assert (painted - painted[:, 45, 70]).abs().max() < 0.5


def test_the_frame_network_has_under_a_million_parameters():
    model = build_model("live", {})
    style_side = sum(
        p.numel() for part in (model.encoder, model.mixers, model.key, model.value) for p in part.parameters()
    )
    assert sum(p.numel() for p in model.parameters()) - style_side + sum(model.mixers.sizes) < 1_000_000


def test_the_head_is_upsampling_then_convolution():
    head, x = PhaseConv(4, 3), torch.randn(2, 4, 6, 7)
    matrix, bias = torch.randn(2, 3, 3), torch.randn(2, 3, 1)
    plain = F.conv2d(F.interpolate(x, scale_factor=2), head.weight, head.bias, padding="same")
    expected = (matrix @ plain.flatten(2) + bias).unflatten(2, (12, 14)).permute(0, 2, 3, 1)
    torch.testing.assert_close(head(x, matrix, bias), expected[:, 2:-2, 2:-2])


def test_matrix_roots_are_roots():
    points = torch.randn(2, 6, 40)
    covariance = points @ points.mT / 40
    root, inverse = matrix_roots(covariance, 0.0, 14)
    torch.testing.assert_close(root @ root, covariance, atol=1e-4, rtol=0)
    torch.testing.assert_close(root @ inverse, torch.eye(6).expand(2, 6, 6), atol=1e-4, rtol=0)


def test_the_gaussian_distance_and_its_gradient_match_the_closed_form():
    ours = (torch.randn(1, 300, 8) @ torch.randn(8, 8) + 1).requires_grad_()
    theirs = torch.randn(1, 500, 8) @ torch.randn(8, 8)
    a, b = (x[0].double().T.cov(correction=0) for x in (ours, theirs))
    factor = torch.linalg.cholesky(b)
    cross = torch.linalg.eigvalsh(factor.T @ a @ factor).sqrt().sum()
    squared = (ours.mean(1) - theirs.mean(1)).square().sum() + a.trace() + b.trace() - 2 * cross
    exact, measured = (squared / (b.trace() + 0.4)).sqrt(), gaussian_distance(ours, fit_gaussian(theirs))[0]
    assert measured.item() == pytest.approx(exact.item(), rel=0.01)
    gradients = [torch.autograd.grad(x, ours)[0].flatten() for x in (exact, measured)]
    assert F.cosine_similarity(*gradients, dim=0) > 0.99


def test_the_color_distance_ignores_places_but_not_hue():
    picture = to_rgb(probe_picture(40, 40, 0).float()) * torch.tensor([1, 0.6, 0.3])[:, None, None]
    assert color_distance(picture.flip(2), picture) < 1e-5
    assert color_distance(picture.flip(1), picture) > 0.5


def test_grid_strength_sees_checks_but_not_noise():
    noise = 0.02 * torch.randn(1, 3, 128, 128)
    checks = 0.02 * torch.tensor([[1.0, -1.0], [-1.0, 1.0]]).repeat(1, 3, 64, 64)
    assert grid_strength(checks) > 10 * grid_strength(noise)


@torch.no_grad()
def test_rescaling_and_slimming_keep_what_an_encoder_sees():
    teacher = Vgg("vgg16", 5)
    for conv in teacher.convs:
        torch.nn.init.kaiming_normal_(conv.weight)
        conv.weight -= conv.weight.mean((2, 3), keepdim=True)  # so that no channel is dead
        conv.weight[1::2], conv.bias[1::2] = conv.weight[::2], conv.bias[::2]  # half of the channels say it all
    images = torch.cat([to_rgb(probe_picture(48, 48, seed).float()) for seed in range(4)])
    before = teacher(images)[2]
    after = rescale_channels(teacher, images)(images)[2]
    assert after.mean((0, 2, 3)).median() == pytest.approx(1, abs=1e-3)
    scale = before.sum((0, 2, 3), keepdim=True) / after.sum((0, 2, 3), keepdim=True).clamp(min=1e-9)
    torch.testing.assert_close(after * scale, before, atol=1e-3, rtol=1e-3)

    slim, full = (F.normalize(net(images)[1].transpose(0, 1).flatten(1)) for net in (distil(teacher, images), teacher))
    assert (slim @ full.T).amax(0).median() > 0.98  # the fit has a small ridge
