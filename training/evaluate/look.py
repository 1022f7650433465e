"""The look of a result: the judge's verdict, and the distances from the painting that our models train on."""

from typing import NamedTuple

import torch
from PIL import Image, ImageOps
from torch import Tensor

from training.data import as_rgb, stack_images
from training.evaluate.judge import Judge, verdict
from training.losses.grid import grid_strength
from training.losses.transport import Gaussian, color_distance, fit_gaussian, gaussian_distance, points
from training.models.vgg import Vgg

SCALES = (2 / 3, 1)  # of the painting's short side against the photo's: a model may take its marks at either


class Targets(NamedTuple):
    photo: Tensor
    painting: Tensor
    colors: Tensor
    statistics: list[list[Gaussian]]  # for each scale and level


class Look:
    def __init__(self, judge: Judge, network: Vgg) -> None:
        self._judge, self._network = judge, network

    def _features(self, image: Image.Image) -> list[Tensor]:
        return [points(level, level[0, 0].numel()) for level in self._network(_rgb(image))]

    def targets(self, photo: Image.Image, painting: Image.Image) -> Targets:
        sizes = [ImageOps.cover(painting, (round(photo.width * x),) * 2, Image.Resampling.LANCZOS) for x in SCALES]
        squares = torch.cat([self._judge.squares(image) for image in sizes])
        statistics = [[fit_gaussian(level) for level in self._features(image)] for image in sizes]
        return Targets(self._judge.squares(photo), squares, _rgb(sizes[0]), statistics)

    def __call__(self, result: Image.Image, targets: Targets) -> dict[str, float]:
        features = self._features(result)
        styles = [torch.cat(list(map(gaussian_distance, features, scale))).mean() for scale in targets.statistics]
        with torch.random.fork_rng(devices=[]):  # every result meets the same axes
            torch.manual_seed(0)
            color = color_distance(_rgb(result), targets.colors).item()
        return verdict(self._judge.squares(result), targets.photo, targets.painting) | {
            "style": min(styles).item(),
            "color": color,
            "grid": 255 * grid_strength(_rgb(result)).item(),
        }


def _rgb(image: Image.Image) -> Tensor:
    return as_rgb(stack_images([image]))
