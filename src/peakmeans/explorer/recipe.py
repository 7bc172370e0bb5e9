"""The Python and the command that repeat a run."""

import json
import shlex
from typing import Any

from peakmeans.explorer.inputs import LISTS, Input, stored_name
from peakmeans.explorer.runs import FitRecord
from peakmeans.explorer.subject import Subject

IN_MEMORY = "# The command reads files, and this data, its weights or its mask are in memory. Use the Python."


def python(subject: Subject, run: FitRecord) -> str:
    path, options = _path(subject), _options(subject)
    reading = [f"{name}={name if _is_withheld(name, value) else repr(value)}" for name, value in options.items()]
    arguments = ", ".join(f"{name}={value!r}" for name, value in run.arguments.items())
    return (
        f"{_reminder(subject)}import peakmeans as pm\n"
        f"data = pm.open_dataset({', '.join(['X' if path is None else repr(path), *reading])})\n"
        f"model = pm.{type(run.model).__name__}({run.model.n_clusters}, {arguments}).fit(data)"
    )


def command(subject: Subject, run: FitRecord) -> str:
    if (path := _path(subject)) is None:
        return IN_MEMORY
    words = ["peakmeans", "fit", path, "--method", run.settings.method, "-k", str(run.model.n_clusters)]
    note = ""
    for name, value in (*run.arguments.items(), *_options(subject).items()):
        option = name.replace("_", "-")
        if name == "storage_options":
            note = "\n# Add your --storage-options."
        elif _is_withheld(name, value):
            return IN_MEMORY
        elif isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        else:
            words += [f"--{option}", _as_text(name, value)]
    return _reminder(subject) + shlex.join(words) + note


def _options(subject: Subject) -> dict[str, Any]:
    """The arguments of `open_dataset`, with the one that keeps the classes out of the features."""
    assert subject.data is not None
    options = dict(Input.of(subject.data).options)
    if not options.get("storage_options"):
        options.pop("storage_options", None)
    if isinstance(mask := options.get("mask"), str) and "://" in mask:
        options["mask"] = stored_name(mask)
    return options


def _path(subject: Subject) -> str | None:
    return subject.file_name if subject.is_unsaved else subject.path


def _reminder(subject: Subject) -> str:
    return f"# First save the data as {subject.file_name}\n" if subject.is_unsaved else ""


def _as_text(name: str, value: Any) -> str:
    if name in LISTS and all(str(item).isidentifier() for item in value):
        return ",".join(value) or "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _is_withheld(name: str, value: Any) -> bool:
    """An array would be too long, and storage options hold credentials."""
    return name == "storage_options" or (name in ("weights", "mask") and not isinstance(value, str))
