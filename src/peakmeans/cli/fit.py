"""`peakmeans fit`."""

import time

from peakmeans.cli import summary, terminal
from peakmeans.cli.options import AsJson, Clusters, Data, Estimating, Labelling, Reading, Running
from peakmeans.cli.results import Saving, check_labelling


def fit(
    data: Data,
    n_clusters: Clusters,
    *,
    saving: Saving,
    as_json: AsJson = False,
    estimating: Estimating,
    reading: Reading,
    labelling: Labelling,
    running: Running,
) -> None:
    """Cluster DATA, and save its labels and the model."""
    dataset = estimating.open(reading, data)
    outputs = saving.checked(reading, data, dataset.source.locations, labelling, estimating.checkpoint)
    check_labelling(dataset, labelling, n_clusters)
    model = estimating.estimator(n_clusters, data, reading)
    labelling.check_for(model)
    with running.working():
        summary.hold_back_hints()
        began = time.perf_counter()
        model.fit(dataset)
        result = summary.of_fit(model, dataset.source) | {"seconds": time.perf_counter() - began}
        if outputs.folder:
            with outputs.filling(result) as stage:
                stage.put_model(model, dataset, labelling)
        outputs.write_report(model, dataset, result)
    terminal.show(result, as_json, summary.fit_lines)
