import math

import msgspec
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from runtime.errors import SettingError
from tests.paper_models import lively, paper_model, pixels
from training import train
from training.checkpoint import load_checkpoint
from training.config import load_config
from training.losses import objective_class
from training.losses.adversarial import Discriminator
from training.losses.base import Batch
from training.losses.features import mean_deviation_loss
from training.losses.gram import feature_patch_style_loss, halvings, image_style_loss
from training.models import build_model
from training.models.base import to_rgb
from training.models.vgg import Vgg

PAPERS_TERMS = {
    "aespa": {
        "identity",
        "contextual",
        "content",
        "image_style",
        "local_feature",
        "patch_style",
        "histogram",
        "total_variation",
    },
    "tfpac": {"content", "style"},
}


def objective_for(model, losses):
    kind = objective_class(model.name)
    return kind(msgspec.convert(losses, kind.Config), model, lively, [])


def batch(side=64, style_side=64):
    content, style = (
        to_rgb(torch.cat([pixels(n, n, seed), pixels(n, n, seed + 1)])) for n, seed in ((side, 0), (style_side, 2))
    )
    return Batch(content, style, torch.zeros(2).long())


@pytest.mark.parametrize("recipe", ["aespa", "tfpac", "aespa-paper", "tfpac-paper"])
def test_every_term_and_every_trained_weight_has_a_gradient(recipe):
    config = load_config(recipe)
    model = paper_model(config.model, **config.architecture)
    objective = objective_for(model, config.losses | ({"network": "slim"} if "network" in config.losses else {}))
    outcome = objective(model, batch())

    assert outcome.terms.keys() >= PAPERS_TERMS[config.model]
    assert outcome.painted.shape == (2, 3, 64, 64)
    assert all(term.requires_grad and term.isfinite() for term in outcome.terms.values())
    sum(outcome.terms.values()).backward()
    for name, parameter in [*model.named_parameters(), *objective.named_parameters()]:
        assert not parameter.requires_grad or 0 < parameter.grad.norm() < math.inf, name


@pytest.mark.parametrize("name", ["aespa", "tfpac"])
def test_a_shipped_recipe_reads_no_value_on_the_host(name):
    """Tensors on the meta device have no values, so what would break a CUDA graph raises here."""
    config = load_config(name)
    model = build_model(name, config.architecture)
    objective = objective_for(model, config.losses | {"network": "slim"}).to("meta")
    outcome = objective(model.to("meta"), Batch(*(x.to("meta") for x in batch()[:3])))
    sum(outcome.terms.values()).backward()
    assert model.merge.weight.grad.is_meta


def test_settings_that_cannot_train_are_refused():
    with pytest.raises(SettingError, match="cannot measure its own"):
        objective_for(paper_model("tfpac", tune_after=1), {})
    model = paper_model("aespa")
    with pytest.raises(SettingError, match="crops of one size"):
        objective_for(model, {})(model, batch(64, 48))


def test_each_adversarial_loss_reaches_only_its_own_side():
    discriminator, painted = Discriminator(), torch.randn(1, 3, 64, 64, requires_grad=True)
    inputs = [painted, *discriminator.parameters()]
    fooled, judged = (
        [gradient is not None for gradient in torch.autograd.grad(loss, inputs, allow_unused=True)]
        for loss in discriminator.losses(painted, torch.randn(1, 3, 64, 64))
    )
    assert fooled == [True] + [False] * (len(inputs) - 1)
    assert judged == [False] + [True] * (len(inputs) - 1)


def test_tiles_shrink_as_alpha_grows():
    assert (256 >> halvings(torch.tensor([0, 0.625, 0.63, 0.75, 0.76, 0.875, 0.88, 1])).long()).tolist() == [
        256,
        256,
        128,
        128,
        64,
        64,
        32,
        32,
    ]


@pytest.mark.parametrize(("alpha", "side"), [(0.3, 16), (0.7, 8), (0.8, 4), (0.95, 2)])
def test_the_cheap_patch_loss_is_the_gram_loss_of_the_features_tiles(alpha, side):
    ours, theirs = torch.rand(2, 1, 12, 16, 16, generator=torch.Generator().manual_seed(0)) ** 3
    tiles = [torch.cat([t for row in x.split(side, 2) for t in row.split(side, 3)]) for x in (ours, theirs)]
    cheap = feature_patch_style_loss([ours], [theirs], torch.tensor([[alpha]]))
    torch.testing.assert_close(cheap, image_style_loss(tiles[:1], tiles[1:]), rtol=1e-3, atol=0)


def test_the_mean_and_deviation_loss_adds_both_errors():
    x = torch.randn(2, 5, 8, 8)
    x = (x - x.mean((2, 3), keepdim=True)) / x.std((2, 3), keepdim=True)
    assert mean_deviation_loss([x, x], [3 * x + 1, x]).item() == pytest.approx(2**2 + 1**2, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aespa", "tfpac"])
def test_a_papers_config_trains_at_full_size(name, tmp_path):
    for seed in range(2):
        Image.fromarray(pixels(300, 400, seed)[0].byte().numpy()).save(tmp_path / f"{seed}.png")
    torch.manual_seed(0)
    save_file(lively(Vgg("vgg19", 5)).state_dict(), tmp_path / "vgg19.safetensors")
    common = ["--model", f"{name}-paper", "--content", f"{tmp_path}/0.png", "--style", f"{tmp_path}/1.png"]
    common += ["--encoders", str(tmp_path), "--batch", "1", "-o", str(tmp_path / "run")]
    weights = []
    for steps in ("1", "3"):
        train.main([*common, "--steps", steps])
        weights.append(load_checkpoint(tmp_path / "run").model.state_dict())

    changed = {key for key in weights[0] if not torch.equal(weights[0][key], weights[1][key])}
    assert changed == {key for key in weights[0] if not key.startswith("encoder.")}
    assert weights[1]["merge.weight"].shape == (512, 512, 3, 3)
