"""`peakmeans fit`, and the saving that `sweep` shares with it."""

import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from peakmeans.cli import results, summary, terminal
from peakmeans.cli.options import AsJson, Clusters, Data, Estimating, Labelling, Overwrite, Reading, Running

if TYPE_CHECKING:
    pass


def fit(
    data: Data,
    n_clusters: Clusters,
    *,
    out: Annotated[
        str | None, Option("--out", "-o", metavar="DIR", help="A new folder for the labels and the model.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    estimating: Estimating,
    reading: Reading,
    labelling: Labelling,
    running: Running,
) -> None:
    """Cluster DATA, and save its labels and the model."""
    from peakmeans.outputs.staging import staged

    dataset = reading.open(data)
    model = estimating.estimator(n_clusters, data, reading, dataset)
    folder = None if out is None else reading.locate(out, data)
    if folder:
        results.check_writable(folder, overwrite, dataset.source.locations)
        results.check_replaceable(folder, results.RESULT_NAMES, results.MODEL)
    with running.working():
        began = time.perf_counter()
        model.fit(dataset)
        result = summary.of_fit(model, dataset.source) | {"seconds": time.perf_counter() - began}
        if folder:
            with staged(folder, overwrite=overwrite) as stage:
                result["outputs"] = results.fill(stage, model, dataset, labelling, result)
    terminal.show(result, as_json, summary.fit_lines)
