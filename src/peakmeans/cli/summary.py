"""What a command found: a dict for `--json`, and the same as lines to read."""

import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from peakmeans.cli.terminal import as_options, figure, table
from peakmeans.estimators import estimator_class, method_name

if TYPE_CHECKING:
    from peakmeans.sources.base import Source

MOST_FEATURES, MOST_CLUSTERS = 8, 32


def of_data(source: Source) -> dict[str, Any]:
    return {
        "data": source.name,
        "n_rows": source.n_rows,
        "features": source.selection.titles,
        "carried": list(source.carried_names),
        "ignored": list(source.ignored_names),
    }


def of_modelled_data(model: Any, source: Source) -> dict[str, Any]:
    """With the model's features, which are not the columns if it prepares them."""
    from peakmeans.outputs.html import ignored_names

    result = of_data(source) | of_model(model) | {"ignored": ignored_names(model, source)}
    if model.prepare_ is not None:
        result |= {"features": model.model_.schema.selection.titles, "prepare": model.prepare_}
    return result


def of_model(model: Any) -> dict[str, Any]:
    return {
        "method": method_name(type(model)),
        "n_clusters": len(model.cluster_centers_),
        "metric": model.model_.schema.space.kind,
        **model.model_.scalars,
        "centers": model.cluster_centers_,
    }


def of_fit(model: Any, source: Source) -> dict[str, Any]:
    from peakmeans.outputs.html import distinctive_features, missing_counts

    result = of_modelled_data(model, source)
    fitted = ("cluster_sizes", "inertia", "objective", "init", "n_iter", "n_passes", "converged", "n_skipped")
    result |= {name: getattr(model, f"{name}_") for name in fitted}
    result["missing"] = missing_counts(model)
    result["partial"] = model.missing_ == "partial"
    result["distinctive"] = distinctive_features(model, MOST_FEATURES)
    result["hints"] = list(map(as_options, model.hints_))
    return result


def hold_back_hints() -> None:
    """For work that ends in `of_fit`, whose hints would otherwise be shown as warnings first."""
    from peakmeans.features.hints import MisreadingWarning

    warnings.simplefilter("ignore", MisreadingWarning)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def field(name: str, text: Any) -> str:
    return f"{name:<10} {text}"


def data_lines(result: dict[str, Any]) -> Iterator[str]:
    from peakmeans.outputs.html import listing, steps_text

    size = f"{counted(result['n_rows'], 'row')}, {counted(len(result['features']), 'feature')}"
    yield field("Data", f"{result['data']}: {size}")
    for role in ("features", "carried", "ignored"):
        if result[role] and result[role][0] != "feature 0":
            yield field(role.capitalize(), listing(result[role]))
    if steps := result.get("prepare"):
        yield field("Prepared", steps_text(steps))
    causes = listing([f"{name} in {count:,}" for name, count in result.get("missing", {}).items()])
    if result.get("partial") and causes:
        yield field("Gaps", f"rows are clustered by the values that they have; missing: {causes}")
        causes = ""
    if result.get("n_skipped"):
        yield field(
            "Skipped", counted(result["n_skipped"], "row") + ", labelled -1" + f"; missing: {causes}" * bool(causes)
        )


def fit_lines(result: dict[str, Any]) -> Iterator[str]:
    yield from data_lines(result)
    yield field("Method", f"{method_text(result)}, started by {result['init']}")
    ending = "converged after" if result["converged"] else "stopped after"
    effort = f"{counted(result['n_iter'], 'iteration')} and {counted(result['n_passes'], 'pass', 'passes')}"
    yield field("Fit", f"{ending} {effort}" + (f", in {result['seconds']:.2f} s" if "seconds" in result else ""))
    if result["objective"] != result["inertia"]:
        yield field("Objective", figure(result["objective"]))
    yield field("Inertia", figure(result["inertia"]))
    yield from cluster_lines(result)
    yield from closing_lines(result)


def method_title(result: dict[str, Any]) -> str:
    return estimator_class(result["method"]).method.model.title


def method_text(result: dict[str, Any]) -> str:
    fuzziness = f", m = {result['m']:g}" if result.get("m") else ""
    return f"{method_title(result)}, k = {result['n_clusters']}{fuzziness}, {result['metric']} metric"


def cluster_lines(result: dict[str, Any], features: Sequence[int] | None = None) -> Iterator[str]:
    """Each cluster's size, and its centre in these features; by default, those that differ most."""
    centers, sizes, names = result["centers"], result["cluster_sizes"], result["features"]
    shown, total = list(result["distinctive"] if features is None else features), max(1, sizes.sum())
    rows = [
        (str(label), size, f"{size / total:.1%}", *centers[label, shown])
        for label, size in enumerate(sizes[:MOST_CLUSTERS])
    ]
    yield ""
    yield from table(["cluster", "rows", "share", *(names[feature] for feature in shown)], rows)
    parts = [f"the first {MOST_CLUSTERS} of {len(sizes):,} clusters"] * (len(sizes) > MOST_CLUSTERS)
    parts += [f"the {len(shown)} of {len(names):,} features that differ most"] * (0 < len(shown) < len(names))
    if parts:
        yield f"These are {' and '.join(parts)}; --json gives them all."


def closing_lines(result: dict[str, Any]) -> Iterator[str]:
    outputs, hints = result.get("outputs", {}), result.get("hints", [])
    if outputs or hints:
        yield ""
    yield from (field(name.capitalize(), path) for name, path in outputs.items())
    yield from (field("Hint", hint) for hint in hints)
