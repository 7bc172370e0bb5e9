"""`peakmeans predict`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from peakmeans.cli import results, summary, terminal
from peakmeans.cli.options import AsJson, Data, Labelling, Overwrite, Reading, Running

ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file, or the --out folder of a fit.")]


def predict(
    model: ModelPath,
    data: Data,
    out: Annotated[
        str, Option("--out", "-o", metavar="PATH", help="Where to write the labels. The suffix chooses the format.")
    ],
    *,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    labelling: Labelling,
    reading: Reading,
    running: Running,
) -> None:
    """Label DATA with a saved model. Columns are matched by name."""
    from peakmeans.estimators.loading import load
    from peakmeans.outputs.model_file import model_file_at

    file, target = model_file_at(reading.locate(model, data)), reading.locate(out, data)
    fitted: Any = load(file)
    dataset = reading.open(data, fitted.model_.schema.selection)
    results.check_writable(target, "labels", overwrite, [file, *dataset.source.locations])
    with running.working():
        written = fitted.write(dataset, target, overwrite=overwrite, **vars(labelling))
    result = summary.of_modelled_data(fitted, dataset.source)
    result |= {"n_skipped": written.n_skipped, "n_outside": written.n_outside, "cluster_sizes": written.cluster_sizes}
    terminal.show(result | {"outputs": {"labels": written.path}}, as_json, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield from summary.data_lines(result)
    if outside := result["n_outside"]:
        yield summary.field("Outside", f"{summary.counted(outside, 'row')} farther out than any training row")
    yield summary.field("Model", summary.method_text(result))
    yield from summary.cluster_lines(result, features=())
    yield "`peakmeans describe` gives these rows' means, and what has moved since the fit."
    yield from summary.closing_lines(result)
