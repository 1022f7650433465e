"""`python -m training.train`: train a model, or go on with a run that was stopped."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

from runtime.command import plain_errors
from runtime.errors import needs_extra
from training.config import load_config

SHORTCUTS = {
    "content": "data.content",
    "style": "data.style",
    "presets": "data.presets",
    "steps": "steps",
    "minutes": "minutes",
    "batch": "batch",
    "device": "device",
    "init": "init",
    "encoders": "encoders",
}


def override(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # a bare word


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m training.train", description="Train a model, or resume a run.")
    parser.add_argument("--model", "--config", default="live", help="live, aespa, tfpac, NAME-paper or a TOML file")
    for name, pictures in (("content", "photos"), ("style", "paintings"), ("presets", "paintings to favour")):
        parser.add_argument(f"--{name}", nargs="+", metavar="PATH", help=f"{pictures}: folders or tar shards")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="RUN", help="the run's folder")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--minutes", type=float, help="fit the schedule into this much training time")
    parser.add_argument("--batch", type=int, help="pictures a step, in each process")
    parser.add_argument("--device", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--init", metavar="MODEL", help="start from a checkpoint, an engine or a shipped model")
    parser.add_argument("--encoders", metavar="FOLDER", help="prepared VGG weights, shared between runs")
    parser.add_argument("--set", type=override, action="append", default=[], metavar="KEY=VALUE", help="any setting")
    options = parser.parse_args(arguments)
    given = [(key, getattr(options, name)) for name, key in SHORTCUTS.items() if getattr(options, name) is not None]
    with plain_errors():
        config = load_config(options.model, given + options.set)
        with needs_extra("train", "Training"):
            from training.loop import train
        print(train(config, options.output))


if __name__ == "__main__":
    main()
