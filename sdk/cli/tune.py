"""`impasto tune`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from runtime.files import scratch_folder
from sdk.cli import options


def tune(
    style: Annotated[str, Argument(metavar="STYLE", help="The picture to learn.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.engine", help="The engine to write.")],
    content: Annotated[Path | None, Option(metavar="PATH", help="A folder of your photos, or a video.")] = None,
    minutes: Annotated[float, Option(metavar="NUMBER", help="Training time; the rest adds half a minute.")] = 4.5,
    engine: Annotated[str | None, Option("--engine", metavar="ENGINE", help="A live engine to start from.")] = None,
    device: options.Device = "auto",
) -> None:
    """Fine-tune the live model to one picture."""
    from sdk import tuning

    print(f"A preview will appear in {tuning.preview_path(output)}.", file=sys.stderr)
    with scratch_folder() as folder:  # which Ctrl-C removes too
        tempfile.tempdir = str(folder)
        try:
            print(tuning.tune(style, output, content=content, engine=engine, minutes=minutes, device=device))
        finally:
            tempfile.tempdir = None
