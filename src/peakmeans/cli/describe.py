"""`peakmeans describe`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from peakmeans.cli import summary, terminal
from peakmeans.cli.options import AsJson, Data, Reading, Running
from peakmeans.cli.predict import ModelPath
from peakmeans.cli.results import Saving


def describe(
    model: ModelPath,
    data: Data,
    *,
    n_examples: Annotated[int, Option(metavar="N", help="How many typical and outlying rows of each cluster.")] = 5,
    saving: Saving,
    as_json: AsJson = False,
    reading: Reading,
    running: Running,
) -> None:
    """Say what sets each cluster apart in DATA, and what has moved since the fit."""
    from peakmeans.estimators.loading import load
    from peakmeans.outputs.description.result import FRAMES
    from peakmeans.outputs.model_file import model_file_at

    file = model_file_at(reading.locate(model, data))
    fitted: Any = load(file)
    dataset = reading.open(data, fitted.model_.schema.selection, categories=True)
    outputs = saving.checked(reading, data, [file, *dataset.source.locations])
    with running.working():
        found = fitted.describe(dataset, n_examples=n_examples)
    frames = {name: getattr(found, name) for name in FRAMES} | {"clusters": found.clusters.reset_index()}
    result = summary.of_modelled_data(fitted, dataset.source)
    result |= {name: getattr(found, name) for name in ("n_skipped", "median_error", "area_unit", "lines", "notes")}
    result["ignored"] = [name for name in result["ignored"] if name not in dataset.source.categorical_names]
    if as_json or outputs.folder:
        result["description"] = {name: _records(frame) for name, frame in frames.items()}
    if outputs.folder:
        with outputs.filling(result) as stage:
            for name, frame in frames.items():
                if len(frame):
                    stage.put_table(name, frame)
    outputs.write_report(found, dataset, result)
    terminal.show(result, as_json, lambda result: _lines(result, found, dataset.source))


def _records(frame: Any) -> list[dict[str, Any]]:
    """Keys of types that JSON lacks, such as dates, become text."""
    cells = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return [{key: x if isinstance(x, int | float | str | None) else str(x) for key, x in row.items()} for row in cells]


def _lines(result: dict[str, Any], found: Any, source: Any) -> Iterator[str]:
    yield from summary.data_lines(result | {"n_skipped": 0})  # The notes give them.
    yield summary.field("Model", summary.method_text(result))
    clusters = found.clusters_for_reading.head(summary.MOST_CLUSTERS)
    keys = [_first_keys(frame, source) for frame in (found.typical, found.outliers)]
    rows = ([*row, *(key.get(row[0]) for key in keys)] for row in clusters.itertuples(index=False, name=None))
    yield ""
    yield from terminal.table([*clusters.columns, "most typical", "most outlying"], rows)
    yield ""
    yield from found.summary
    yield from summary.closing_lines(result)


def _first_keys(examples: Any, source: Any) -> dict[int, str]:
    """For each cluster, its first example by its coordinates or its first key, or else by its row number."""
    names = source.coordinates.dims if source.coordinates else source.carried_names[:1]
    keys = [name for name in names if name in examples.columns[3:]] or ["row"]
    rows = examples.drop_duplicates("cluster")[["cluster", *keys]].itertuples(index=False, name=None)
    return {label: ", ".join(f"{key} {x}" for key, x in zip(keys, cells, strict=True)) for label, *cells in rows}
