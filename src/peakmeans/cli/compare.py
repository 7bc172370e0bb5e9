"""`peakmeans compare`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from peakmeans.cli import results, summary, terminal, values
from peakmeans.cli.options import START_NAMES, AsJson, Data, Iterating, Reading, Running

HEADINGS = {
    "start": "start",
    "k": "k",
    "min_iterations": "iterations: min",
    "mean_iterations": "mean",
    "max_iterations": "max",
    "total_iterations": "total",
    "start_seconds": "start, s",
    "fit_seconds": "fit, s",
    "objective": "objective",
    "error_index": "error index",
}


def compare(
    data: Data,
    n_clusters: Annotated[
        str, Option("-k", "--n-clusters", metavar="RANGE", help="The values of k, such as 3 or 2..7.")
    ],
    *,
    starts: Annotated[str, Option(metavar="A,B", help=f"Any of {START_NAMES}.")] = "inofrep,k-means++,random",
    repeats: Annotated[int, Option(metavar="N", help="Runs for each start and k.")] = 10,
    classes: Annotated[str | None, Option(metavar="NAME", help="A column of classes, for the error index.")] = None,
    saving: results.Saving,
    as_json: AsJson = False,
    iterating: Iterating,
    reading: Reading,
    running: Running,
) -> None:
    """Compare starts on the textbook loops, as the papers do."""
    counts, dataset = values.whole_numbers(n_clusters, "-k"), iterating.open(reading, data)
    outputs = saving.checked(reading, data, dataset.source.locations)
    from peakmeans.experiments import compare as experiment
    from peakmeans.experiments.classes import apart_from
    from peakmeans.features.learning import open_prepared

    dataset = apart_from(dataset, classes)
    estimator = iterating.estimator(max(counts), data, reading)
    chosen = [values.start(text) for text in values.items([starts]) or ()]
    with running.working():
        found = experiment.compare(estimator, dataset, counts, chosen, repeats, classes)
        dataset = open_prepared(dataset, None, estimator.prepare)  # For the names of the features.
        result = summary.of_data(dataset.source) | {"method": iterating.method, "m": found.m, "repeats": repeats}
        result |= {"table": found.table.to_dict("records"), "runs": found.runs.to_dict("records"), "classes": classes}
        if outputs.folder:
            with outputs.filling(result) as stage:
                stage.put_table("table", found.table)
                stage.put_table("runs", found.runs)
        outputs.write_report(found, dataset, result)
    terminal.show(result, as_json, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    shown = [name for name in HEADINGS if name != "error_index" or result["classes"]]
    fuzziness = f", m = {result['m']:g}" if result["m"] else ""
    runs = summary.counted(result["repeats"], "run")
    yield from summary.data_lines(result)
    yield summary.field("Method", f"{summary.method_title(result)}{fuzziness}; means of {runs} each")
    yield ""
    rows = ([terminal.figure(row[n], 6 if n == "objective" else 3) for n in shown] for row in result["table"])
    yield from terminal.table([HEADINGS[name] for name in shown], rows, left=[0])
    yield from summary.closing_lines(result)
