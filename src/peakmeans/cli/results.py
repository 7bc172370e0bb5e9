"""What `--out` and `--report` name. Each is checked before the work, and appears complete or not at all."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from peakmeans.cli.options import Labelling, Overwrite, Reading
from peakmeans.cli.terminal import to_json
from peakmeans.errors import InputError
from peakmeans.outputs.formats import WRITERS, Format, choose_format, given_options, load

if TYPE_CHECKING:
    from peakmeans.engine.dataset import Dataset
    from peakmeans.sources.storage.location import Location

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
        inputs: Iterable[Location],
        labelling: Labelling | None = None,
        checkpoint: str | None = None,
    ) -> Outputs:
        from peakmeans.outputs.staging import check_target

        folder, report = (None if path is None else reading.locate(path, data) for path in (self.out, self.report))
        protected = list(inputs)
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
            check_writable(report, "report", self.overwrite, protected)
        if folder:
            check_writable(folder, "results", self.overwrite, protected)
        return Outputs(folder, report, self.overwrite)


@dataclass(frozen=True)
class Outputs:
    folder: Location | None
    report: Location | None
    overwrite: bool
    kind: str = "results"

    @contextlib.contextmanager
    def filling(self, result: dict[str, Any]) -> Iterator[ResultFolder]:
        """The staged folder. It gets `result` as its summary, and `result` gets the paths of its files."""
        from peakmeans.outputs.ownership import SUMMARY
        from peakmeans.outputs.staging import staged

        assert self.folder is not None
        with staged(self.folder, self.kind, overwrite=self.overwrite) as place:
            stage = ResultFolder(place, result.setdefault("outputs", {}))
            yield stage
            stage.put(
                "summary", SUMMARY, to_json({key: result[key] for key in result if key != "outputs"}).encode() + b"\n"
            )

    def write_report(self, subject: Any, dataset: Dataset, result: dict[str, Any]) -> None:
        """Call it last: the page may lie in the folder."""
        if self.report:
            from peakmeans.experiments.report import write_report

            write_report(subject, self.report, dataset, self.overwrite)
            result.setdefault("outputs", {})["report"] = self.report.name


@dataclass(frozen=True)
class ResultFolder:
    place: Location
    #: Where each file will be, by its role.
    names: dict[str, str]

    def file(self, role: str, name: str) -> Location:
        self.names[role] = (self.place / name).name
        return self.place / name

    def put(self, role: str, name: str, content: bytes) -> None:
        with self.place.writing():
            self.place.make_folder()
            self.place.fs.pipe_file(self.file(role, name).path, content)

    def put_model(self, model: Any, data: Dataset, labelling: Labelling) -> None:
        from peakmeans.outputs.ownership import MODEL

        suffix = check_labelling(data, labelling, model.model_.n_clusters).suffixes[0]
        model.write(data, self.file("labels", f"labels{suffix}"), **vars(labelling))
        model.save(self.file("model", MODEL))

    def put_table(self, role: str, frame: Any) -> None:
        from peakmeans.experiments.report import csv_bytes

        self.put(role, f"{role}.csv", csv_bytes(frame))


def check_labelling(data: Dataset, labelling: Labelling, n_clusters: int) -> Format:
    """The format of the labels. Call it before a fit too, so that the fit is not lost to an unsuitable option."""
    from peakmeans.outputs.labeller import check_nearest
    from peakmeans.outputs.smoothing import smoothing_radii

    if (nearest := vars(labelling).get("nearest")) is not None and n_clusters > 0:
        check_nearest(nearest, n_clusters)
    smoothing_radii(data.source, vars(labelling).get("smooth"))
    options = given_options(partition_by_label=labelling.partition_by_label)
    format = WRITERS[choose_format(data.source, labelling.format, options)]
    load(format.writer)  # It says so if an extra is missing.
    return format


class _OnlyTrying(Exception):
    pass


def check_writable(target: Location, kind: str, overwrite: bool, inputs: Iterable[Location] = ()) -> None:
    """Try the place now, so that hours of work are not lost to it."""
    from peakmeans.outputs.staging import staged

    with contextlib.suppress(_OnlyTrying), staged(target, kind, overwrite=overwrite, inputs=inputs) as stage:
        with stage.writing():
            stage.fs.pipe_file(stage.path, b"")
        raise _OnlyTrying
