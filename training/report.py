"""What a run shows of itself: a progress bar, log lines, TensorBoard curves and sample sheets."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich.console import Console
from rich.progress import Progress
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from runtime.files import atomic_output
from training.data import RawBatch
from training.losses.base import Outcome

SHEET_COLUMNS = 6


class Report:
    def __init__(self, folder: Path, first_step: int) -> None:
        self.sheet_path = folder / "samples.jpg"
        self.curves = SummaryWriter(str(folder / "curves"), purge_step=first_step + 1)
        self.bar = Progress(console=Console(stderr=True, markup=False, highlight=False, soft_wrap=True), transient=True)
        self.task = self.bar.add_task("Training", total=1.0)
        self.pending: dict[str, list[Tensor]] = defaultdict(list)
        self.bar.start()

    def add(self, outcome: Outcome, share_done: float) -> None:
        for name, value in (outcome.terms | outcome.measures).items():
            self.pending[name].append(value.float().clone())
        self.bar.update(self.task, completed=share_done)

    def log(self, step: int, **figures: float) -> None:
        """Write the means since the last call."""
        figures = {name: float(torch.stack(values).nanmean()) for name, values in self.pending.items()} | figures
        self.pending.clear()
        for name, value in figures.items():
            self.curves.add_scalar(name, value, step)
        self.bar.console.print(f"step {step}: " + ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))

    def sheet(self, step: int, raw: RawBatch, painted: Tensor) -> None:
        """Photos above styles above results."""
        results = (painted.float().nan_to_num().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu()
        side, count = results.shape[1], min(SHEET_COLUMNS, len(raw.content))
        sheet = Image.new("RGB", (count * side, 3 * side))
        for row, pictures in enumerate((raw.content, raw.style, results)):
            for column, picture in enumerate(pictures[:count]):
                sheet.paste(Image.fromarray(picture.numpy()).resize((side, side)), (column * side, row * side))
        with atomic_output(self.sheet_path) as partial:
            sheet.save(partial, "JPEG", quality=92)
        self.curves.add_image("samples", np.asarray(sheet), step, dataformats="HWC")

    def close(self) -> None:
        self.bar.stop()
        self.curves.close()
