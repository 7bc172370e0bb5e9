"""`peakmeans scale`."""

from collections.abc import Iterator
from importlib import import_module
from typing import Annotated, Any

from typer import Argument, Option

from peakmeans.cli import results, summary, terminal, values
from peakmeans.cli.options import AsJson, MemoryLimit, Modelling, Overwrite, Reading, Running, Scheduler, SchedulerFile
from peakmeans.errors import InputError


def scale(
    data: Annotated[str | None, Argument(metavar="DATA", help="Stored data. Without it, synthetic rows.")] = None,
    n_clusters: Annotated[int, Option("-k", "--n-clusters", metavar="K", help="How many centres.")] = 8,
    *,
    workers: Annotated[
        str | None, Option(metavar="N,N", help="The numbers of workers to try, or the most. By default, all there are.")
    ] = None,
    experiments: Annotated[str, Option(metavar="A,B", help="Which to run.")] = "strong,weak,size",
    repeats: Annotated[int, Option(metavar="N", help="Timed passes at each point.")] = 3,
    n_rows: Annotated[str | None, Option("-n", "--rows", metavar="N", help="Of synthetic data; 4M by default.")] = None,
    n_features: Annotated[int | None, Option("-d", "--features", metavar="N", help="Likewise; 16 by default.")] = None,
    out: results.Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    modelling: Modelling,
    reading: Reading,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Measure how a pass scales with workers and rows.

    --out gets the tables and a figure. Every pass reads the storage, unless --cache gives a size.
    """
    from dask.system import CPU_COUNT

    sizes: dict[str, Any] = {"n_rows": n_rows and values.row_count(n_rows, "--rows"), "n_features": n_features}
    sizes = {name: size for name, size in sizes.items() if size is not None}
    if data is not None and sizes:
        raise InputError("--rows and --features describe synthetic data. Leave them out, or leave out DATA.")
    counts, dataset = workers and values.whole_numbers(workers, "--workers"), reading.open_if_given(data)
    outputs = results.Saving(out, None, overwrite).checked(
        reading, data or "", dataset.source.locations if dataset else ()
    )
    if outputs.folder:
        import_module("peakmeans.plots")  # It says so if matplotlib is missing.
    estimator = modelling.estimator(n_clusters, data or "", reading)
    from peakmeans.experiments import scaling

    local = None if scheduler or scheduler_file else max(counts or [CPU_COUNT])
    wanted: Any = counts[0] if counts and len(counts) == 1 else counts or None
    with Running(scheduler, scheduler_file, local, memory_limit).working():
        chosen = values.items([experiments]) or ()
        found = scaling.scale(estimator, dataset, workers=wanted, experiments=chosen, repeats=repeats, **sizes)
    tables = {"table": found.table, "runs": found.runs, "projection": found.projection}
    result: dict[str, Any] = {name: table.to_dict("records") for name, table in tables.items()}
    result |= {"serial_seconds": found.serial_seconds, "remarks": found.remarks}
    if outputs.folder:
        from peakmeans.outputs.ownership import FIGURE
        from peakmeans.plots.style import png

        with outputs.filling(result) as stage:
            for name, table in tables.items():
                stage.put_table(name, table)
            stage.put("figure", FIGURE, png(found.figure(), 150))
    terminal.show(result, as_json, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    rows = result["table"]
    shown = [name for name in rows[0] if name not in ("threads", "fastest", "slowest")]
    cells = ([terminal.figure(row[name], digits=3) for name in shown] for row in rows)
    yield from terminal.table([name.removesuffix("_seconds").replace("_", "-") for name in shown], cells, left=[0])
    yield ""
    yield from result["remarks"]
    yield from summary.closing_lines(result)
