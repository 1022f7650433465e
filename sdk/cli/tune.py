"""`impasto tune`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sdk import TUNING_MINUTES
from sdk.cli import options


def tune(
    style: Annotated[str, Argument(metavar="STYLE", help="The picture to learn.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.engine", help="The engine to write.")],
    content: Annotated[Path | None, Option(metavar="PATH", help="A folder of your photos, or a video.")] = None,
    minutes: Annotated[
        float, Option(metavar="NUMBER", help="Training time; the rest adds half a minute.")
    ] = TUNING_MINUTES,
    engine: Annotated[str | None, Option("--engine", metavar="ENGINE", help="A live engine to start from.")] = None,
    device: options.Device = "auto",
) -> None:
    """Fine-tune the live model to one picture."""
    from sdk import tuning
    from sdk.cli.progress import progress_bar

    print(f"A preview will appear in {tuning.preview_path(output)}.", file=sys.stderr)
    with progress_bar("seconds") as bar:
        tuning.tune(style, output, content=content, engine=engine, minutes=minutes, device=device, progress=bar)
    print(output)
