"""A training run's settings: a TOML file, then overrides, checked against these types."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from runtime.errors import SettingError

CONFIGS = Path(__file__).parent / "configs"

Count = Annotated[int, msgspec.Meta(ge=1)]
Width = Annotated[int, msgspec.Meta(ge=1, le=2048)]  # bounded, as a checkpoint states its own architecture
Few = Annotated[int, msgspec.Meta(ge=1, le=16)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Weight = Annotated[float, msgspec.Meta(ge=0)]


def _key_of(field: str) -> str:
    """Configs and checkpoints spell it as the manual does."""
    return field.replace("color", "colour")


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename=_key_of):
    """Base of every config section: a misspelt key is an error."""


class Crop(Settings, frozen=True, kw_only=True):
    """How a training picture is cut."""

    size: Annotated[int, msgspec.Meta(ge=32)] = 256
    # The square's side as a share of the picture's short side.
    least: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.5
    most: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    squash: bool = False  # take the whole picture instead, whatever its proportions
    flip: bool = True
    isolate: Share = 0.0  # how often only round parts of it are kept, on a plain ground
    vary: Share = 0.0  # how often colours and contrast are changed
    redraw: Share = 0.0  # how often it is turned into a sketch, an ink drawing, a comic or a repeat


class Data(Settings, frozen=True, kw_only=True):
    content: tuple[str, ...] = ()  # folders, tar shards, or patterns that match them
    style: tuple[str, ...] = ()
    presets: tuple[str, ...] = ()
    preset_share: Share = 0.0
    photo_share: Share = 0.0  # how often a content picture serves as the style
    style_uses: Count = 1  # how many photos each crop of a painting serves, which share the cost of measuring it
    content_crop: Crop = Crop()
    style_crop: Crop = Crop()
    workers: Annotated[int, msgspec.Meta(ge=0)] | None = None  # default: none on the CPU, up to 8 for a GPU


class Optimiser(Settings, frozen=True, kw_only=True):
    kind: Literal["adam", "muon"] = "adam"  # muon: Muon on the hidden matrices, Adam on the rest
    rate: Weight = 1e-4
    betas: tuple[Share, Share] = (0.9, 0.999)
    warmup: Annotated[int, msgspec.Meta(ge=0)] = 0  # steps
    decay: Share = 0.0  # the last share of the run, over which the rate falls to zero
    clip: Weight = 0.0  # greatest gradient norm; 0 for none
    average: Share = 0.0  # decay of the running average of weights that is saved; 0 for none


class TrainConfig(Settings, frozen=True, kw_only=True):
    model: Literal["live", "aespa", "tfpac"]
    architecture: dict[str, Any] = {}  # the model's `Config`
    losses: dict[str, Any] = {}  # the objective's `Config`
    data: Data = Data()
    optimiser: Optimiser = Optimiser()
    steps: Count = 1000
    minutes: Weight = 0.0  # if set, the run and its schedule end after this much training time, or `steps` if sooner
    batch: Count = 4  # per process
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    init: str | None = None  # a checkpoint to start from
    encoders: str | None = None  # a folder of prepared encoders; default: `encoders` in the run's folder
    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"  # auto: bf16 on a GPU or CPU that has it
    cuda_graph: bool = False  # replay each step as one CUDA graph
    compile: bool = False  # torch.compile on a GPU; it takes minutes to start
    log_every: Count = 50
    save_every: Count = 500


def load_config(source: str, overrides: Iterable[tuple[str, Any]] = ()) -> TrainConfig:
    """`source` is a TOML file or the name of a shipped one; an override is a dotted key and its value."""
    names = sorted(path.stem for path in CONFIGS.glob("*.toml"))
    path = CONFIGS / f"{source}.toml" if source in names else Path(source)
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        for key, value in overrides:
            *sections, last = key.split(".")
            section = table
            for name in sections:
                section = section.setdefault(name, {})
            section[last] = value
        return msgspec.convert(table, TrainConfig)
    except OSError as error:
        raise SettingError(
            f"Cannot read the config {path}: {error.strerror}. Name a TOML file, or one of {', '.join(names)}."
        ) from error
    except (ValueError, TypeError, AttributeError, msgspec.ValidationError) as error:
        raise SettingError(f"The config {path} or an override of it is wrong: {error}. Correct it.") from error
