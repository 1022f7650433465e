import pytest
import torch

from export import studio
from runtime.engine.archive import Versioned, read_archive
from runtime.errors import EngineError
from runtime.paint.studio_graphs import NAMES, WEIGHTLESS, random_inputs
from runtime.vgg_layers import thin_layers
from training.studio import loss
from training.studio.graphs import Descend


@pytest.fixture(scope="module")
def layers():
    return thin_layers(studio.random_vgg())


def shipped(name):
    return read_archive(WEIGHTLESS, Versioned, "graphs", 1, EngineError)[1][f"{name}.onnx"]


@pytest.mark.parametrize("name", NAMES)
def test_the_shipped_graphs_agree_with_pytorch(name, layers):
    studio.check(name, shipped(name), studio.modules(layers)[name], layers)


def test_a_change_to_the_loss_that_was_not_exported_is_found(layers, monkeypatch):
    monkeypatch.setattr(Descend, "MOMENT_WEIGHTS", (0.5, 0.35, 0.5, 0.5))
    with pytest.raises(EngineError, match="differs from PyTorch"):
        studio.check("descend", shipped("descend"), studio.modules(layers)["descend"], layers)


@pytest.mark.parametrize("evenness", [0, 1000])
def test_the_written_gradient_is_that_of_the_loss(layers, evenness):
    step = studio.modules(layers)["descend"]
    given = {port: torch.tensor(x) for port, x in random_inputs(step.inputs, {"height": 32, "width": 40}).items()}
    given["pace"][3] = evenness
    gradient, targets, _ = step.gradient(given)
    (expected,) = torch.autograd.grad(
        step.loss(given | {"picture": (x := given["picture"].requires_grad_())}, targets), x
    )
    assert (gradient - expected).norm() < 0.01 * expected.norm()


def test_the_nearest_key_is_found_and_grows_dear():
    keys = torch.nn.functional.normalize(torch.randn(128, 32, generator=torch.manual_seed(0)))
    nearest, rises = loss.nearest_keys(keys[[70, 3, 127]].T, keys, torch.zeros(128))
    assert torch.equal(nearest.T, keys[[70, 3, 127]]) and rises.argmax() == 70


@pytest.mark.slow
def test_the_graphs_can_be_traced_again(tmp_path):
    assert studio.export_graphs(tmp_path / "studio.graphs").stat().st_size < 200_000
