"""Likeness and subject, by DINOv2, which no model of ours trains on."""

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from training.data import as_rgb, stack_images
from training.encoders import hub_weights
from training.models.autoencoder import normalise

HUB_MODEL = "facebook/dinov2-small"
BLOCKS = 8  # of twelve: the last ones tell what a thing is, and no longer how it is drawn
_HEAD_WIDTH, _PARTS = 64, ("weight", "bias")


def _block(weights: dict[str, Tensor], index: int) -> nn.Module:
    def get(name: str) -> Tensor:
        return weights[f"encoder.layer.{index}.{name}"]

    state = {f"norm{n}.{part}": get(f"norm{n}.{part}") for n in (1, 2) for part in _PARTS}
    for part in _PARTS:
        state[f"linear1.{part}"] = get(f"mlp.fc1.{part}")
        inputs = [get(f"attention.attention.{role}.{part}") for role in ("query", "key", "value")]
        state[f"self_attn.in_proj_{part}"] = torch.cat(inputs)
        # torch's layer has no scale on its branches, so each goes into the product before it.
        for n, ours, theirs in ((1, "self_attn.out_proj", "attention.output.dense"), (2, "linear2", "mlp.fc2")):
            state[f"{ours}.{part}"] = torch.einsum(
                "o...,o->o...", get(f"{theirs}.{part}"), get(f"layer_scale{n}.lambda1")
            )
    hidden, width = state["linear1.weight"].shape
    block = nn.TransformerEncoderLayer(width, width // _HEAD_WIDTH, hidden, 0, "gelu", 1e-6, True, True)
    block.load_state_dict(state)
    return block.eval()


class Judge:
    def __init__(self) -> None:
        weights = hub_weights(HUB_MODEL, "Check the network.")
        self._blocks = nn.Sequential(*(_block(weights, index) for index in range(BLOCKS)))
        self._kernel, self._bias = (weights[f"embeddings.patch_embeddings.projection.{part}"] for part in _PARTS)
        positions = weights["embeddings.position_embeddings"][0]
        self._first = weights["embeddings.cls_token"][0] + positions[0]
        self._positions = positions[1:].T.reshape(1, len(self._bias), round((len(positions) - 1) ** 0.5), -1)

    def squares(self, image: Image.Image) -> Tensor:
        """[N, C]: what it sees in each square of 14 pixels."""
        grid = F.conv2d(normalise(as_rgb(stack_images([image]))), self._kernel, self._bias, self._kernel.shape[-1])
        grid += F.interpolate(self._positions, grid.shape[2:], mode="bicubic")
        seen = self._blocks(torch.cat([self._first, grid[0].flatten(1).T])[None])[0, 1:]
        return F.layer_norm(seen, seen.shape[1:])


def verdict(result: Tensor, photo: Tensor, painting: Tensor) -> dict[str, float]:
    """Likeness is how far the squares have gone from the photo's, at 0, to their nearest in the painting, at 1."""
    origin = photo.mean(0)

    def nearness(squares: Tensor) -> float:
        return (F.normalize(squares - origin) @ F.normalize(painting - origin).T).max(1).values.mean().item()

    return {
        "likeness": 1 - (1 - nearness(result)) / max(1 - nearness(photo), 1e-6),
        "subject": F.cosine_similarity(result - result.mean(0), photo - origin).mean().item(),
    }
