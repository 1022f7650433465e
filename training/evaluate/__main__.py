"""`python -m training.evaluate`"""

import argparse
from pathlib import Path

from runtime.command import plain_errors
from runtime.errors import needs_extra
from runtime.files import cache_folder


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m training.evaluate", description="Score how models paint.")
    add = parser.add_argument
    add(
        "--model",
        nargs="+",
        action="extend",
        default=[],
        help="live (the default), studio, aespa, tfpac, an engine or a checkpoint; "
        "MODEL:alpha=0.5 fixes alpha, texture or boldness, and MODEL:entry=0 paints with one palette entry",
    )
    add(
        "--outputs",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="FOLDER",
        help="another tool's results, named PHOTO_STYLE or, if each photo has one style, PHOTO. "
        "The last of these, or else the last model, is what the others are compared with",
    )
    add("--content", nargs="+", required=True, metavar="PATH", help="photos: files, folders or tar shards")
    add("--style", nargs="+", required=True, metavar="PATH", help="paintings: files, folders or tar shards")
    add("--all-pairs", action="store_true", help="every photo in every style; by default they pair up in order")
    add("--presets", action="store_true", help="paint with the preset that has each painting's name")
    add("--clips", action="store_true", help="also measure each model's flicker, on clips made from the photos")
    add("--size", type=int, default=384, help="photos are cropped square and painted at this size (default: 384)")
    add("--network", choices=("vgg16", "vgg19"), default="vgg16", help="the VGG that measures (default: vgg16)")
    add("--encoders", type=Path, default=cache_folder() / "measures", metavar="FOLDER", help="prepared VGG weights")
    add("--depth", metavar="MODEL", help="an ONNX file, a Hugging Face repository or none (default: Depth Anything)")
    add("-o", "--output", type=Path, default=Path("evaluation"), metavar="FOLDER", help="for the JSON and the page")
    options = parser.parse_args(arguments)
    with plain_errors():
        with needs_extra("train", "Evaluating"):
            from training.evaluate.run import evaluate
        print(evaluate(**vars(options)))


if __name__ == "__main__":
    main()
