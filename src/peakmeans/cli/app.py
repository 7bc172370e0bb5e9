"""The table of commands, and how a command ends."""

import traceback
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from peakmeans._version import __version__
from peakmeans.cli import interrupts, terminal
from peakmeans.cli.compare import compare
from peakmeans.cli.demo import demo
from peakmeans.cli.describe import describe
from peakmeans.cli.explore import explore
from peakmeans.cli.fit import fit
from peakmeans.cli.generate import generate
from peakmeans.cli.groups import flattened
from peakmeans.cli.polygons import polygons
from peakmeans.cli.predict import predict
from peakmeans.cli.scale import scale
from peakmeans.cli.sweep import sweep
from peakmeans.errors import PeakmeansError

COMMANDS: tuple[Callable[..., None], ...] = (
    fit,
    predict,
    describe,
    sweep,
    compare,
    polygons,
    explore,
    generate,
    scale,
    demo,
)
FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def overview(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Clustering for data too big for memory: K-means, fuzzy c-means, Gaussian mixtures and their relatives.

    Try `peakmeans demo`, and then `peakmeans fit DATA -k 5 --out result`.
    """
    if version or context.invoked_subcommand is None:
        typer.echo(f"peakmeans {__version__}" if version else context.get_help())
        raise typer.Exit


def build() -> typer.Typer:
    # Help in rich's panels would double the time that it takes to appear.
    app = typer.Typer(
        rich_markup_mode=None,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(invoke_without_command=True)(overview)
    for command in COMMANDS:
        app.command()(flattened(command))
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        with interrupts.termination_as_interrupt():
            status = build()(list(arguments), prog_name="peakmeans", standalone_mode=False) or 0
    except KeyboardInterrupt:
        status = INTERRUPTED
    except typer.TyperException as error:
        terminal.note(f"error: {_usage_message(error)}")
        return MISUSED
    except Exception as error:
        _explain(error)
        return FAILED
    if status == INTERRUPTED:
        terminal.note("Interrupted.")
    return status


def _usage_message(error: typer.TyperException) -> str:
    message = error.format_message().rstrip(".")
    if "extra argument" in message:
        # They are not repeated, since one may be a storage option that has lost its flag.
        message = "Too many arguments. Quote a glob, and put commas between the items of a list"
    command = getattr(getattr(error, "ctx", None), "command_path", "peakmeans")
    return f"{message}{'' if message.endswith(('?', '?)')) else '.'} See `{command} --help`."


def _explain(error: Exception) -> None:
    if isinstance(error, MemoryError):
        terminal.note("error: Out of memory. Try --cache 0, fewer clusters, or smaller chunks.")
    elif isinstance(error, PeakmeansError | OSError):
        terminal.note(f"error: {terminal.as_options(str(error))}")
    else:
        for line in "".join(traceback.format_exception(error)).splitlines():
            terminal.note(line)
        terminal.note("error: This is a fault in peakmeans. Please report it with the lines above.")
