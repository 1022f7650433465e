"""What a model tells the runtime about its two graphs, so that the runtime knows no model by name.

Style graph
    in   `picture` uint8 [1, H, W, 3] BGR; `draws` float32 [1, draws], uniform in [0, 1), if the model samples
    out  `code.NAME` float32 for each code field; `view.NAME` for inspection only:
         `view.palette_boxes` [1, entries, 4] (left, top, right, bottom as shares of the picture), if it has a palette

Frame graph
    in   `frame` uint8 [1, H, W, 3] BGR, any size from 1x1; `code.NAME`; `state.NAME`;
         `carry` float32 [1]: the share of the carried statistics (0 for a picture, 1 for a tile);
         if it `takes_ground`: `ground`, marks around 128 shaped like `frame`, and their amount `texture` float32 [1]
    out  `painted` uint8, shaped like `frame`; `next.NAME`, the statistics it used

A code field named `alpha` is the pattern repeatability, which a user may override.
"""

from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

ATTENTION_DOMAIN, ATTENTION_OP = "ai.impasto", "ImpastoAttention"

# How the codes of several weighted styles become one:
#   average  the weighted mean
#   join     concatenated along axis 1
#   bias     joined, after adding the logarithm of each style's weight
#   stack    concatenated along axis 0; a shorter axis 1 is padded with `fill`
#   weight   stacked, after multiplying by each style's weight
BlendRule = Literal["average", "join", "bias", "stack", "weight"]


class CodeField(msgspec.Struct, frozen=True):
    """One float32 tensor of a style code."""

    shape: tuple[int | str, ...]  # a string names a dynamic axis, bounded in `Signature.axes`
    blend: BlendRule
    fill: float = 0.0
    palette: bool = False  # axis 1 runs over the palette's entries


class StateField(msgspec.Struct, frozen=True):
    """One float32 whole-picture statistic. Zeros are a valid start when `carry` is 0."""

    shape: tuple[int, ...]
    # Only tiles feed it back. Otherwise the input is zeros of length 1 on axis 1, and the graph ignores it.
    tiles_only: bool = False

    @property
    def start_shape(self) -> tuple[int, ...]:
        """The shape of the zeros that go in when nothing is carried."""
        return (self.shape[0], 1, *self.shape[2:]) if self.tiles_only else self.shape


class Signature(msgspec.Struct, frozen=True, kw_only=True):
    code: dict[str, CodeField]
    state: dict[str, StateField]
    axes: dict[str, tuple[int, int, int]]  # least, usual and greatest length of each dynamic axis of the code
    draws: int  # how many random numbers the style graph takes
    stride: int  # tiles start at multiples of this
    reach: int  # how many pixels away an input pixel can still change an output pixel
    one_pass_pixels: int  # larger frames go through in tiles
    style_side: int  # the short side at which a style picture is read, unless the stroke is "native"
    native_styles: bool = True  # False: at `style_side` even then, as the model knows marks at that scale alone
    min_style_side: int  # the style graph needs at least this on both sides
    takes_ground: bool = False
    crisp_enlarging: bool = False  # whether its edges are steepened when a painting is enlarged

    def lone_inputs(self, frame: np.ndarray, code: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The frame graph's inputs, in order, for one picture with nothing carried and no ground."""
        inputs = {"frame": frame, "carry": np.zeros(1, np.float32)} | {f"code.{name}": code[name] for name in self.code}
        inputs |= {f"state.{name}": np.zeros(field.start_shape, np.float32) for name, field in self.state.items()}
        return inputs | (
            {"ground": np.full_like(frame, 128), "texture": np.ones(1, np.float32)} if self.takes_ground else {}
        )
