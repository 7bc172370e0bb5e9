"""The data on the bench, with the runs that were made on it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import peakmeans as pm
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.experiments.classes import apart_from
from peakmeans.experiments.preview import Preview
from peakmeans.explorer.drawing import CLASS, FEATURES, MAX_POINTS, Drawing
from peakmeans.explorer.inputs import Input
from peakmeans.explorer.runs import FitRecord
from peakmeans.features.preparation import Preparation
from peakmeans.outputs.ownership import DRAWING_KEY
from peakmeans.outputs.staging import staged

#: Those of a drawing, and of `peakmeans generate --classes`.
CLASS_COLUMNS = (CLASS, "class_id")


@dataclass(eq=False)
class Subject:
    title: str
    #: Both are None for a blank sheet.
    data: Dataset | None = None
    preview: Preview | None = None
    #: What the user asked to open.
    input: Input = field(default_factory=Input)
    #: Where the rows are stored, free of credentials; None while they are in memory only.
    path: str | None = None
    #: Of the storage, when it was opened.
    fingerprint: str = ""
    class_column: str | None = None
    #: The rows of a drawing or an example, which the page can save, and the name to save them under.
    table: pa.Table | None = None
    file_name: str = "drawing.csv"
    #: The same rows, if the brush may change them.
    drawing: Drawing | None = None
    #: Its x and y are known to be in one unit, as on a sheet of paper.
    one_scale: bool = False
    runs: list[FitRecord] = field(default_factory=list)

    @cached_property
    def shown(self) -> NDArray:
        """The rows on the screen, after any preparation. They may have gaps."""
        return np.empty((0, 2)) if self.preview is None else self.preview.sample[:MAX_POINTS]

    @cached_property
    def classes(self) -> NDArray | None:
        """Of the rows on the screen: an index in `class_names`, or -1."""
        if self.preview is None or self.preview.classes is None or not self.preview.class_names:
            return None
        # A drawing remembers the classes that were erased, so the others keep their numbers and colours.
        return (
            self.preview.classes[:MAX_POINTS] if self.drawing is None else self.drawing.classes[self.preview.positions]
        )

    @property
    def class_names(self) -> tuple[Any, ...]:
        return self.drawing.names if self.drawing else self.preview.class_names if self.preview else ()

    @property
    def names(self) -> tuple[str, ...]:
        return FEATURES if self.preview is None else self.preview.names

    @property
    def preparation(self) -> Preparation | None:
        return None if self.preview is None else self.preview.preparation

    @property
    def has_gaps(self) -> bool:
        return self.preview is not None and self.preview.n_incomplete > 0

    @property
    def is_small(self) -> bool:
        """A fit takes milliseconds, so there is no need to save passes."""
        return self.preview is None or (self.preview.complete and self.preview.sample.size <= 4 * MAX_POINTS)

    @property
    def is_raster(self) -> bool:
        return self.data is not None and len(self.data.source.shape) > 1

    @property
    def is_unsaved(self) -> bool:
        return self.table is not None and self.path is None

    def unchanged_data(self) -> Dataset:
        """The data, provided that it is still what the picture shows."""
        assert self.data is not None
        if self.data.source.fingerprint() != self.fingerprint:
            raise InputError(f"{self.title} has changed since it was opened. Press Open to read it again.")
        return self.data

    def edited(self, drawing: Drawing) -> Subject:
        subject = tabled("Drawing", drawing.table()) if len(drawing.points) else blank_sheet()
        subject.drawing, subject.file_name, subject.one_scale = drawing, self.file_name, self.one_scale
        return subject

    def followed_by(self, asked: Input) -> Subject:
        """Other data, or the same with other options. A drawing or an example can then still be saved."""
        subject = opened(asked.source, asked.options)
        if self.table is not None and asked.source is self.table:
            subject.title, subject.table, subject.path = self.title, self.table, self.path
            subject.file_name, subject.one_scale = self.file_name, self.one_scale
        return subject

    def forget_file(self) -> None:
        """Other rows are now stored under its name."""
        self.path = None
        if self.table is None and self.drawing is not None:
            kept = self.edited(self.drawing)
            self.title, self.table, self.data = kept.title, kept.table, kept.data
            self.input, self.fingerprint = kept.input, kept.fingerprint

    def save(self, path: str, overwrite: bool) -> None:
        from pyarrow import csv, parquet

        if self.table is None:
            raise InputError("Only a drawing or an example can be saved. Draw something, or choose one.")
        write = {".csv": csv.write_csv, ".parquet": parquet.write_table}.get(os.path.splitext(path)[1])
        if write is None:
            raise InputError("The name of the data's file must end in .csv or .parquet.")
        with (
            staged(path, "drawing", overwrite=overwrite) as stage,
            stage.writing(),
            stage.fs.open(stage.path, "wb") as file,
        ):
            write(self.table.replace_schema_metadata({DRAWING_KEY: "1"}), file)


def blank_sheet() -> Subject:
    return Subject("Blank sheet", drawing=Drawing(), one_scale=True)


def tabled(title: str, table: pa.Table) -> Subject:
    subject = opened(table)
    subject.title, subject.table, subject.file_name = title, table, f"{title.lower().replace(' ', '-')}.csv"
    subject.one_scale = subject.drawing is not None
    return subject


def opened(source: Any, options: Mapping[str, Any] | None = None) -> Subject:
    """`options` are those of an `Input`."""
    data = Input(source, options or {}).open()
    given, fingerprint = Input.of(data), data.source.fingerprint()
    asked = Input(given.source, {**(options or {}), **given.options})
    columns = {*(data.source.feature_names or ()), *data.source.ignored_names, *data.source.carried_names}
    class_column = asked.options.get("classes")
    if class_column is None and data.source.tabular and data.opened_as is not None:
        free = columns - set(asked.options.get("columns", ()))
        class_column = next((name for name in CLASS_COLUMNS if name in free), None)
    if class_column is not None:
        data = apart_from(data, class_column)
    preview = pm.preview(data, classes=class_column, prepare=asked.options.get("prepare"))
    class_column = class_column if preview.class_names else None
    subject = Subject(data.source.name, data, preview, asked, asked.path, fingerprint, class_column)
    # Saving a drawing must lose no row, column or value of its file.
    is_plain = asked.options.keys() <= {"classes", "cache", "storage_options"} and columns <= {*FEATURES, CLASS}
    is_whole = data.source.n_rows == len(preview.sample) <= MAX_POINTS and not subject.has_gaps
    can_name = all(type(name) in (str, int, float) for name in preview.class_names)
    if is_plain and is_whole and can_name and preview.names == FEATURES:
        order = preview.positions.argsort()
        classes = np.full(len(order), -1) if preview.classes is None else preview.classes[order]
        subject.drawing = Drawing(preview.sample[order].astype(np.float64), classes, preview.class_names)
    return subject
