"""Results as files for people: one self-contained HTML page, or a table as CSV."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from peakmeans._version import __version__
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.opening import as_dataset
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer
from peakmeans.experiments.sweep import MAX_MEMBERS, Sweep
from peakmeans.init import InoFrep
from peakmeans.outputs import html
from peakmeans.outputs.csv_labels import as_text
from peakmeans.outputs.description.result import Description
from peakmeans.outputs.staging import check_target, staged
from peakmeans.sources.storage.location import Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Place = str | os.PathLike[str] | Location

PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}
body{{font:15px/1.45 system-ui,sans-serif;color:#222;background:#fff;max-width:72em;margin:2em auto;padding:0 1em}}
h1{{font-size:1.5em}} h2{{font-size:1.15em;margin-top:1.8em}} table{{font-size:.9em}}
footer{{color:#666;margin-top:2em}}
img{{display:block;max-width:100%;margin:1.5em 0}}</style></head>
<body class="peakmeans"><h1>{title}</h1>
{body}
<footer>peakmeans {version}</footer></body></html>
"""


def write_report(result: Any, path: Place, data: Any = None, overwrite: bool = False) -> None:
    """Write one HTML page, with no script and no outside file.

    Parameters
    ----------
    result : Clusterer, Description, Sweep or Comparison
        What the page is about.
    path : str or path-like
        The file to write.
    data : array-like, frame, path or Dataset, optional
        With it, the page on a model or a sweep also describes the clusters, from one pass, and pictures them.
    overwrite : bool, default False
        Replace an earlier output of peakmeans at that place.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.report import write_report
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> model = pm.KMeans(2, random_state=0).fit(X)
    >>> write_report(model, "report.html")
    """
    model = result.best if isinstance(result, Sweep) else result
    if isinstance(model, Clusterer) and hasattr(model, "cluster_centers_"):
        opened = None if data is None else model.model_.schema.open(data)
        if isinstance(result, Sweep):
            title, parts = f"Sweep of {type(model).__name__}", _sweep_parts(result, opened)
        else:
            title, parts = html.model_title(model), _model_parts(model, opened, count_polygons=True)
    elif isinstance(result, Description):
        opened = None if data is None else as_dataset(data)
        title, parts = "Description of the clusters", _description_parts(result)
    elif hasattr(result, "runs") and hasattr(result, "table"):
        opened = None if data is None else as_dataset(data)
        title, parts = "Comparison of starts", _comparison_parts(result)
    else:
        raise InputError(
            "A report is about a fitted model, a description, a sweep or a comparison, "
            f"not this {type(result).__name__}."
        )
    inputs = () if opened is None else opened.source.locations
    target = check_target(path, "report", overwrite=overwrite, inputs=inputs)
    title += "" if opened is None else f" on {opened.source.name}"
    page = PAGE.format(title=html.escape(title), style=html.STYLE, body="\n".join(parts), version=__version__)
    write_file(page.encode(errors="replace"), target, "report", overwrite)


def write_csv(frame: pd.DataFrame, path: Place, overwrite: bool = False) -> None:
    """Write a frame without its index. Text that a spreadsheet would take for a formula gets a leading apostrophe.

    Parameters
    ----------
    frame : DataFrame
        The table.
    path : str or path-like
        The file to write.
    overwrite : bool, default False
        Replace an earlier output of peakmeans at that place.

    Examples
    --------
    >>> import pandas as pd
    >>> from peakmeans.experiments.report import write_csv
    >>> write_csv(pd.DataFrame({"k": [2, 3]}), "table.csv")
    """
    write_file(csv_bytes(frame), path, "table", overwrite)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    cells = frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_as_text))
    # With this line ending, a lone carriage return in a cell is quoted too, and cannot begin a row.
    text = cells.to_csv(index=False, header=list(map(_as_text, frame.columns)), lineterminator="\r\n")
    return text.encode(errors="replace")


def _as_text(value: Any) -> Any:
    return as_text(value) if isinstance(value, str) else value


def write_file(content: bytes, path: Place, kind: str, overwrite: bool) -> None:
    target = check_target(path, overwrite=overwrite)
    with target.writing():
        if target.fs.isdir(target.path):
            raise InputError(f"{target.name} is a folder. Give the name of a file.")
    with staged(target, kind, overwrite=overwrite) as stage, stage.writing():
        stage.fs.pipe_file(stage.path, content)


def _image(figure: Figure) -> str:
    from peakmeans.plots.style import png

    source, width = base64.b64encode(png(figure, 150)).decode(), round(figure.get_figwidth() * 100)
    return f'<img alt="{html.escape(figure.get_suptitle())}" width="{width}" src="data:image/png;base64,{source}">'


def _peak_settings(model: Clusterer) -> InoFrep:
    return model.init if isinstance(model.init, InoFrep) else InoFrep()


def _prepared(model: Clusterer) -> str:
    return "" if model.prepare_ is None else ", as prepared"


def _model_parts(model: Clusterer, data: Dataset | None, count_polygons: bool) -> Iterator[str]:
    from peakmeans import plots
    from peakmeans.plots.reading import thinned

    yield html.facts_html(html.model_facts(model)) + html.hints_html(model)
    if data is not None:
        yield "<h2>Clusters</h2>"
        yield from _description_parts(model.describe(data))
        yield "<h2>Rows</h2>"
        if len(data.source.shape) > 1:
            yield _image(plots.raster(model, data))
        yield _image(plots.clusters(model, data))
    yield "<h2>Centres</h2>" + html.centers_html(model)
    yield "<h2>Convergence</h2><p>Work on the sample, which can be most of a fit, is not shown.</p>" + _image(
        plots.convergence(model)
    )
    if data is not None and count_polygons:
        (part, remark), settings = thinned(data), _peak_settings(model)
        remark = _prepared(model) + remark
        yield f"<h2>Features{remark}</h2>" + _image(plots.polygons(part, settings.bins, settings.threshold))


def _description_parts(description: Description) -> Iterator[str]:
    from peakmeans import plots

    yield html.lines_html(description.summary) + _image(plots.heat_map(description))
    yield html.table_html(description.clusters_for_reading)
    for title, rows in (("Most typical", description.typical), ("Most outlying", description.outliers)):
        yield f"<details><summary>{title} rows</summary>{html.table_html(rows)}</details>"


def _sweep_parts(sweep: Sweep, data: Dataset | None) -> Iterator[str]:
    from peakmeans import plots

    yield html.facts_html(sweep.facts())
    yield _image(plots.indices(sweep))
    yield html.table_html(sweep.table, sweep.choices, MAX_MEMBERS)
    yield f"<h2>Recommended: {html.escape(html.model_title(sweep.best))}</h2>"
    yield from _model_parts(sweep.best, data, count_polygons=False)
    yield f"<h2>Features{_prepared(sweep.best)}</h2>"
    yield _image(plots.polygons(sweep.polygons, threshold=_peak_settings(sweep.best).threshold))


def _comparison_parts(comparison: Any) -> Iterator[str]:
    from peakmeans import plots

    yield _image(plots.comparison(comparison))
    yield html.table_html(comparison.table.dropna(axis=1, how="all"), max_rows=len(comparison.table))
