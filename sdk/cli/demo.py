"""`impasto demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sdk.cli import options
from sdk.cli.progress import progress_bar


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where to write.")] = Path("impasto-demo"),
    engine: options.EngineName = None,
    device: options.Device = "auto",
    backend: options.BackendName = "auto",
    threads: options.Threads = None,
) -> None:
    """Paint a built-in scene in every preset: a picture, a sheet and a short video."""
    from sdk.demo import write_demo
    from sdk.stylizer import Stylizer

    with (
        Stylizer(engine, device=device, backend=backend, threads=threads) as stylizer,
        progress_bar("frames") as progress,
    ):
        print(*write_demo(stylizer, output, progress), sep="\n")
