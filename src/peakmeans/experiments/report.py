"""Results as files for people: one self-contained HTML page, or a table as CSV."""

from __future__ import annotations

import base64
import glob
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from peakmeans._version import __version__
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.opening import as_dataset
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer
from peakmeans.experiments.compare import Comparison
from peakmeans.experiments.sweep import MAX_MEMBERS, Sweep
from peakmeans.init import InoFrep
from peakmeans.init.polygons import Polygons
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
h1{{font-size:1.5em;line-height:1.25}} h1,p,li{{overflow-wrap:anywhere}} p,li{{max-width:56em}}
h2{{font-size:1.2em;margin-top:2em;padding-top:.6em;border-top:1px solid #ccc}} h3{{font-size:1em;margin:1.6em 0 0}}
table{{font-size:.9em}} ul{{padding-left:1.2em}} li,details{{margin:.4em 0}} summary{{cursor:pointer}}
footer{{color:#666;margin-top:2em}} img{{display:block;max-width:100%;margin:1.5em 0}}
.hint{{background:#fdf5e2;border-left:3px solid #e69f00;padding:.5em .8em}}
.peakmeans table.facts th{{padding-left:0}}
.peakmeans .scroll tr>:first-child{{position:sticky;left:0;background-color:#fff}}
.peakmeans .scroll tr>.chosen:first-child{{background:#f9e7bf}}
.peakmeans .scroll tr:first-child{{position:sticky;top:0;z-index:1;background:#fff}}
.peakmeans .scores tr>th:first-child{{font-weight:normal;text-align:left;min-width:8em;overflow-wrap:anywhere}}
.peakmeans .scores td,.peakmeans .scores th{{text-align:center;print-color-adjust:exact}}
/* A shadow on the right edge, which the white cover hides once there is no more to scroll to. */
.peakmeans .scroll{{background:linear-gradient(#fff,#fff) right/2em 100% no-repeat local,
linear-gradient(to left,#0004,#0000) right/1em 100% no-repeat}}
@media(max-width:40em){{body{{margin:1em auto}} .peakmeans th,.peakmeans td{{padding:.2em .4em}}}}
@media print{{.peakmeans .scroll{{max-height:none;overflow:visible}}}}</style></head>
<body class="peakmeans"><h1>{title}</h1>
{body}
<footer>peakmeans {version}</footer></body></html>
"""
#: CSS pixels to an inch of a figure; and how far one may shrink before its narrow form is shown, for legible text.
INCH, LEAST_SCALE = 100, 0.85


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
            title, parts = f"{model.model_.title}: choosing the number of clusters", _sweep_parts(result, opened)
        else:
            title, parts = html.model_title(model), _model_parts(model, opened)
    elif isinstance(result, Description):
        opened = None if data is None else as_dataset(data)
        title, parts = "Description of the clusters", _description_page(result)
    elif isinstance(result, Comparison):
        opened = None if data is None else as_dataset(data)
        title, parts = "Comparison of starts", _comparison_parts(result)
    else:
        raise InputError(
            "A report is about a fitted model, a description, a sweep or a comparison, "
            f"not this {type(result).__name__}."
        )
    inputs = () if opened is None else opened.source.locations
    target = check_target(path, "report", overwrite=overwrite, inputs=inputs)
    title += "" if opened is None else f" – {_without_folders(opened.source.name)}"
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


def _without_folders(name: str) -> str:
    """The end of a path or URL, since a page gets sent on. A pattern keeps one folder: *.tif alone says little."""
    path = re.sub(r"\w+://(?:[^/]*@)?([^?]*)(?:\?\S*)?", r"\1", name)
    parts = re.split(r"[/\\]+", path.rstrip("/\\"))
    first = next((number - 1 for number, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
    return "/".join(parts[max(first, 0) :])


def _image(figure: Figure) -> str:
    """The figure twice: as it is, and stacked for a screen on which it would shrink too far."""
    from peakmeans.plots.style import png, stack

    def encoded(dpi: int) -> tuple[str, int]:
        content = base64.b64encode(png(figure, dpi)).decode()
        return f"data:image/png;base64,{content}", round(figure.get_figwidth() * INCH)

    title, (wide, width) = html.escape(figure.get_suptitle()), encoded(150)
    stack(figure)
    narrow, narrow_width = encoded(200)
    screen = f"screen and (max-width:{round(LEAST_SCALE * width)}px)"
    return (
        f'<picture><source media="{screen}" width="{narrow_width}" srcset="{narrow}">'
        f'<img alt="{title}" width="{width}" src="{wide}"></picture>'
    )


def _heat_map(description: Description) -> str:
    """As a table, in which names are whole and text keeps its size on any screen."""
    from peakmeans.plots.scores import cell_colors, scores_of

    found = scores_of(description)
    headings = "".join(f"<th>{html.escape(heading)}</th>".replace("\n", "<br>") for heading in found.headings)
    rows = [f"<tr><th>cluster</th>{headings}</tr>"]
    for name, scores, texts in zip(found.names, found.cells, found.texts, strict=True):
        cells = (
            f'<td style="background:{fill};color:{ink}">{html.escape(text)}</td>'
            for (fill, ink), text in zip(map(cell_colors, scores), texts, strict=True)
        )
        rows.append(f"<tr><th>{html.escape(name)}</th>{''.join(cells)}</tr>")
    return (
        f"<h3>{html.escape(found.title)}</h3><p>Each cluster's means and shares. Red is above all the rows, and blue "
        f'below; the darker, the farther.</p><div class="scroll"><table class="scores">{"".join(rows)}</table></div>'
    )


def _peak_settings(model: Clusterer) -> InoFrep:
    return model.init if isinstance(model.init, InoFrep) else InoFrep()


def _prepared(model: Clusterer) -> str:
    return "" if model.prepare_ is None else ", as prepared"


def _model_parts(model: Clusterer, data: Dataset | None, polygons: Polygons | None = None) -> Iterator[str]:
    from peakmeans import plots
    from peakmeans.plots.charts import settled_at_start
    from peakmeans.plots.reading import thinned

    yield html.facts_html(html.model_facts(model, None if data is None else data.source)) + html.hints_html(model)
    if data is not None:
        yield from _description_parts(model.describe(data))
        yield "<h2>Rows</h2>"
        if len(data.source.shape) > 1:
            yield _image(plots.raster(model, data))
        yield _image(plots.clusters(model, data))
    yield "<h2>Centres</h2>" + html.centers_html(model) + "<h2>Convergence</h2>"
    yield f"<p>{html.escape(note)}</p>" if (note := settled_at_start(model)) else _image(plots.convergence(model))
    settings = _peak_settings(model)
    if polygons is not None:
        yield f"<h2>Features{_prepared(model)}</h2>" + _image(plots.polygons(polygons, threshold=settings.threshold))
    elif data is not None:
        part, remark = thinned(data)
        figure = plots.polygons(part, settings.bins, settings.threshold)
        yield f"<h2>Features{_prepared(model)}{remark}</h2>" + _image(figure)


def _description_page(description: Description) -> Iterator[str]:
    rows = f"{description.clusters['rows'].sum():,} labelled, {description.n_skipped:,} skipped"
    yield html.facts_html(description.settings | {"Rows": rows})
    yield from _description_parts(description)


def _description_parts(description: Description) -> Iterator[str]:
    yield "<h2>Clusters</h2>" + html.lines_html(description.summary) + _heat_map(description)
    yield "<h3>Sizes, and distances from the centre</h3>"
    yield html.table_html(description.clusters_for_reading.rename(columns={"max_distance": "farthest"}))
    for title, rows in (("Most typical", description.typical), ("Most outlying", description.outliers)):
        yield f"<details><summary>{title} rows</summary>{html.table_html(rows, grouped=False)}</details>"


def _sweep_parts(sweep: Sweep, data: Dataset | None) -> Iterator[str]:
    from peakmeans import plots

    yield html.facts_html(sweep.facts())
    yield html.sweep_html(sweep.table, sweep.choices, sweep.best_k, MAX_MEMBERS)
    yield _image(plots.indices(sweep))
    yield f"<h2>Recommended: {html.escape(html.model_title(sweep.best))}</h2>"
    yield from _model_parts(sweep.best, data, sweep.polygons)


def _comparison_parts(comparison: Comparison) -> Iterator[str]:
    from peakmeans import plots

    yield html.facts_html(comparison.settings)
    yield _image(plots.comparison(comparison))
    yield html.comparison_html(comparison.table)
