"""The Python and the command that repeat a run."""

from __future__ import annotations

import csv
import io
import json
import shlex
from typing import Any

from peakmeans.explorer.runs import FitRecord
from peakmeans.explorer.subject import LISTS, Subject

IN_MEMORY = "# The command reads files, and this data or its weights are in memory. Use the Python."


def python(subject: Subject, run: FitRecord) -> str:
    # An array of weights would be too long, and storage options hold credentials.
    options = [
        f"{name}={name if _is_withheld(name, value) else repr(value)}" for name, value in subject.options.items()
    ]
    path = _path(subject)
    arguments = ", ".join(f"{name}={value!r}" for name, value in run.arguments.items())
    return (
        f"{_reminder(subject)}import peakmeans as pm\n"
        f"data = pm.open_dataset({', '.join(['X' if path is None else repr(path), *options])})\n"
        f"model = pm.{run.settings.estimator}({arguments}).fit(data)"
    )


def command(subject: Subject, run: FitRecord) -> str:
    if (path := _path(subject)) is None:
        return IN_MEMORY
    words = ["peakmeans", "fit", path, "--method", "fcm" if run.settings.fuzzy else "kmeans"]
    note = ""
    for name, value in (*run.arguments.items(), *subject.options.items()):
        if name == "storage_options":
            note = "\n# Add your --storage-options."
        elif _is_withheld(name, value):
            return IN_MEMORY
        else:
            words += ["-k" if name == "n_clusters" else f"--{name.replace('_', '-')}", _as_text(name, value)]
    return _reminder(subject) + shlex.join(words) + note


def _path(subject: Subject) -> str | None:
    return subject.file_name if subject.is_unsaved else subject.path


def _reminder(subject: Subject) -> str:
    return f"# First save the data as {subject.file_name}\n" if subject.is_unsaved else ""


def _as_text(name: str, value: Any) -> str:
    if isinstance(value, str) and name not in LISTS:
        return value
    if name not in LISTS:
        return json.dumps(value, separators=(",", ":"))
    line, is_plain = io.StringIO(), all(str(item).isidentifier() for item in value)
    csv.writer(line, quoting=csv.QUOTE_MINIMAL if is_plain else csv.QUOTE_ALL, lineterminator="").writerow(value)
    return line.getvalue()


def _is_withheld(name: str, value: Any) -> bool:
    return name == "storage_options" or (name == "weights" and not isinstance(value, str))
