"""TFP-AC's measure: how far painting moves the depth that a network sees in a photo."""

from pathlib import Path

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from PIL import Image

from runtime.errors import CheckpointError, notice
from training.data import as_rgb, stack_images
from training.models.autoencoder import normalise

DEFAULT_MODEL = "onnx-community/depth-anything-v2-small"
HUB_FILE = "onnx/model.onnx"
USUAL_SIDE = 518  # Depth Anything's, for a graph that leaves its size open


class Depth:
    """An ONNX network from an ImageNet-normalised picture [1, 3, H, W] to a depth map, in whatever unit it has."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            path = name if Path(name).suffix == ".onnx" or Path(name).exists() else hf_hub_download(name, HUB_FILE)
            self._session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
            (self._input,) = self._session.get_inputs()
            self(Image.new("RGB", (1, 1)))
        except Exception as error:  # neither library's errors share a base class
            raise CheckpointError(
                f"Cannot use the depth model {name} ({type(error).__name__}). Name an ONNX file that takes "
                f"one [1, 3, H, W] picture, or a reachable Hugging Face repository with {HUB_FILE}."
            ) from error

    def __call__(self, image: Image.Image) -> np.ndarray:
        height, width = (side if isinstance(side, int) else USUAL_SIDE for side in self._input.shape[2:])
        rgb = as_rgb(stack_images([image.resize((width, height))]))
        return np.asarray(self._session.run(None, {self._input.name: normalise(rgb).numpy()})[0], np.float64)


def open_depth(name: str | None) -> Depth | None:
    """A model that the user named must work. The default one may be out of reach."""
    if name is not None:
        return None if name == "none" else Depth(name)
    try:
        return Depth(DEFAULT_MODEL)
    except CheckpointError as error:
        notice(f"The depth measures are left out. {error}")
        return None


def depth_errors(result: np.ndarray, photo: np.ndarray) -> dict[str, float]:
    difference = result - photo
    return {"depth_mae": float(np.abs(difference).mean()), "depth_rmse": float(np.sqrt(np.square(difference).mean()))}
