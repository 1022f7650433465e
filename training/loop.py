"""The one training loop, for every model, on one process or under torchrun."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import msgspec
import torch
import torch.distributed as dist
from filelock import FileLock, Timeout
from torch.utils.data import DataLoader, Dataset

from runtime.errors import DeviceError, SettingError, TrainingError
from runtime.files import atomic_output
from training.checkpoint import MODEL_FILE, load_checkpoint, save_checkpoint
from training.config import TrainConfig
from training.data import Batches, RawBatch
from training.encoders import Encoders
from training.losses import objective_class
from training.models import build_model
from training.report import Report
from training.trainer import Trainer

STATE_FILE = "resume.safetensors"


def train(config: TrainConfig, folder: Path) -> Path:
    """Train, or go on with the run that `folder` holds. Returns the checkpoint's path."""
    device = choose_device(config.device)
    with _process_group(device) as rank, ExitStack() as stack:
        batches = Batches(config.data, config.batch, config.seed, rank)
        if rank == 0:
            stack.enter_context(_claimed(folder))
        trainer = _prepare(config, folder, batches, device)
        run(trainer, batches, folder if rank == 0 else None)
    return folder / MODEL_FILE


def run(trainer: Trainer, batches: Dataset[RawBatch], folder: Path | None) -> None:
    """Step to the end of the schedule. The process that is given a `folder` reports and saves there."""
    config, progress, on_gpu = trainer.config, trainer.progress, trainer.device.type == "cuda"
    if trainer.share_done() >= 1:
        return
    workers = config.data.workers
    if workers is None:
        workers = min(8, os.cpu_count() or 1) if on_gpu else 0
    steps = range(progress.step, config.steps)
    loader = DataLoader(batches, batch_size=None, sampler=steps, num_workers=workers, pin_memory=on_gpu)
    with ExitStack() as stack:
        report = stack.enter_context(closing(Report(folder, progress.step))) if folder else None
        clock, logged = None, (progress.step, progress.seconds)
        for raw in loader:
            outcome = trainer.step(raw)
            now = time.monotonic()  # the first step is not counted: it tunes and records kernels
            progress.seconds += _agreed(now - (clock or now), trainer)
            clock, done = now, trainer.share_done() >= 1
            if report and folder:
                report.add(outcome, trainer.share_done())
                if done or progress.step % config.log_every == 0:
                    pace = (progress.step - logged[0]) / max(progress.seconds - logged[1], 1e-3)
                    report.log(progress.step, steps_a_second=pace, unreadable=len(progress.unreadable))
                    logged = (progress.step, progress.seconds)
                if done or progress.step % config.save_every == 0:
                    report.sheet(progress.step, raw, outcome.painted)
                    save_checkpoint(folder / MODEL_FILE, trainer.average, trainer.objective.extras())
                    trainer.save(folder / STATE_FILE)
            if done:
                break
    if folder and progress.unreadable:
        with atomic_output(folder / "unreadable.txt") as partial:
            partial.write_text("\n".join(sorted(progress.unreadable)) + "\n", "utf-8")


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = os.environ.get("LOCAL_RANK", "0") if name in ("auto", "cuda") else name.removeprefix("cuda:")
    if not index.isdecimal() or int(index) >= torch.cuda.device_count():
        raise DeviceError(
            f"Cannot train on {name!r}: torch sees {torch.cuda.device_count()} GPUs. "
            "Install a CUDA build of torch, or choose cpu."
        )
    torch.cuda.set_device(int(index))
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    return torch.device("cuda", int(index))


def _prepare(config: TrainConfig, folder: Path, batches: Batches, device: torch.device) -> Trainer:
    torch.manual_seed(config.seed)
    kind = objective_class(config.model)
    try:
        model, losses = build_model(config.model, config.architecture), msgspec.convert(config.losses, kind.Config)
    except msgspec.ValidationError as error:
        raise SettingError(f"The architecture or losses do not suit {config.model}: {error}. Correct them.") from error
    pretrained = Encoders(Path(config.encoders or folder / "encoders"), batches.contents + batches.styles)
    resuming = (folder / STATE_FILE).exists()
    if not resuming and (folder / MODEL_FILE).exists() and not (folder / "curves").exists():
        raise TrainingError(f"{folder} holds a checkpoint but no run to go on with. Choose a new output folder.")
    start = load_checkpoint(config.init) if config.init and not resuming else None
    if start:
        try:
            model.start_from(start.model)
        except RuntimeError as error:
            raise SettingError(f"{config.init} has another model or architecture. Use its config.") from error
    else:
        pretrained(model.encoder)
    objective = kind(losses, model, pretrained, [preset.name for preset in batches.presets])
    if start:
        objective.load_extras(start.extras)
    trainer = Trainer(config, model, objective, device)
    if resuming:
        trainer.resume(folder / STATE_FILE)
    return trainer


@contextmanager
def _process_group(device: torch.device) -> Iterator[int]:
    """Join torchrun's other processes, if any, and yield this one's rank."""
    if "RANK" not in os.environ:
        yield 0
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield dist.get_rank()
    finally:
        dist.destroy_process_group()


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / "run.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise TrainingError(f"Another run is writing to {folder}. Stop it, or choose another folder.") from error
    except OSError as error:
        raise TrainingError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()


def _agreed(seconds: float, trainer: Trainer) -> float:
    """A schedule that runs on time needs one clock, or the processes stop at different steps."""
    if not (dist.is_initialized() and trainer.config.minutes):
        return seconds
    shared = torch.tensor(seconds, device=trainer.device)
    dist.broadcast(shared, 0)
    return float(shared)
