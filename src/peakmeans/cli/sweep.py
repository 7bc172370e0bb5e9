"""`peakmeans sweep`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from peakmeans.cli import results, summary, terminal, values
from peakmeans.cli.options import AsJson, Data, Estimating, Labelling, Reading, Running

#: The table's columns, under headings short enough for a terminal.
HEADINGS = {
    "k": "k",
    "objective": "objective",
    "n_iter": "iter",
    "bic": "BIC",
    "aic": "AIC",
    "silhouette": "silhouette",
    "calinski_harabasz": "Calinski-H",
    "davies_bouldin": "Davies-B",
    "xie_beni": "Xie-Beni",
    "kwon": "Kwon",
    "pbmf": "PBMF",
    "partition_entropy": "PE",
    "partition_coefficient": "PC",
    "modified_partition_coefficient": "MPC",
}


def sweep(
    data: Data,
    n_clusters: Annotated[
        str, Option("-k", "--n-clusters", metavar="RANGE", help="The values of k, such as 2..12 or 4,8,16.")
    ] = "2..12",
    *,
    saving: results.Saving,
    as_json: AsJson = False,
    estimating: Estimating,
    reading: Reading,
    labelling: Labelling,
    running: Running,
) -> None:
    """Fit a range of k in shared passes, and recommend one.

    --out gets the table of validity indices, and the recommended model with its labels.
    """
    counts, dataset = values.whole_numbers(n_clusters, "-k"), estimating.open(reading, data)
    outputs = saving.checked(reading, data, dataset.source.locations, labelling, estimating.checkpoint)
    results.check_labelling(dataset, labelling, min(counts))
    estimator = estimating.estimator(max(counts), data, reading)
    labelling.check_for(estimator)
    from peakmeans.experiments import sweep as experiment

    with running.working():
        summary.hold_back_hints()
        found = experiment.sweep(estimator, dataset, counts)
        dataset = found.best.model_.schema.open(dataset)
        result = summary.of_fit(found.best, dataset.source) | {"table": found.table.to_dict("records")}
        result |= {name: getattr(found, name) for name in ("best_k", "rule", "choices", "inofrep_estimate", "n_passes")}
        if len(found.models) > 1 and found.best_k > 2 and found.best_k in (min(counts), max(counts)):
            result["hints"].append("The recommended k is at the end of the range, so try a wider one.")
        if outputs.folder:
            with outputs.filling(result) as stage:
                stage.put_model(found.best, dataset, labelling)
                stage.put_table("table", found.table)
        outputs.write_report(found, dataset, result)
    terminal.show(result, as_json, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    from peakmeans.outputs.html import listing

    rows, choices = result["table"], result["choices"]
    shown = [name for name in HEADINGS if name in rows[0]]

    def cell(row: dict[str, Any], name: str) -> str:
        return terminal.figure(row[name], digits=7 if name in ("bic", "aic") else 4) + (
            "*" if choices.get(name) == row["k"] else " "
        )

    yield from summary.data_lines(result)
    yield ""
    yield from terminal.table([f"{HEADINGS[name]} " for name in shown], ([cell(r, n) for n in shown] for r in rows))
    estimated = any(row["silhouette_is_estimate"] for row in rows)
    yield "* marks each index's choice." + " The silhouette is estimated from a sample." * estimated
    if unfinished := [str(row["k"]) for row in rows if not row["converged"]]:
        yield f"The fit stopped before it converged at k = {listing(unfinished)}."
    yield ""
    yield summary.field("Best", summary.method_text(result))
    yield summary.field("Rule", result["rule"])
    yield summary.field("InoFrep", f"estimates k = {result['inofrep_estimate']} from the peaks")
    yield summary.field("Passes", result["n_passes"])
    yield from summary.cluster_lines(result)
    yield from summary.closing_lines(result)
