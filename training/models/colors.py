"""How a paper's model comes by a painting's colours: through its network, as published, or around it.

Passing colours through relu4_1 takes hours of training to learn. Our short recipes hand them over instead.
"""

import torch.nn.functional as F
from torch import Tensor

from runtime.engine.signature import CodeField, StateField
from training.models.base import Code
from training.models.statistics import Statistics, full_precision, identity_like, matrix_roots, moments

# In ImageNet's normalised space. The first keeps the noise of a flat or grey frame from being magnified.
WHITENING_FLOOR, COLORING_FLOOR = 0.02, 1e-3
BRIGHTNESS_SPREAD, HUE_SPREAD = 1.7, 0.5  # about those of a photo, which is what the encoder expects
ROOT_STEPS = 14
BLUR, UNDERPAINT = 7, 0.8


class LearnedColors:
    """The papers' way: the network sees both pictures as they are, and draws the result itself."""

    def fields(self) -> tuple[dict[str, CodeField], dict[str, StateField]]:
        return {}, {}

    def code(self, style: Tensor) -> Code:
        return {}

    def enter(self, picture: Tensor, statistics: Statistics) -> Tensor:
        """What the encoder gets."""
        return picture

    def leave(self, decoded: Tensor, entered: Tensor, code: Code) -> Tensor:
        """The result, from what the decoder drew and what `enter` gave."""
        return decoded


class MatchedColors(LearnedColors):
    """Both pictures enter with standard colour statistics. The decoder draws over a blurred copy of the content,
    and the result takes the style's colour mean and covariance."""

    def fields(self) -> tuple[dict[str, CodeField], dict[str, StateField]]:
        code = {"colour_mean": CodeField((1, 3, 1), "average"), "colour_matrix": CodeField((1, 3, 3), "average")}
        return code, {"colour_mean": StateField((1, 3, 1)), "colour_covariance": StateField((1, 3, 3))}

    @full_precision
    def code(self, style: Tensor) -> Code:
        mean, covariance = moments(style.flatten(2))
        root, _ = matrix_roots(covariance, COLORING_FLOOR, ROOT_STEPS)
        return {"colour_mean": mean, "colour_matrix": root @ _stretch(root, 1 / BRIGHTNESS_SPREAD, 1 / HUE_SPREAD)}

    @full_precision
    def enter(self, picture: Tensor, statistics: Statistics) -> Tensor:
        colors = picture.float().flatten(2)
        mean, covariance = moments(colors)
        _, whiten = matrix_roots(statistics("colour_covariance", covariance), WHITENING_FLOOR, ROOT_STEPS)
        matrix = _stretch(whiten, BRIGHTNESS_SPREAD, HUE_SPREAD) @ whiten
        return (matrix @ (colors - statistics("colour_mean", mean))).reshape(picture.shape)

    @full_precision
    def leave(self, decoded: Tensor, entered: Tensor, code: Code) -> Tensor:
        for _ in range(2):
            entered = F.avg_pool2d(F.pad(entered, [BLUR // 2] * 4, mode="replicate"), BLUR, stride=1)
        drawn = decoded.float() + UNDERPAINT * entered
        return (code["colour_matrix"] @ drawn.flatten(2) + code["colour_mean"]).reshape(drawn.shape)


def _stretch(like: Tensor, brightness: float, hue: float) -> Tensor:
    """The 3x3 matrix that scales colours along the grey axis and across it."""
    return hue * identity_like(like) + (brightness - hue) / 3
