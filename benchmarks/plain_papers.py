"""The two papers as a research script runs them: from both pictures every time, with none of Impasto's rewrites."""

import random
from itertools import combinations
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from torch import Tensor, nn

from training.losses.gram import gram
from training.models import build_model
from training.models.autoencoder import denormalise, normalise
from training.models.base import StyleModel, to_pixels, to_rgb
from training.models.repeatability import grey


def random_model(name: str) -> StyleModel:
    torch.manual_seed(0)
    model = build_model(name, {"start": "adain"} | ({"entry": "nearest"} if name == "tfpac" else {}))
    for layer in model.encoder.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    return model.eval()


def _picture(bgr: np.ndarray) -> Tensor:
    return normalise(to_rgb(torch.from_numpy(bgr)[None].float())).contiguous()


def _bgr(picture: Tensor) -> np.ndarray:
    return to_pixels(denormalise(picture))[0].clamp(0, 255).round().byte().numpy()


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    return x.mean((2, 3), keepdim=True), (x.var((2, 3), keepdim=True) + 1e-5).sqrt()


def _mvn(x: Tensor) -> Tensor:
    mean, deviation = _moments(x)
    return (x - mean) / deviation


def _conv1(layer: nn.Linear, x: Tensor) -> Tensor:
    return F.conv2d(x, layer.weight[..., None, None], layer.bias)


def _alpha(model: Any, style: Tensor) -> Tensor:
    scores = []
    for level in (*model.encoder(style, 3), *model.encoder(grey(style), 3)):
        side = level.shape[2] // 8
        whole, windows = gram(level), [gram(window) for row in level.split(side, 2) for window in row.split(side, 3)]
        pairs = list(combinations(windows, 2))
        intra = torch.stack([F.cosine_similarity(whole, window).mean() for window in windows]).mean()
        inter = torch.stack([F.cosine_similarity(*pair).mean() for pair in random.choices(pairs, k=len(pairs) // 20)])
        scores.append(torch.sigmoid(10 * ((intra + inter.mean()) / 2 - 0.6)))
    return torch.stack(scores).mean()


def _attend(block: Any, content: Tensor, style: list[Tensor]) -> Tensor:
    keys = torch.cat([_mvn(F.interpolate(level, style[-1].shape[2:])) for level in style], 1)
    weights = (_conv1(block.f, _mvn(content)).flatten(2).mT @ _conv1(block.g, keys).flatten(2)).softmax(2)
    values = _conv1(block.h, style[-1]).flatten(2).mT
    mean = weights @ values
    deviation = (weights @ values.square() - mean.square()).relu().sqrt()
    return deviation.mT.reshape(content.shape) * _mvn(content) + mean.mT.reshape(content.shape)


def _whitening(features: Tensor) -> tuple[Tensor, Tensor]:
    points, identity = features[0].flatten(1), torch.eye(features.shape[1])
    mean = points.mean(1, keepdim=True)
    covariance = (points - mean) @ (points - mean).T / points.shape[1] + 1e-5 * identity
    estimate = identity
    for _ in range(5):
        estimate = 1.5 * estimate - 0.5 * estimate.matrix_power(3) @ (covariance / covariance.trace())
    return mean, estimate / covariance.trace().sqrt()


@torch.no_grad()
def aespa(model: Any, content: np.ndarray, style: np.ndarray) -> np.ndarray:
    alpha = _alpha(model, _picture(style))
    photo, painting = model.encoder(_picture(content)), model.encoder(_picture(style))
    colorless = model.encoder(grey(_picture(content)), 4)[3]
    fourth, fifth = _attend(model.attention4, photo[3], painting[:4]), _attend(model.attention5, photo[4], painting)
    local = model.merge(fourth + F.interpolate(fifth, fourth.shape[2:]))
    (photo_mean, whiten), (style_mean, style_whiten) = _whitening(colorless), _whitening(painting[3])
    colored = style_whiten.inverse() @ (whiten @ (colorless[0].flatten(1) - photo_mean)) + style_mean
    colored = colored.reshape(colorless.shape).clamp(colorless.min(), colorless.max())
    return _bgr(model.decode(alpha * local + (1 - alpha) * colored, photo))


@torch.no_grad()
def tfpac(model: Any, content: np.ndarray, style: np.ndarray) -> np.ndarray:
    photo, painting = model.encoder(_picture(content))[3], model.encoder(_picture(style))[3]
    corners = np.random.default_rng(0).integers(np.array(painting.shape[2:]) - 7, size=(100, 2))
    patches = torch.cat([painting[:, :, top : top + 8, left : left + 8] for top, left in corners])
    total = torch.zeros_like(photo)
    for entry, block in enumerate(model.blocks):
        # The authors fit k-means anew for each entry.
        distances = KMeans(len(model.blocks), n_init=10).fit_transform(patches.flatten(1).numpy())
        mean, deviation = _moments(patches[distances[:, entry].argmin(), None])
        target = deviation * _mvn(photo) + mean
        weights = (_conv1(block.f, _mvn(photo)).flatten(2).mT @ _conv1(block.g, _mvn(target)).flatten(2)).softmax(2)
        total += _conv1(block.out, (_conv1(block.h, target).flatten(2) @ weights.mT).reshape(photo.shape)) + photo
    sizes = [(total.shape[2] * times, total.shape[3] * times) for times in (2, 4, 8)]
    return _bgr(model.decoder(model.merge(total), sizes))


PLAIN = {"aespa": aespa, "tfpac": tfpac}
