"""A model's two halves as modules with exactly the inputs and outputs that `runtime.engine.signature` describes."""

import torch
from torch import Tensor, nn

from training.models.base import StyleModel
from training.models.ground import LaidGround
from training.models.statistics import Statistics


class StyleGraph(nn.Module):
    def __init__(self, model: StyleModel) -> None:
        super().__init__()
        self.model = model
        self.signature = model.signature
        self.input_names = ["picture", "draws"] if self.signature.draws else ["picture"]
        self.views = ["palette_boxes"] if any(field.palette for field in self.signature.code.values()) else []
        self.output_names = [f"code.{name}" for name in self.signature.code] + [f"view.{name}" for name in self.views]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        picture, draws = inputs if self.signature.draws else (*inputs, inputs[0].new_zeros(1, 0))
        code, views = self.model.encode_style(picture.float(), draws)
        return *(code[name].float() for name in self.signature.code), *(views[name] for name in self.views)


class FrameGraph(nn.Module):
    def __init__(self, model: StyleModel) -> None:
        super().__init__()
        self.model = model
        self.code, self.state = list(model.signature.code), list(model.signature.state)
        self.input_names = ["frame", "carry", *(f"code.{n}" for n in self.code), *(f"state.{n}" for n in self.state)]
        self.input_names += ["ground", "texture"] if model.signature.takes_ground else []
        self.output_names = ["painted", *(f"next.{name}" for name in self.state)]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        frame, carry, *rest = inputs
        grounds = (
            [LaidGround(amount=rest.pop(), marks=rest.pop().float() - 128)] if "ground" in self.input_names else []
        )
        code = dict(zip(self.code, rest[: len(self.code)], strict=True))
        statistics = Statistics(dict(zip(self.state, rest[len(self.code) :], strict=True)), carry)
        painted = self.model.paint(frame.float(), code, statistics, *grounds)
        rounded = (painted + 0.5).clamp(0, 255).to(torch.uint8)  # the cast truncates
        return rounded, *(statistics.used[name] for name in self.state)


def frame_inputs(model: StyleModel, frame: Tensor, code: dict[str, Tensor]) -> tuple[Tensor, ...]:
    """The frame graph's inputs for one picture, with nothing carried."""
    inputs = model.signature.lone_inputs(
        frame.numpy(), {name: values.detach().numpy() for name, values in code.items()}
    )
    return tuple(map(torch.tensor, inputs.values()))
