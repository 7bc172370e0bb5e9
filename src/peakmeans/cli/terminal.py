"""Results go to stdout; progress, warnings and errors to stderr. Users' text never acts on the terminal."""

import json
import math
import re
import shlex
import sys
import threading
import time
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, TextIO

#: Where stderr is a log rather than a terminal, progress is a line this often.
LOG_SECONDS = 5.0
COMPILING = "Compiling kernels for this machine. They are kept, so later runs start sooner."
#: How the library's messages name the arguments that are options here: in backticks, with or without a value.
ARGUMENTS = (
    *("overwrite", "columns", "keep", "weights", "variable", "feature_dim", "nodata", "separator", "header", "mask"),
    *("storage_options", "metric", "max_iter", "tol", "missing", "prepare", "smooth", "nearest", "format"),
)
ARGUMENT = re.compile(rf"`({'|'.join(ARGUMENTS)})(?:=([^`]+))?`")


def as_options(message: str) -> str:
    """A message of the library's, with each argument spelled as its option."""

    def option(found: re.Match[str]) -> str:
        if found[2] in ("True", "False"):
            return f"--{'no-' * (found[2] == 'False')}{found[1]}"
        if found[2] == "()":
            return f"--{found[1].replace('_', '-')} none"
        value = "" if found[2] is None else " " + shlex.quote(found[2].strip("'\""))
        return f"--{found[1].replace('_', '-')}{value}"

    return ARGUMENT.sub(option, message)


def printable(text: object) -> str:
    """With control characters, such as escapes, newlines and changes of direction, spelled out."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in str(text)
    )


def _write(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def note(text: str) -> None:
    """One line on stderr, free of credentials."""
    from peakmeans.sources.storage.secrets import scrub

    _write(printable(scrub(text)), sys.stderr)


def show(result: dict[str, Any], as_json: bool, lines: Callable[[dict[str, Any]], Iterable[str]]) -> None:
    for line in [to_json(result)] if as_json else map(printable, lines(result)):
        _write(line, sys.stdout)


def to_json(value: Any) -> str:
    """Strict JSON, with null for a number that is not finite."""

    def plain(node: Any) -> Any:
        node = node.tolist() if hasattr(node, "tolist") else node
        if isinstance(node, dict):
            return {str(key): plain(item) for key, item in node.items()}
        if isinstance(node, list | tuple):
            return [plain(item) for item in node]
        return None if isinstance(node, float) and not math.isfinite(node) else node

    return json.dumps(plain(value))


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]], left: Sequence[int] = ()) -> Iterator[str]:
    """Lines of aligned columns; those in `left` are aligned left. A number is never cut to fit the window."""
    from rich.cells import cell_len

    cells = [[printable(figure(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        yield "  ".join(cell + gaps[i] if i in left else gaps[i] + cell for i, cell in enumerate(row)).rstrip()


def figure(value: Any, digits: int = 6) -> str:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.{digits}g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the engine's progress, compiling and warnings, and keep stdout for the result."""
    from numba.core import event

    from peakmeans.engine.progress import Progress, watch

    first = threading.Lock()

    class Compiling(event.Listener):
        def on_start(self, _: Any) -> None:
            if first.acquire(blocking=False):
                note(COMPILING)

        def on_end(self, _: Any) -> None:
            pass

    with ExitStack() as stack:
        display = stack.enter_context(_bar()) if sys.stderr.isatty() else _log()

        def advance(progress: Progress) -> None:
            stage = "on the sample" if progress.passes is None else f"pass {progress.passes + 1}"
            display(f"{progress.name} ({stage})", progress.overall)

        stack.enter_context(watch(advance))
        stack.enter_context(event.install_listener("numba:compile", Compiling()))
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {as_options(str(message))}")
        yield


@contextmanager
def _bar() -> Iterator[Callable[[str, float], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description:32}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)
        # At its total, a task would count as finished and its clock would stop.
        yield lambda text, done: bar.update(task, description=text, total=1, completed=min(done, 0.999))


def _log() -> Callable[[str, float], None]:
    began = shown = time.monotonic()

    def display(text: str, done: float) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown >= LOG_SECONDS:
            shown = now
            note(f"[{now - began:.0f} s] {text}: {done:.0%}")

    return display
