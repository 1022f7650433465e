"""The shape that every model has, so that training, export and the runtime are written once."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import msgspec
from torch import Tensor, nn

from runtime.engine.signature import Signature
from training.models.statistics import Statistics
from training.models.vgg import Vgg

Code = dict[str, Tensor]


class StyleModel(nn.Module, ABC):
    """Pictures cross this interface as "pixels": float [B, H, W, 3], BGR, 0 to 255, as the runtime has them."""

    name: ClassVar[str]
    Config: ClassVar[type[msgspec.Struct]]
    # Whether the frame graph's attention can outgrow memory, and must be exported as a loop over queries.
    large_attention: ClassVar[bool]

    config: Any
    encoder: Vgg  # pretrained and frozen; the trainer fills it

    @abstractmethod
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    @property
    @abstractmethod
    def signature(self) -> Signature: ...

    def start_from(self, other: "StyleModel") -> None:
        self.load_state_dict(other.state_dict())

    @abstractmethod
    def encode_style(self, pixels: Tensor, draws: Tensor) -> tuple[Code, Code]:
        """The style code, and the views for inspection. `draws` is [B, signature.draws], uniform in [0, 1)."""

    @abstractmethod
    def paint(self, pixels: Tensor, code: Code, statistics: Statistics) -> Tensor:
        """Unclamped pixels of the same size. One frame may come with a blend of several codes.

        A model that `takes_ground` has a fourth argument, a `LaidGround`.
        """


def to_rgb(pixels: Tensor) -> Tensor:
    """Pixels to [B, 3, H, W], RGB, 0 to 1."""
    return pixels.flip(3).permute(0, 3, 1, 2) / 255


def to_pixels(rgb: Tensor) -> Tensor:
    return rgb.permute(0, 2, 3, 1).flip(3) * 255
