"""Teaching `live` one style, with the ordinary trainer and losses: its code, its ground, and perhaps the network."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.styles.ground import SIDE, Ground
from training.augment import restyle
from training.config import TrainConfig
from training.data import RawBatch, draw, stack_images
from training.encoders import Encoders
from training.loop import choose_device
from training.losses.base import Batch, Outcome
from training.losses.live import LiveLosses, LiveObjective, ground_planes, ground_tensors
from training.losses.marks import Known, measure_painting
from training.models.base import Code, to_rgb
from training.models.ground import LaidGround
from training.models.live import Live
from training.models.statistics import Statistics
from training.models.vgg import Vgg
from training.pictures import Source
from training.trainer import Trainer

Arrays = dict[str, np.ndarray]

# How many times faster than the network each part learns.
CODE_PACES = {"mixers": 4.0, "feature_mean": 4.0, "feature_root": 2.0, "keys": 4.0, "values": 4.0}
GROUND_PACE = 500.0
CALIBRATION_PICTURES = 32


class TuningObjective(LiveObjective):
    """The style's code and ground are learned directly, and the painting is measured once."""

    def __init__(
        self, config: LiveLosses, model: Live, pretrained: Callable[[Vgg], Vgg], code: Arrays, ground: Ground
    ) -> None:
        super().__init__(config, model, pretrained, [])
        self.start = {name: torch.tensor(array) for name, array in code.items()} | ground_tensors(ground)
        self.changes = nn.ParameterList(torch.zeros_like(self.start[name]) for name in CODE_PACES)
        # At several scales, or it would learn only grain.
        self.ground_changes = nn.ParameterList(torch.zeros(1, 3, SIDE >> level, SIDE >> level) for level in range(3))
        self.painting: Known = {}

    def study(self, painting: np.ndarray, device: torch.device) -> None:
        picture = to_rgb(torch.tensor(painting, device=device)[None].float())
        self.painting = measure_painting(self.network, torch.cat([picture, picture.flip(3)]), self.config.marks)
        self.start = {name: tensor.to(device) for name, tensor in self.start.items()}

    def learned(self) -> Code:
        """The code, with the `ground` and its `amount`."""
        paced = zip(CODE_PACES.items(), self.changes, strict=True)
        code = {name: self.start[name] + pace * change for (name, pace), change in paced}
        ground = self.start["ground"] + GROUND_PACE * sum(map(_stretched_round, self.ground_changes)) / 2
        return self.start | code | {"ground": ground}

    def prepare(self, model: Live, styles: Tensor, identities: list[int]) -> Known:
        return {}

    def forward(self, model: Live, batch: Batch) -> Outcome:
        known = {
            name: x.expand(len(batch.content), *x.shape[1:]) for name, x in (self.painting | self.learned()).items()
        }
        code = {name: known[name] for name in model.signature.code}
        return self.judge(model, batch.content, code, known, torch.ones_like(batch.preset))


class Tuner:
    """Pictures are BGR arrays, and the painting has the scale of its marks.

    The encoders are kept in `folder`, rescaled on the `calibration` pictures.
    """

    def __init__(
        self,
        config: TrainConfig,
        model: Live,
        painting: np.ndarray,
        code: Arrays,
        ground: Ground,
        calibration: Sequence[Source],
        folder: Path,
    ) -> None:
        self.model, device = model, choose_device(config.device)
        encoders = Encoders(folder, calibration, CALIBRATION_PICTURES)
        self.objective = TuningObjective(msgspec.convert(config.losses, LiveLosses), model, encoders, code, ground)
        self._trainer = Trainer(config, model, self.objective, device)
        self.objective.study(painting, device)

    def steps(self, photos: Sequence[Source]) -> Iterator[float]:
        """Train, and give the share that is done after every step."""
        trainer, config = self._trainer, self._trainer.config
        while (done := trainer.share_done()) < 1:
            yield done
            start, chance, crop = time.monotonic(), random.Random(trainer.progress.step), config.data.content_crop
            # Turned and recoloured, or the network learns so few photos by heart and loses more of all others.
            crops = [draw(photos, crop, chance, []).rotate(90 * chance.randrange(4)) for _ in range(config.batch)]
            content = stack_images([restyle(picture, crop, chance) for picture in crops])
            trainer.step(RawBatch(content, content[:, :1, :1], torch.zeros(config.batch), [], []))
            trainer.progress.seconds += time.monotonic() - start

    @torch.no_grad()
    def paint(self, photo: np.ndarray) -> np.ndarray:
        learned, pixels = self.objective.learned(), torch.tensor(photo, device=self._trainer.device)[None].float()
        ground = LaidGround(ground_planes(learned, to_rgb(pixels)).permute(0, 2, 3, 1), learned["amount"])
        return self.model.paint(pixels, learned, Statistics(), ground)[0].round().clamp(0, 255).byte().cpu().numpy()

    def style(self) -> tuple[Arrays, Ground]:
        learned = {name: tensor.detach().cpu().numpy() for name, tensor in self.objective.learned().items()}
        marks = (learned.pop("ground")[0].transpose(1, 2, 0) + 128).round().clip(0, 255).astype(np.uint8, order="C")
        return learned, Ground(marks, round(float(learned.pop("amount")[0]), 2))


def _stretched_round(planes: Tensor) -> Tensor:
    """To the ground's size, so that it still repeats."""
    factor = SIDE // planes.shape[2]
    padded = F.pad(planes, (1, 1, 1, 1), "circular")
    return F.interpolate(padded, scale_factor=factor, mode="bilinear")[..., factor:-factor, factor:-factor]
