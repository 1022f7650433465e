"""The `impasto` command. Each command is a module here, and keeps its heavy imports inside its function."""

import io
import sys
from typing import Annotated

import typer

from runtime.command import plain_errors, take_signals
from sdk import __version__
from sdk.cli.bench import bench
from sdk.cli.demo import demo
from sdk.cli.doctor import doctor
from sdk.cli.inspect import inspect
from sdk.cli.serve import serve
from sdk.cli.styles import styles
from sdk.cli.stylize import StylizeCommand, stylize
from sdk.cli.tune import tune
from sdk.cli.webcam import webcam

# Without Rich's markup, help appears at once, and a path with brackets in an error stays as it was typed.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=StylizeCommand)(stylize)
app.command()(webcam)
app.command()(serve)
app.command()(demo)
app.command()(styles)
app.command()(tune)
app.command()(inspect)
app.command()(doctor)
app.command()(bench)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"impasto {__version__}")
        raise typer.Exit


@app.callback()
def impasto(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Repaint photos, video and a live camera in the style of any picture."""


def main() -> None:
    take_signals()  # for good: Python's own handler would answer a second Ctrl-C at exit with a traceback
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may not suit the console's encoding
    with plain_errors():
        app(prog_name="impasto")
