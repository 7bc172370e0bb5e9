"""HTML views of models and results, for notebooks and reports. Every piece of text is escaped here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from html import escape
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from peakmeans.sources.options import listed

if TYPE_CHECKING:
    import pandas as pd

#: A fitted estimator, of which only the public attributes are read.
Estimator = Any

MAX_ROWS, MAX_FEATURES = 200, 24
STYLE = (
    ".peakmeans .scroll{overflow:auto;max-height:36em;margin:.5em 0}"
    ".peakmeans table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    ".peakmeans th,.peakmeans td{padding:.2em .6em;text-align:right;border-bottom:1px solid #8883}"
    ".peakmeans table.facts th,.peakmeans table.facts td{text-align:left;vertical-align:top}"
    ".peakmeans table.facts th{white-space:nowrap}"
    ".peakmeans td.chosen{font-weight:bold;background:#e69f0040}"
)


def view(title: str, *parts: str) -> str:
    """A titled box around pieces of HTML."""
    return f'<div class="peakmeans"><style>{STYLE}</style><strong>{escape(title)}</strong>{"".join(parts)}</div>'


def text_of(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return "–" if np.isnan(float(value)) else f"{value:.6g}"
    return str(value)


def facts_html(facts: Mapping[str, Any]) -> str:
    rows = (f"<tr><th>{escape(name)}</th><td>{escape(text_of(value))}</td></tr>" for name, value in facts.items())
    return f'<table class="facts">{"".join(rows)}</table>'


def table_html(frame: pd.DataFrame, chosen: Mapping[str, Any] | None = None, max_rows: int = MAX_ROWS) -> str:
    """The frame without its index. `chosen` gives, for some columns, the label of a row to mark."""
    marked = [(chosen or {}).get(name) for name in frame.columns]
    lines = ["".join(f"<th>{escape(str(name))}</th>" for name in frame.columns)]
    for label, *values in frame.head(max_rows).itertuples(name=None):
        tags = ('<td class="chosen">' if label == mark else "<td>" for mark in marked)
        lines.append("".join(f"{tag}{escape(text_of(value))}</td>" for tag, value in zip(tags, values, strict=True)))
    note = f"<p>The first {max_rows:,} of {len(frame):,} rows.</p>" if len(frame) > max_rows else ""
    return f'<div class="scroll"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>{note}'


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


def model_facts(model: Estimator) -> dict[str, Any]:
    fitted = model.model_
    return {
        "Rows": f"{model.cluster_sizes_.sum():,} clustered, {model.n_skipped_:,} skipped",
        "Features": model.n_features_in_,
        "Metric": fitted.schema.space.kind,
        **({"Prepared": steps_text(model.prepare_)} if model.prepare_ else {}),
        "Start": model.init_,
        **fitted.scalars,
        **({"Objective": model.objective_} if fitted.soft else {}),
        "Inertia": model.inertia_,
        "Iterations": f"{model.n_iter_:,}, {'converged' if model.converged_ else 'not converged'}",
        "Passes": model.n_passes_,
    }


def hints_html(model: Estimator) -> str:
    """Parts in backticks are set as code."""
    hints = (re.sub("`([^`]+)`", r"<code>\1</code>", escape(hint)) for hint in model.hints_)
    return "".join(f"<p><strong>Hint:</strong> {hint}</p>" for hint in hints)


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


def model_title(model: Estimator) -> str:
    k = len(model.cluster_centers_)
    return f"{type(model).__name__} with {k:,} cluster{'s' * (k > 1)}"


def model_view(model: Estimator) -> str:
    return view(model_title(model), facts_html(model_facts(model)), hints_html(model), centers_html(model))
