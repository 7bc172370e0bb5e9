"""HTML views of models and results, for notebooks and reports. Every piece of text is escaped here."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from peakmeans.sources.options import listed
from peakmeans.validity.indices import INDICES

if TYPE_CHECKING:
    import pandas as pd

    from peakmeans.methods.model import Model
    from peakmeans.sources.base import Source

#: A fitted estimator, of which only the public attributes are read.
Estimator = Any

MAX_ROWS, MAX_FEATURES = 200, 24
STYLE = (
    ".peakmeans .scroll{overflow:auto;max-height:36em;margin:.5em 0}"
    ".peakmeans table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    ".peakmeans th,.peakmeans td{padding:.2em .6em;text-align:right;border-bottom:1px solid #8883}"
    ".peakmeans table.facts th,.peakmeans table.facts td{text-align:left;vertical-align:top}"
    ".peakmeans .scroll th{vertical-align:bottom}.peakmeans .scroll td{white-space:nowrap}"
    ".peakmeans table.facts td{overflow-wrap:anywhere}"
    ".peakmeans td.chosen{font-weight:bold;background:#e69f0040}"
)
#: For the columns of a sweep and of a comparison.
HEADINGS = {name: index.title for name, index in INDICES.items()} | {
    "bic": "BIC",
    "aic": "AIC",
    "objective": "Objective",
    "inertia": "Inertia",
    "n_iter": "Iterations",
    "converged": "Converged",
    "start": "Start",
    "error_index": "Error index",
    "mean_iterations": "Mean iterations",
    "min_iterations": "Fewest iterations",
    "max_iterations": "Most iterations",
    "total_iterations": "Total iterations",
    "start_seconds": "Seconds to start",
    "fit_seconds": "Seconds to fit",
}


def view(title: str, *parts: str) -> str:
    """A titled box around pieces of HTML."""
    return f'<div class="peakmeans"><style>{STYLE}</style><strong>{escape(title)}</strong>{"".join(parts)}</div>'


def text_of(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return "–" if np.isnan(float(value)) else f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:.6g}"
    return str(value)


def _order(size: float) -> int:
    return math.floor(math.log10(size))


def column_texts(column: pd.Series, grouped: bool = True) -> list[str]:
    """Numbers share their decimals: for four digits, or up to eight if it takes more to tell them apart."""
    form, values = None, column.dropna().to_numpy()
    if values.dtype.kind in "iu":
        form = "," * grouped + "d"
    elif values.dtype.kind == "f" and (sizes := np.abs(values[np.isfinite(values) & (values != 0)])).size:
        size, span = float(np.median(sizes)), float(np.ptp(values[np.isfinite(values)].astype(np.float64)))
        wanted = max(3 - _order(sizes.max()), 2 - _order(size), 1 - _order(span or size))
        decimals = min(wanted, 7 - _order(size))
        if decimals <= 8 and sizes.max() < 1e15:
            form = f"z{',' * grouped}.{0 if (sizes % 1 == 0).all() else max(decimals, 0)}f"
    cells = zip(column, column.isna(), strict=True)
    return ["–" if absent else text_of(value) if form is None else format(value, form) for value, absent in cells]


def facts_html(facts: Mapping[str, Any]) -> str:
    rows = (f"<tr><th>{escape(name)}</th><td>{escape(text_of(value))}</td></tr>" for name, value in facts.items())
    return f'<table class="facts">{"".join(rows)}</table>'


def table_html(
    frame: pd.DataFrame, chosen: Mapping[str, Any] | None = None, max_rows: int = MAX_ROWS, grouped: bool = True
) -> str:
    """The frame without its index. `chosen` gives, for some columns, the label of a row to mark.

    `grouped` separates thousands, which suits amounts but not keys or years.
    """
    marked, shown = [(chosen or {}).get(name) for name in frame.columns], frame.head(max_rows)
    # Left to itself, a narrow screen would set a long heading one word to a line.
    lines = [
        "".join(f'<th style="min-width:{min(len(name) // 5, 14)}em">{escape(name)}</th>' for name in map(str, frame))
    ]
    for label, *texts in zip(shown.index, *(column_texts(column, grouped) for _, column in shown.items()), strict=True):
        tags = ('<td class="chosen">' if label == mark else "<td>" for mark in marked)
        lines.append("".join(f"{tag}{escape(text)}</td>" for tag, text in zip(tags, texts, strict=True)))
    note = f"<p>The first {max_rows:,} of {len(frame):,} rows.</p>" if len(frame) > max_rows else ""
    return f'<div class="scroll"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>{note}'


def sweep_html(table: pd.DataFrame, choices: Mapping[str, int], best_k: int, max_rows: int = MAX_ROWS) -> str:
    """The columns that decide come first, so that a narrow screen shows them."""
    deciding = ["bic", "aic"] if "bic" in table else ["silhouette", "inertia"]
    names = dict.fromkeys(["k", *deciding, *(name for name in INDICES if name in table), "objective", "inertia"])
    names |= {"n_iter": None} | ({} if table["converged"].all() else {"converged": None})
    if table["objective"].equals(table["inertia"]):
        del names["objective"]
    chosen = {HEADINGS[name]: k for name, k in choices.items()} | {"k": best_k}
    estimated = " The silhouette is estimated from a sample." * bool(table["silhouette_is_estimate"].any())
    note = f"<p>The recommended k and each index's choice are marked.{estimated}</p>"
    return table_html(table[list(names)].rename(columns=HEADINGS), chosen, max_rows) + note


def comparison_html(table: pd.DataFrame) -> str:
    names = dict.fromkeys(["start", "k", *(name for name in HEADINGS if name in table and table[name].notna().any())])
    return table_html(table[list(names)].rename(columns=HEADINGS), max_rows=len(table))


def lines_html(lines: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"


def feature_names(model: Estimator) -> list[str]:
    return model.model_.schema.selection.titles


def distinctive_features(model: Estimator, most: int) -> list[int]:
    """The numbers, in order, of the features of whose variance the centres explain most."""
    shares, centers = (
        model.cluster_sizes_ / model.cluster_sizes_.sum(),
        model.model_.schema.prepared(model.cluster_centers_.astype(np.float64)),
    )
    between, variances = shares @ (centers - shares @ centers) ** 2, model.feature_variances_
    explained = between / np.where(variances > 0, variances, np.inf)
    return sorted(np.argsort(-explained, kind="stable")[:most].tolist())


def steps_text(steps: Mapping[Any, str]) -> str:
    """The columns of each step of a preparation."""
    by_step = {step: [name for name in steps if steps[name] == step] for step in dict.fromkeys(steps.values())}
    return "; ".join(f"{step} {listed(names)}" for step, names in by_step.items())


def ignored_names(model: Estimator, source: Source) -> list[str]:
    """The columns that are neither features nor carried."""
    if model.prepare_ is None:
        return list(source.ignored_names)
    unused = dict.fromkeys((*source.ignored_names, *source.categorical_names))
    return [name for name in unused if name not in (*model.prepare_, *source.carried_names)]


def missing_counts(model: Estimator) -> dict[str, int]:
    """How many training rows lack each column, for the columns that some lack."""
    preparation = model.model_.schema.preparation
    # A missing level is missing in each feature of its column.
    columns = {label: part.column for part in (preparation.categories if preparation else ()) for label in part.labels}
    counts = zip(feature_names(model), model.n_missing_, strict=True)
    return {columns.get(name, name): int(count) for name, count in counts if count}


def listing(names: Sequence[str], most: int = MAX_FEATURES) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def setting_facts(fitted: Model) -> dict[str, Any]:
    """The method, and what it measures."""
    selection, preparation = fitted.schema.selection, fitted.schema.preparation
    columns = selection.labels if preparation is None else list(map(str, preparation.steps))
    joint = ": " if preparation is None else ", from "
    return {
        "Method": fitted.title,
        **fitted.scalars,
        **{name[:-1].replace("_", " "): value for name, value in fitted.to_tree().items() if isinstance(value, str)},
        "Metric": fitted.schema.space.kind,
        "Features": f"{selection.n_features:,}" + (joint + listing(columns) if columns else ""),
        **({} if preparation is None else {"Prepared": steps_text(preparation.steps)}),
    }


def _gap_facts(model: Estimator) -> dict[str, str]:
    """Why rows were skipped, and which were clustered with gaps."""
    schema, facts = model.model_.schema, {}
    selection, partial = schema.selection, model.missing_ == "partial"
    counts = listing([f"{name} in {count:,}" for name, count in missing_counts(model).items()])
    if partial and counts:
        facts["Gaps"] = f"Rows are clustered by the values that they have. Missing: {counts}."
    if model.n_skipped_:
        marks = " or ".join(f"{value:g}" for value in selection.nodata)
        masked = selection.mask or selection.mask_cells or selection.mask_path
        lacking = "with no value" if partial else "with a missing or infinite value"
        causes = {
            "outside the mask": masked,
            lacking: counts,
            "of zeros, which have no direction": schema.space.spherical,
        }
        why = ", or ".join(cause for cause, applies in causes.items() if applies) or "with no usable value"
        why += f": {counts}" * bool(counts and not partial)
        facts["Skipped"] = f"Rows {why}." + f" {marks} counts as missing." * bool(marks)
    return facts


def model_facts(model: Estimator, source: Source | None = None) -> dict[str, Any]:
    fitted = model.model_
    others = {} if source is None else {"Carried": source.carried_names, "Ignored": ignored_names(model, source)}
    return {
        **setting_facts(fitted),
        **{role: listing(names) for role, names in others.items() if names},
        "Rows": f"{model.cluster_sizes_.sum():,} clustered, {model.n_skipped_:,} skipped",
        **_gap_facts(model),
        "Start": model.init_,
        **({"Objective": model.objective_} if fitted.soft else {}),
        "Inertia": model.inertia_,
        "Iterations": f"{model.n_iter_:,}, {'converged' if model.converged_ else 'not converged'}",
        "Passes": model.n_passes_,
    }


def hints_html(model: Estimator) -> str:
    """Parts in backticks are set as code."""
    hints = (re.sub("`([^`]+)`", r"<code>\1</code>", escape(hint)) for hint in model.hints_)
    return "".join(f'<p class="hint"><strong>Hint:</strong> {hint}</p>' for hint in hints)


def centers_html(model: Estimator) -> str:
    """Each cluster's size and centre."""
    import pandas as pd

    sizes, d = model.cluster_sizes_, model.n_features_in_
    shares = [f"{share:.1%}" for share in sizes / sizes.sum()]
    counts = pd.DataFrame({"cluster": np.arange(len(sizes)), "rows": sizes, "share": shares})
    centers = pd.DataFrame(model.cluster_centers_, columns=feature_names(model))
    centers = centers.iloc[:, distinctive_features(model, MAX_FEATURES)]
    note = f"<p>The {MAX_FEATURES} of {d:,} features that differ most.</p>" if d > MAX_FEATURES else ""
    return table_html(pd.concat([counts, centers], axis=1)) + note


def model_title(model: Estimator, name: str = "") -> str:
    k = len(model.cluster_centers_)
    return f"{name or model.model_.title} with {k:,} cluster{'s' * (k > 1)}"


def model_view(model: Estimator) -> str:
    title = model_title(model, type(model).__name__)
    return view(title, facts_html(model_facts(model)), hints_html(model), centers_html(model))
