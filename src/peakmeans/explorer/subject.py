"""The data on the bench, with the runs that were made on it."""

from __future__ import annotations

import inspect
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import peakmeans as pm
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.experiments.preview import Preview
from peakmeans.explorer.drawing import CLASS, FEATURES, MAX_POINTS, Drawing
from peakmeans.explorer.runs import FitRecord
from peakmeans.outputs.ownership import DRAWING_KEY
from peakmeans.outputs.staging import staged
from peakmeans.sources.storage.secrets import without_credentials

#: Those of a drawing, and of `peakmeans generate --classes`.
CLASS_COLUMNS = (CLASS, "class_id")
#: The arguments of `open_dataset` that take several names.
PUBLIC_OPTIONS = inspect.signature(pm.open_dataset).parameters
LISTS = ("columns", "keep")


@dataclass(eq=False)
class Subject:
    title: str
    #: Both are None for a blank sheet.
    data: Dataset | None = None
    preview: Preview | None = None
    #: Where the rows are stored, free of credentials; None while they are in memory only.
    path: str | None = None
    #: The arguments of `open_dataset` that were given.
    options: dict[str, Any] = field(default_factory=dict)
    class_column: str | None = None
    #: The rows of a drawing or an example, which the page can save.
    table: pa.Table | None = None
    #: The same rows, if the brush may change them.
    drawing: Drawing | None = None
    runs: list[FitRecord] = field(default_factory=list)

    @cached_property
    def shown(self) -> NDArray:
        """The rows on the screen."""
        return np.empty((0, 2)) if self.preview is None else self.preview.sample[:MAX_POINTS]

    @property
    def names(self) -> tuple[str, ...]:
        return FEATURES if self.preview is None else self.preview.names

    @property
    def is_small(self) -> bool:
        """A fit takes milliseconds, so there is no need to save passes."""
        return self.preview is None or (self.preview.complete and self.preview.sample.size <= 4 * MAX_POINTS)

    @property
    def is_unsaved(self) -> bool:
        return self.table is not None and self.path is None

    @property
    def file_name(self) -> str:
        """What to suggest for saving the table."""
        return "drawing.csv" if self.table is None else f"{self.title.lower().replace(' ', '-')}.csv"

    def forget_file(self) -> None:
        """Other rows are now stored under its name."""
        self.path = None
        if self.table is None and self.drawing is not None:
            self.table = self.drawing.table()
            self.data, self.title = pm.open_dataset(self.table), "Drawing"

    def save(self, path: str, overwrite: bool) -> None:
        from pyarrow import csv, parquet

        write = {".csv": csv.write_csv, ".parquet": parquet.write_table}.get(os.path.splitext(path)[1])
        if write is None:
            raise InputError("The name of the data's file must end in .csv or .parquet.")
        assert self.table is not None
        with (
            staged(path, "drawing", overwrite=overwrite) as stage,
            stage.writing(),
            stage.fs.open(stage.path, "wb") as file,
        ):
            write(self.table.replace_schema_metadata({DRAWING_KEY: "1"}), file)


def drawn(drawing: Drawing) -> Subject:
    if not len(drawing.points):
        return Subject("Blank sheet", drawing=drawing)
    subject = tabled("Drawing", drawing.table())
    subject.drawing = drawing
    return subject


def tabled(title: str, table: pa.Table) -> Subject:
    subject = opened(table)
    subject.title, subject.table = title, table
    return subject


def opened(source: Any, options: dict[str, Any] | None = None, class_column: str | None = None) -> Subject:
    """Unless another is named, the classes are in a column of CLASS_COLUMNS that is no feature."""
    data = source if isinstance(source, Dataset) else pm.open_dataset(source, **(options or {}))
    others = (*data.source.ignored_names, *data.source.carried_names)
    if data.opened_as is not None:
        class_column = class_column or next((name for name in CLASS_COLUMNS if name in others), None)
    if class_column in (data.source.feature_names or ()):
        from peakmeans.experiments.classes import apart_from

        data = apart_from(data, class_column)
    source, options = data.opened_as or (None, {})
    options = {name: value for name, value in options.items() if value is not None and name in PUBLIC_OPTIONS}
    options |= {name: np.ravel(np.array(options[name], object)).tolist() for name in LISTS if name in options}
    preview = pm.preview(data, classes=class_column)
    path = stored_name(source) if isinstance(source, str | os.PathLike) else None
    subject = Subject(data.source.name, data, preview, path, options, class_column)
    plain = not options and set(others) <= {CLASS} and preview.names == FEATURES
    if plain and data.source.n_rows == len(preview.sample) <= MAX_POINTS:
        order = preview.positions.argsort()
        classes = np.zeros(len(order), np.intp) if preview.classes is None else preview.classes[order].clip(0)
        subject.drawing = Drawing(preview.sample[order].astype(np.float64), classes)
    return subject


def stored_name(path: str | os.PathLike[str]) -> str:
    """A name that finds the same data from any folder."""
    name = os.fspath(path)
    return without_credentials(name) if "://" in name else os.path.abspath(os.path.expanduser(name))
