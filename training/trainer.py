"""One process's share of a run: the model, its objective and optimisers, one step, and their saved state."""

import copy
from pathlib import Path
from typing import Any

import msgspec
import torch
import torch.distributed as dist
from torch import Tensor, nn

from runtime.errors import CheckpointError
from training.checkpoint import read_tensors, write_tensors
from training.config import TrainConfig
from training.data import RawBatch, as_rgb
from training.losses.base import Batch, Objective, Outcome
from training.models.base import StyleModel
from training.optimiser import learning_rate, make_optimisers
from training.polar import has_bf16


class Progress(msgspec.Struct):
    step: int = 0
    seconds: float = 0.0
    unreadable: set[str] = set()


class Trainer:
    def __init__(self, config: TrainConfig, model: StyleModel, objective: Objective, device: torch.device) -> None:
        self.config, self.device, self.progress = config, device, Progress()
        self.model, self.objective = model, objective
        self.average = copy.deepcopy(model).requires_grad_(False) if config.optimiser.average else model
        self.modules = nn.ModuleDict({"model": model, "objective": objective, "average": self.average})
        self.modules.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.parameters = [parameter for parameter in self.modules.parameters() if parameter.requires_grad]
        self.optimisers = make_optimisers(config.optimiser, model, objective)
        self.half = config.precision == "bf16" or (config.precision == "auto" and has_bf16(device))
        if config.compile and device.type == "cuda":
            torch._functorch.config.backward_pass_autocast = "off"  # as in `_differentiate`
            objective.compile(dynamic=False)
        self._graph: tuple[torch.cuda.CUDAGraph, dict[str, Tensor], Outcome] | None = None

    def share_done(self) -> float:
        by_time = self.progress.seconds / (60 * self.config.minutes) if self.config.minutes else 0.0
        return max(self.progress.step / self.config.steps, by_time)

    def step(self, raw: RawBatch) -> Outcome:
        """Queue one update. Nothing here waits for a GPU; the outcome is valid until the next step."""
        inputs = self._inputs(raw)
        if self.config.cuda_graph and self.device.type == "cuda" and not self._graph:
            self._capture(inputs)
        rank = dist.get_rank() if dist.is_initialized() else 0
        torch.manual_seed(hash((self.config.seed, rank, self.progress.step)) % 2**63)
        if self._graph:
            graph, captured, outcome = self._graph
            for name, target in captured.items():
                target.copy_(inputs[name])
            graph.replay()
        else:
            outcome = self._differentiate(inputs)
        skipped = self._update()
        self.progress.step += 1
        self.progress.unreadable.update(raw.unreadable)
        return outcome._replace(measures=outcome.measures | {"skipped": skipped})

    def _inputs(self, raw: RawBatch) -> dict[str, Tensor]:
        with torch.no_grad(), self._autocast():
            known = self.objective.prepare(self.model, raw.style, raw.identities)
        inputs = {"content": raw.content, "style": raw.style, "preset": raw.preset, **known}
        return {name: tensor.to(self.device, non_blocking=True) for name, tensor in inputs.items()}

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.half, cache_enabled=False)

    def _forward(self, inputs: dict[str, Tensor]) -> Outcome:
        known = dict(inputs)
        batch = Batch(as_rgb(known.pop("content")), as_rgb(known.pop("style")), known.pop("preset"), known)
        with self._autocast():
            outcome: Outcome = self.objective(self.model, batch)
        return outcome

    def _differentiate(self, inputs: dict[str, Tensor]) -> Outcome:
        self.modules.zero_grad()
        outcome = self._forward(inputs)
        torch.stack([term.float() for term in outcome.terms.values()]).sum().backward()
        terms, measures = ({name: x.detach() for name, x in part.items()} for part in (outcome.terms, outcome.measures))
        return Outcome(terms, outcome.painted.detach(), measures)

    def _capture(self, inputs: dict[str, Tensor]) -> None:
        """Record the forward and backward passes: a small model is otherwise bound by kernel launches."""
        before = copy.deepcopy(self.objective.state_dict())
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                self._differentiate(inputs)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._graph = graph, inputs, self._differentiate(inputs)
        self.objective.load_state_dict(before)

    @torch.no_grad()
    def _update(self) -> Tensor:
        """Returns 1 if the gradients were not finite, and so were dropped."""
        settings = self.config.optimiser
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
        if dist.is_initialized():
            dist.all_reduce(flat.div_(dist.get_world_size()))
        norm = flat.norm()
        flat = torch.where(norm.isfinite(), flat * (settings.clip / norm).clamp(max=1) if settings.clip else flat, 0)
        for gradient, part in zip(gradients, flat.split([gradient.numel() for gradient in gradients]), strict=True):
            gradient.copy_(part.view(gradient.shape))
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(settings, self.progress.step, self.share_done())
            optimiser.step()
        if self.average is not self.model:
            share = max(1 - settings.average, 10 / (self.progress.step + 10))
            torch._foreach_lerp_(list(self.average.parameters()), list(self.model.parameters()), share)
        return 1 - norm.isfinite().float()

    def save(self, path: Path) -> None:
        tensors = self.modules.state_dict()
        for number, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser.{number}.{index}.{name}": tensor for name, tensor in state.items()}
        write_tensors(path, "run", tensors, {"progress": self.progress, "recipe": recipe(self.config)})

    def resume(self, path: Path) -> None:
        tensors, facts = read_tensors(path, "run")
        if changed := [key for key, value in recipe(self.config).items() if facts.get("recipe", {}).get(key) != value]:
            raise CheckpointError(
                f"{path.parent} holds a run with another {' and '.join(changed)}. Choose a new output folder; "
                "--init starts it from this run's weights."
            )
        states: list[dict[int, dict[str, Tensor]]] = [{} for _ in self.optimisers]
        try:
            for key in [key for key in tensors if key.startswith("optimiser.")]:
                _, number, index, name = key.split(".")
                states[int(number)].setdefault(int(index), {})[name] = tensors.pop(key)
            for optimiser, state in zip(self.optimisers, states, strict=True):
                optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
            self.modules.load_state_dict(tensors)
            self.progress = msgspec.convert(facts["progress"], Progress)
        except (LookupError, ValueError, RuntimeError, msgspec.ValidationError) as error:
            raise CheckpointError(f"{path} does not fit this run ({error}). Choose a new output folder.") from error


def recipe(config: TrainConfig) -> dict[str, Any]:
    """The settings that a resumed run must share with its first part."""
    parts = {"model": config.model, "architecture": config.architecture, "optimiser": config.optimiser.kind}
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(parts))
    return plain
