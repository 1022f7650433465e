"""Pretrained weights for the encoders: ImageNet VGGs rescaled on the training pictures, and the slim one."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from filelock import FileLock
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from runtime.errors import TrainingError, notice
from runtime.files import atomic_output
from training.config import Crop
from training.data import as_rgb, draw, stack_images
from training.models.vgg import IMAGENET_DEVIATION, IMAGENET_MEAN, EncoderKind, Vgg
from training.pictures import Source

HUB_MODELS = {"vgg16": "timm/vgg16.tv_in1k", "vgg19": "timm/vgg19.tv_in1k"}
_HUB_FILE = "model.safetensors"


class Encoders:
    """Fills a `Vgg` from `<folder>/<kind>.safetensors`, which is made first if it is missing."""

    def __init__(self, folder: Path, pictures: Sequence[Source], samples: int = 192) -> None:
        self.folder, self.pictures, self.samples = folder, pictures, samples

    def __call__(self, encoder: Vgg) -> Vgg:
        path = self.folder / f"{encoder.kind}.safetensors"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):  # the processes of one run make it once
                if not path.exists():
                    self._make(encoder.kind, path)
        try:
            weights = load_file(path)
            encoder.load_state_dict({name: weights[name] for name in encoder.state_dict()})
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise TrainingError(f"{path} is damaged or lacks layers ({error}). Delete it to make it anew.") from error
        return encoder

    @torch.no_grad()
    def _make(self, kind: EncoderKind, path: Path) -> None:
        chance = random.Random(0)
        crops = [draw(self.pictures, Crop(size=128), chance, []) for _ in range(self.samples)]
        images = as_rgb(stack_images(crops))
        with torch.random.fork_rng(devices=[]):
            encoder = (
                distil(self(Vgg("vgg16", 5)), images) if kind == "slim" else rescale_channels(download(kind), images)
            )
        with atomic_output(path) as partial:
            partial.write_bytes(save({name: x.half().contiguous() for name, x in encoder.state_dict().items()}))


def hub_weights(repository: str, cure: str) -> dict[str, Tensor]:
    """Kept in Hugging Face's own cache, which other programs share."""
    if not isinstance(path := try_to_load_from_cache(repository, _HUB_FILE), str):
        notice(f"Downloading {repository} from Hugging Face, once.")
        try:
            path = hf_hub_download(repository, _HUB_FILE)
        except OSError as error:
            raise TrainingError(
                f"Cannot download {repository} from Hugging Face ({type(error).__name__}). {cure}"
            ) from error
    return load_file(path)


def download(kind: EncoderKind) -> Vgg:
    weights = hub_weights(HUB_MODELS[kind], f"Check the network, or put {kind}.safetensors in the encoders folder.")
    encoder = Vgg(kind, 5)
    deviation = torch.tensor(IMAGENET_DEVIATION)
    encoder.color.load_state_dict(
        {"weight": torch.diag(1 / deviation)[..., None, None], "bias": -torch.tensor(IMAGENET_MEAN) / deviation}
    )
    layers = sorted({int(name.split(".")[1]) for name in weights if name.startswith("features.")})
    for conv, layer in zip(encoder.convs, layers, strict=False):
        conv.load_state_dict({part: weights[f"features.{layer}.{part}"] for part in ("weight", "bias")})
    return encoder


def _convs(encoder: Vgg) -> list[Any]:
    return list(encoder.convs)


def _layer_input(encoder: Vgg, index: int, x: Tensor) -> Tensor:
    return encoder.pool(x) if index in encoder.starts[1:] else x


def rescale_channels(encoder: Vgg, images: Tensor) -> Vgg:
    """Rescale so that each channel's mean activation is 1. Exact, as ReLU and pooling commute with scales."""
    x, previous = encoder.color(images), torch.ones(3)
    for index, conv in enumerate(_convs(encoder)):
        conv.weight *= previous[:, None, None]
        x = conv(_layer_input(encoder, index, x)).relu_()
        previous = x.mean((0, 2, 3))
        previous = previous.clamp(min=0.05 * float(previous.mean()))
        conv.weight /= previous[:, None, None, None]
        conv.bias /= previous
        x /= previous[:, None, None]
    return encoder


def distil(teacher: Vgg, images: Tensor) -> Vgg:
    """Layer by layer, keep the teacher's most telling channels and fit them by least squares."""
    student = Vgg("slim", 5)
    student.color.load_state_dict(teacher.color.state_dict())
    full = slim = teacher.color(images)
    for index, (wide, narrow) in enumerate(zip(_convs(teacher), _convs(student), strict=True)):
        full, slim = wide(_layer_input(teacher, index, full)), _layer_input(student, index, slim)
        step = max(1, full.shape[2] * full.shape[3] // 256) | 1  # odd, so that it visits every column
        wanted = full.flatten(2)[:, :, ::step].mT.flatten(0, 1)
        # The root keeps rare, loud channels from crowding out the ones that fire everywhere.
        kept = _most_telling(wanted.relu().sqrt().T.cov(), narrow.out_channels)
        patches = torch.cat([F.unfold(part, 3, padding=1)[:, :, ::step].mT.flatten(0, 1) for part in slim.split(4)])
        patches = F.pad(patches, (0, 1), value=1.0)
        normal = (patches.T @ patches).double()
        normal += 1e-6 * normal.diagonal().mean() * torch.eye(len(normal))
        fit = torch.linalg.solve(normal, (patches.T @ wanted[:, kept]).double())
        narrow.load_state_dict({"weight": fit[:-1].T.reshape(narrow.weight.shape), "bias": fit[-1]})
        full, slim = full.relu_(), narrow(slim).relu_()
    return student


def _most_telling(covariance: Tensor, count: int) -> list[int]:
    """Greedily, the channels that explain most of what the chosen ones leave unexplained."""
    residual = covariance.double() + 1e-6 * torch.eye(len(covariance))
    chosen: list[int] = []
    for _ in range(count):
        explained = residual.square().sum(0) / residual.diagonal().clamp(min=1e-9)
        explained[chosen] = -1
        best = int(explained.argmax())
        chosen.append(best)
        residual = residual - torch.outer(residual[:, best], residual[best]) / residual[best, best]
    return chosen
