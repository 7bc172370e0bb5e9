"""What `--out` and `--report` name. Each is checked before the work, and appears complete or not at all."""

import contextlib
import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from peakmeans.cli.options import Labelling, Overwrite, Reading
from peakmeans.cli.terminal import to_json
from peakmeans.errors import InputError, OutputExistsError

if TYPE_CHECKING:
    from peakmeans.engine.dataset import Dataset
    from peakmeans.sources.location import Location

MODEL, SUMMARY, FIGURE = "model.pkm", "summary.json", "scaling.png"
RESULT_NAMES = ("labels.zarr", "labels.parquet", "table.csv", "runs.csv", "projection.csv", MODEL, SUMMARY, FIGURE)

Out = Annotated[str | None, Option("--out", "-o", metavar="DIR", help="A new folder for the results.")]


@dataclass(frozen=True)
class Saving:
    out: Out = None
    report: Annotated[str | None, Option(metavar="FILE.html", help="Write a self-contained page with pictures.")] = None
    overwrite: Overwrite = False

    def checked(
        self,
        reading: Reading,
        data: str,
        inputs: Iterable["Location"],
        labelling: Labelling | None = None,
        checkpoint: str | None = None,
    ) -> "Outputs":
        from peakmeans.outputs.staging import check_target

        folder, report = (None if path is None else reading.locate(path, data) for path in (self.out, self.report))
        protected, own_names = list(inputs), [*RESULT_NAMES]
        if folder is None and labelling not in (None, Labelling()):
            raise InputError("Labels are written only with --out. Add it, or leave out the options for labels.")
        if checkpoint is not None:
            file = reading.locate(checkpoint, data)
            try:
                for output in filter(None, (folder, report)):
                    check_target(file, overwrite=True, inputs=[output])
            except InputError:
                raise InputError("Keep the --checkpoint apart from --out and --report, which appear later.") from None
        if report:
            if not report.basename.lower().endswith((".html", ".htm")):
                raise InputError(f"--report takes a name that ends in .html, not {report.name}.")
            import_module("peakmeans.plots")  # It says so if matplotlib is missing.
            check_writable(report, self.overwrite, protected)
            own_names.append(report.basename)
        if folder:
            check_writable(folder, self.overwrite, protected)
            check_replaceable(folder, own_names)
        return Outputs(folder, report, self.overwrite, own_names)


@dataclass(frozen=True)
class Outputs:
    folder: "Location | None"
    report: "Location | None"
    overwrite: bool
    own_names: Collection[str] = RESULT_NAMES
    mark: str = SUMMARY

    @contextlib.contextmanager
    def filling(self, result: dict[str, Any]) -> Iterator["Stage"]:
        """The staged folder. It gets `result` as its summary, and `result` gets the paths of its files."""
        from peakmeans.outputs.staging import staged

        assert self.folder is not None
        with staged(self.folder, overwrite=self.overwrite) as place:
            stage = Stage(place, result.setdefault("outputs", {}))
            yield stage
            stage.put(
                "summary", SUMMARY, to_json({key: result[key] for key in result if key != "outputs"}).encode() + b"\n"
            )
            if self.overwrite:
                # Other files may have arrived during the work.
                check_replaceable(self.folder, self.own_names, self.mark)

    def write_report(self, subject: Any, dataset: "Dataset", result: dict[str, Any]) -> None:
        """Call it last: the page may lie in the folder."""
        if self.report:
            from peakmeans.experiments.report import write_report

            write_report(subject, self.report, dataset, self.overwrite)
            result.setdefault("outputs", {})["report"] = self.report.name


@dataclass(frozen=True)
class Stage:
    place: "Location"
    #: Where each file will be, by its role.
    names: dict[str, str]

    def file(self, role: str, name: str) -> "Location":
        self.names[role] = (self.place / name).name
        return self.place / name

    def put(self, role: str, name: str, content: bytes) -> None:
        with self.place.writing():
            self.place.fs.makedirs(self.place.path, exist_ok=True)
            self.place.fs.pipe_file(self.file(role, name).path, content)

    def put_model(self, model: Any, data: "Dataset", labelling: Labelling) -> None:
        format = labelling.format or ("parquet" if data.source.tabular or labelling.partition_by_label else "zarr")
        model.write(data, self.file("labels", f"labels.{format}"), **vars(labelling))
        model.save(self.file("model", MODEL))

    def put_table(self, role: str, frame: Any) -> None:
        from peakmeans.experiments.report import write_csv

        write_csv(frame, self.file(role, f"{role}.csv"))


class _OnlyTrying(Exception):
    pass


def check_writable(target: "Location", overwrite: bool, inputs: Iterable["Location"] = ()) -> None:
    """Try the place now, so that hours of work are not lost to it."""
    from peakmeans.outputs.staging import staged

    with contextlib.suppress(_OnlyTrying), staged(target, overwrite=overwrite, inputs=inputs) as stage:
        with stage.writing():
            stage.fs.pipe_file(stage.path, b"")
        raise _OnlyTrying


def check_replaceable(folder: "Location", own_names: Collection[str], mark: str = SUMMARY) -> None:
    """A slip in the path must not cost the user other files. `mark` is a name that such a folder always holds."""
    with folder.writing():
        folder.fs.invalidate_cache()
        paths = folder.fs.ls(folder.path, detail=False) if folder.fs.exists(folder.path) else []
    names = {posixpath.basename(path.rstrip("/")) for path in paths}
    if names and (mark not in names or names - set(own_names)):
        stray = min(names - set(own_names) or names)
        raise OutputExistsError(
            f"Replacing {folder.name} would remove {stray}. Choose another --out, or remove it yourself."
        )
