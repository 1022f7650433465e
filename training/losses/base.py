"""What a model brings to the training loop besides its modules."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import msgspec
from torch import Tensor, nn

from training.models.base import StyleModel
from training.models.vgg import Vgg


class Batch(NamedTuple):
    content: Tensor  # [B, 3, H, W] RGB, 0 to 1
    style: Tensor  # [B, 3, H, W]
    preset: Tensor  # [B]: 0 for an ordinary style, otherwise 1 + its place among the presets
    known: dict[str, Tensor] | None = None  # what `Objective.prepare` gave


class Outcome(NamedTuple):
    terms: dict[str, Tensor]  # weighted scalars; the loop minimises their sum
    painted: Tensor  # [B or more, 3, H, W] RGB; row i pairs content i with style i
    measures: dict[str, Tensor]  # scalars that are only logged


class Objective(nn.Module, ABC):
    """A model's losses. Its own trainable parameters, such as a discriminator's, are optimised and resumed too."""

    Config: ClassVar[type[msgspec.Struct]]

    @abstractmethod
    def __init__(self, config: Any, model: StyleModel, pretrained: Callable[[Vgg], Vgg], presets: list[str]) -> None:
        """`pretrained` fills an encoder with its weights. Keep no reference to `model`: `forward` gets it."""
        super().__init__()
        self.config = config

    @abstractmethod
    def forward(self, model: Any, batch: Batch) -> Outcome:
        """Runs under autocast. With `cuda_graph` it must not read a value on the host or vary a shape."""

    def prepare(self, model: Any, styles: Tensor, identities: list[int]) -> dict[str, Tensor]:
        """Work on the batch's uint8 styles that needs the host, or is kept for the next batch with the same ones."""
        return {}

    def weight_decay(self) -> float:
        """For this objective's own parameters."""
        return 0.0

    def extras(self) -> dict[str, Tensor]:
        """Learned tensors that belong in the checkpoint beside the model's."""
        return {}

    def load_extras(self, extras: dict[str, Tensor]) -> None:
        """Take up what `extras` gave in an earlier run."""
        for name, tensor in self.extras().items():
            tensor.copy_(extras.get(name, tensor))
