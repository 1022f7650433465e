"""The options that make a style out of pictures, and say where it goes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sdk
from runtime.errors import SettingError
from runtime.files import StrPath, check_output
from sdk.cli.options import Controls, Seed, seconds

if TYPE_CHECKING:
    from sdk.stylizer import Stylizer


@dataclass(frozen=True)
class StyleOptions:
    """Repeated options pair up with the styles in order."""

    style: Annotated[
        list[str] | None,
        Option("--style", "-s", metavar="STYLE", help="A picture, a preset or a .style file. Repeat it to blend."),
    ] = None
    weight: Annotated[
        list[float] | None, Option(metavar="NUMBER", help="Each style's share of a blend: one a style.")
    ] = None
    mask: Annotated[
        list[str] | None,
        Option(
            "--mask",
            metavar="MASK",
            help="person, background, or a picture or clip that is white where a style paints: one a style. "
            "A last style without one fills in.",
        ),
    ] = None
    mask_model: Annotated[Path | None, Option(metavar="FILE", help="The ONNX network that finds people.")] = None
    palette: Annotated[bool, Option("--palette", help="Pool the styles' palettes instead of blending them.")] = False
    entries: Annotated[
        list[str] | None, Option(metavar="LIST", help="The palette entries to use, such as 0,2 or all: one a style.")
    ] = None
    seed: Seed = None
    save_style: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the style, however made, as a .style file.")
    ] = None

    def open(self, controls: Controls, source: StrPath) -> "Stylizer":
        """`source` is the input, which a saved style must not replace."""
        style, limit = self._composed()
        if self.save_style and style and limit:
            style, limit = sdk.Regions([(style, limit)]), None
        stylizer = controls.open(style, mask=limit, mask_model=self.mask_model)
        if self.save_style:
            check_output(self.save_style, inputs=[source])
            if self.save_style.suffix != ".style":  # so that it is neither a picture in an input folder nor the output
                raise SettingError(f"Cannot save a style as {self.save_style}. End its name in .style.")
            stylizer.save_style(self.save_style)
        return stylizer

    def in_turn(self, cause: str) -> tuple["StyleOptions", list[Any]]:
        """For styles that follow one another: the options of the first alone, and all the styles."""
        if self.weight or self.palette or self.entries or self.save_style or len(self.mask or ()) > 1:
            raise SettingError(
                f"With {cause}, styles take turns under one --mask at most. To mix styles, make the mixture first "
                "with --save-style, and name that file."
            )
        return replace(self, style=(self.style or [])[:1]), self._seeded()

    def timed(self, at: list[str]) -> tuple["StyleOptions", list[tuple[Any, float]]]:
        """The first style needs no time."""
        first, styles = self.in_turn("--at")
        return first, _paired(styles, [0.0] * (len(styles) == len(at) + 1) + [*map(seconds, at)], "--at")

    def _seeded(self) -> list[Any]:
        return [style if self.seed is None else sdk.Style(style, seed=self.seed) for style in self.style or ()]

    def _composed(self) -> tuple[Any, str | None]:
        """The one style that the options describe, and the mask that limits all of it."""
        parts, masks = self._seeded(), self.mask or []
        if not parts and (self.weight or self.palette or self.entries or self.seed is not None or len(masks) > 1):
            raise SettingError("--weight, --mask, --palette, --entries and --seed need a style. Add --style.")
        limit = masks[0] if len(masks) == 1 and (len(parts) < 2 or self.weight or self.palette) else None
        masks = [] if limit else masks
        if sum(map(bool, (self.weight, masks, self.palette))) > 1:
            raise SettingError(
                "Use one of --weight, --palette and several --mask. To nest them, make the inner style first with "
                "--save-style."
            )
        if self.entries:
            chosen = _paired(parts, [_entry_list(text) for text in self.entries], "--entries")
            parts = [style if numbers is None else sdk.Palette([(style, numbers)]) for style, numbers in chosen]
            if self.palette or not (self.weight or masks):
                return sdk.Palette(chosen), limit
        if self.palette:
            return sdk.Palette(parts), limit
        if masks:
            background = parts.pop() if len(parts) == len(masks) + 1 else None
            return sdk.Regions(_paired(parts, masks, "--mask"), background=background), None
        if self.weight or len(parts) > 1:
            return sdk.Blend(_paired(parts, self.weight or [1.0] * len(parts), "--weight")), limit
        return next(iter(parts), None), limit


def _paired(styles: list[Any], values: list[Any], option: str) -> list[tuple[Any, Any]]:
    if len(values) != len(styles):
        raise SettingError(f"There are {len(styles)} --style and {len(values)} {option}. Give one {option} a style.")
    return list(zip(styles, values, strict=True))


def _entry_list(text: str) -> list[int] | None:
    try:
        return None if text == "all" else [int(number) for number in text.split(",")]
    except ValueError:
        raise SettingError(f"--entries takes numbers such as 0,2, or all, not {text!r}.") from None
