"""Adam, or Muon on the hidden matrices and Adam on the rest."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from training.config import Optimiser
from training.losses.base import Objective
from training.polar import polar


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised and scaled to the size of an Adam update. Unlike torch's, it takes convolutions."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        alike = defaultdict(list)
        for parameter in self.param_groups[0]["params"]:
            if parameter.grad is not None:
                alike[parameter.shape].append(parameter)
        for parameters in alike.values():  # matrices of one shape go as one batch
            gradients = torch.stack([parameter.grad for parameter in parameters])
            state = self.state[parameters[0]]
            state["momentum"] = state.get("momentum", torch.zeros_like(gradients)).lerp(gradients, 0.05)
            updates = polar(gradients.lerp(state["momentum"], 0.95).flatten(2), lifts=5, settles=0)
            size = rate * 0.2 * max(updates.shape[1:]) ** 0.5
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.mul_(1 - 0.02 * rate).sub_(update.reshape(parameter.shape), alpha=size)


def make_optimisers(config: Optimiser, model: nn.Module, objective: Objective) -> list[torch.optim.Optimizer]:
    hidden = {
        layer.weight
        for layer in model.modules()
        if config.kind == "muon" and isinstance(layer, nn.Conv2d | nn.Linear) and min(layer.weight.shape[:2]) > 4
        if layer.weight.requires_grad
    }
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in trained if parameter not in hidden]},
        {"params": [p for p in objective.parameters() if p.requires_grad], "weight_decay": objective.weight_decay()},
    ]
    adam = torch.optim.Adam([group for group in groups if group["params"]], betas=config.betas)
    return [adam, Muon([parameter for parameter in trained if parameter in hidden])] if hidden else [adam]


def learning_rate(config: Optimiser, step: int, progress: float) -> float:
    falling = (1 - progress) / config.decay if config.decay else 1.0
    return config.rate * min(1.0, (step + 1) / (config.warmup + 1), falling)
