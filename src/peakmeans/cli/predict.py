"""`peakmeans predict`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from peakmeans.cli import results, summary, terminal
from peakmeans.cli.options import AsJson, Data, Labelling, Overwrite, Reading, Running


def predict(
    model: Annotated[str, Argument(metavar="MODEL", help="A model file, or the --out folder of a fit.")],
    data: Data,
    out: Annotated[str, Option("--out", "-o", metavar="PATH", help="Where to write the labels: Zarr or Parquet.")],
    *,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    labelling: Labelling,
    reading: Reading,
    running: Running,
) -> None:
    """Label DATA with a saved model. Columns are matched by name."""
    from peakmeans.estimators.loading import load
    from peakmeans.outputs.ownership import MODEL

    file, target = reading.locate(model, data), reading.locate(out, data)
    with file.reading():
        file = file / MODEL if file.fs.isdir(file.path) else file
    fitted: Any = load(file)
    names = getattr(fitted, "feature_names_in_", None)
    dataset = reading.open(data, None if names is None else tuple(names))
    results.check_writable(target, "labels", overwrite, [file, *dataset.source.locations])
    with running.working():
        written = fitted.write(dataset, target, overwrite=overwrite, **vars(labelling))
    result = summary.of_data(dataset.source) | summary.of_model(fitted)
    result |= {"n_skipped": written.n_skipped, "cluster_sizes": written.cluster_sizes}
    terminal.show(result | {"outputs": {"labels": written.path}}, as_json, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield from summary.data_lines(result)
    yield summary.field("Model", summary.method_text(result))
    yield from summary.cluster_lines(result)
    yield from summary.closing_lines(result)
