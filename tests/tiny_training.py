"""A training set and a model small enough to train in a second, with no download."""

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

from runtime.pictures.probe import probe_picture
from training.config import load_config
from training.models.vgg import Vgg

SETTINGS = {
    "architecture": {"widths": [8, 8, 16, 16], "blocks": [1, 1, 1], "palette": 6, "experts": 2},
    "losses.network": "slim",
    "losses.points": 128,
    "data.content_crop.size": 80,
    "data.style_crop.size": 64,
    "optimiser.warmup": 1,
    "precision": "fp32",
    "device": "cpu",
    "batch": 2,
    "steps": 4,
    "log_every": 1,
    "save_every": 2,
}


def write_training_set(folder):
    """Makes `photos`, `paintings`, `presets` and `encoders` (random weights) in the folder."""
    for number, kind in enumerate(("photos", "paintings", "presets")):
        (folder / kind).mkdir()
        for index in range(2 if kind == "presets" else 5):
            Image.fromarray(probe_picture(90 + 7 * index, 120, 10 * number + index)).save(
                folder / kind / f"p{index}.jpg"
            )
    torch.manual_seed(0)
    encoder = Vgg("slim", 5)
    for conv in encoder.convs:
        torch.nn.init.kaiming_normal_(conv.weight)
    (folder / "encoders").mkdir()
    save_file(encoder.state_dict(), folder / "encoders/slim.safetensors")
    return folder


def tiny_settings(data, **changes):
    places = {"data.content": "photos", "data.style": "paintings", "data.presets": "presets"}
    paths = {key: [str(data / name)] for key, name in places.items()}
    return SETTINGS | paths | {"encoders": str(data / "encoders")} | changes


def tiny_config(data, **changes):
    return load_config("live", tiny_settings(data, **changes).items())


def tiny_arguments(data, **changes):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
        return repr(value)

    return [f"--set={key}={toml(value)}" for key, value in tiny_settings(data, **changes).items()]


def same_weights(a, b):
    return all(np.array_equal(x, b.state_dict()[name]) for name, x in a.state_dict().items())
