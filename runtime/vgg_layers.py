"""VGG-16 up to relu4_1 (Simonyan and Zisserman, 2015), by which `studio` sees."""

import numpy as np

from runtime.downloads import Download

VGG = Download(
    "VGG-16's first layers",
    "timm/vgg16.tv_in1k",
    "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "model.safetensors",
    ((2810, 10631930), (20071162, 20218874), (57975802, 58861562)),
    "5b7e4cefce51120b4927db02ec6be7a8b549c999b6adf4705d49f1b3b13b4b40",
    "Or run `python -m export.build_engine studio` on a machine that has one, and use the studio.engine that it makes.",
)
WIDTHS = (3, 64, 64, 128, 128, 256, 256, 256, 512)
RANKS = (48, 96, 128, 192, 256, 256, 384)  # of every layer but the first
_STORED_ORDER = (0, 4, 5, 6, 7, 1, 2, 3)
_MEAN, _DEVIATION = (0.406, 0.456, 0.485), 0.226


def thin_layers(data: bytes) -> dict[str, np.ndarray]:
    """The weights of `training.studio.network.Network`, from the download.

    Each 3x3 convolution becomes the closest pair of a 3x1 and a 1x3 with few channels between them (Tai et al., 2016),
    which is three fifths of the work.
    """
    values, layers = np.frombuffer(data, "<f4"), {"mean": np.array(_MEAN, np.float32).reshape(1, 3, 1, 1)}
    for index in _STORED_ORDER:
        before, after = WIDTHS[index : index + 2]
        layers[f"bias{index}"], weight, values = np.split(values, [after, after + after * before * 9])
        weight = weight.reshape(after, before, 3, 3)
        if index == 0:
            kernels = {"whole0": weight[:, ::-1] / np.float32(_DEVIATION)}  # for BGR
        else:
            matrix = weight.transpose(0, 3, 1, 2).reshape(after * 3, before * 3).astype(np.float64)
            down = np.linalg.eigh(matrix.T @ matrix)[1][:, -RANKS[index - 1] :].T
            down *= np.sign(down.sum(1, keepdims=True))
            across = (matrix @ down.T).reshape(after, 1, 3, -1).transpose(0, 3, 1, 2)
            kernels = {f"down{index}": down.reshape(-1, before, 3, 1), f"across{index}": across}
        layers |= kernels | {f"{name}_back": k.swapaxes(0, 1)[..., ::-1, ::-1] for name, k in kernels.items()}
    # Fixed signs and rounding give the same bytes on any machine, which a plan built ahead depends on.
    return {
        name: (np.round(array * 2**16) / 2**16 + 0.0).astype(np.float32, order="C") for name, array in layers.items()
    }
