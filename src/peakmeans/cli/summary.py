"""What a command found: a dict for `--json`, and the same as lines to read."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from peakmeans.cli.terminal import figure, table

if TYPE_CHECKING:
    from peakmeans.sources.base import Source

METHOD_NAMES = {"kmeans": "K-means", "fcm": "Fuzzy c-means"}
#: A feature with this share of the variance decides the clusters nearly alone.
DOMINANT_SHARE = 0.9
MOST_NAMES, MOST_FEATURES, MOST_CLUSTERS = 24, 8, 32


def feature_names(source: "Source") -> list[str]:
    return list(source.feature_names or (f"feature {i}" for i in range(source.n_features)))


def of_data(source: "Source") -> dict[str, Any]:
    return {
        "data": source.name,
        "n_rows": source.n_rows,
        "features": feature_names(source),
        "carried": list(source.carried_names),
        "ignored": list(source.ignored_names),
    }


def of_model(model: Any) -> dict[str, Any]:
    from peakmeans.estimators.loading import method_of

    return {
        "method": method_of(model),
        "n_clusters": len(model.cluster_centers_),
        "metric": model.metric if isinstance(model.metric, str) else "matrix",
        "centers": model.cluster_centers_,
    }


def of_fit(model: Any, source: "Source") -> dict[str, Any]:
    result = of_data(source) | of_model(model)
    fitted = ("cluster_sizes", "inertia", "objective", "m", "init", "n_iter", "n_passes", "converged", "n_skipped")
    result |= {name: getattr(model, f"{name}_") for name in fitted if hasattr(model, f"{name}_")}
    names, variances = result["features"], model.feature_variances_
    result["missing"] = {name: int(count) for name, count in zip(names, model.n_missing_, strict=True) if count}
    result["hints"] = hints = []
    if result["metric"] == "euclidean" and (variances > 0).sum() > 1:
        share = variances.max() / variances.sum()
        if share >= DOMINANT_SHARE:
            hints.append(
                f"{names[variances.argmax()]} holds {share:.1%} of the variance, so it nearly decides the clusters "
                "alone. If the features are in different units, use --metric standardized."
            )
    if answers := [name for name in names if name.lower() in ("class", "label", "target")]:
        hints.append(f"{answers[0]} was used as a feature. If it holds known classes, add --keep {answers[0]}.")
    if not model.converged_:
        hints.append("The fit stopped before it converged. Raise --max-iter or --tol.")
    return result


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def field(name: str, text: Any) -> str:
    return f"{name:<10} {text}"


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMES]) + f" and {len(names) - MOST_NAMES:,} more" * (len(names) > MOST_NAMES)


def data_lines(result: dict[str, Any]) -> Iterator[str]:
    size = f"{counted(result['n_rows'], 'row')}, {counted(len(result['features']), 'feature')}"
    yield field("Data", f"{result['data']}: {size}")
    for role in ("features", "carried", "ignored"):
        if result[role] and result[role][0] != "feature 0":
            yield field(role.capitalize(), listing(result[role]))
    if result.get("n_skipped"):
        causes = listing([f"{name} in {count:,}" for name, count in result.get("missing", {}).items()])
        yield field(
            "Skipped", counted(result["n_skipped"], "row") + ", labelled -1" + f"; missing: {causes}" * bool(causes)
        )


def fit_lines(result: dict[str, Any]) -> Iterator[str]:
    yield from data_lines(result)
    yield field("Method", f"{method_text(result)}, started by {result['init']}")
    ending = "converged after" if result["converged"] else "stopped after"
    effort = f"{counted(result['n_iter'], 'iteration')} and {counted(result['n_passes'], 'pass', 'passes')}"
    yield field("Fit", f"{ending} {effort}" + (f", in {result['seconds']:.2f} s" if "seconds" in result else ""))
    for name in ("objective", "inertia"):
        if name in result:
            yield field(name.capitalize(), figure(result[name]))
    yield from cluster_lines(result)
    yield from closing_lines(result)


def method_text(result: dict[str, Any]) -> str:
    fuzziness = f", m = {result['m']:g}" if result.get("m") else ""
    return f"{METHOD_NAMES[result['method']]}, k = {result['n_clusters']}{fuzziness}, {result['metric']} metric"


def cluster_lines(result: dict[str, Any]) -> Iterator[str]:
    centers, sizes, names = result["centers"], result["cluster_sizes"], result["features"]
    total = max(1, sizes.sum())
    rows = [
        (str(label), size, f"{size / total:.1%}", *centers[label, :MOST_FEATURES])
        for label, size in enumerate(sizes[:MOST_CLUSTERS])
    ]
    yield ""
    yield from table(["cluster", "rows", "share", *names[:MOST_FEATURES]], rows)
    if len(centers) > MOST_CLUSTERS or len(names) > MOST_FEATURES:
        yield f"This is a part of the {len(centers):,} × {len(names):,} centres; --json gives them all."


def closing_lines(result: dict[str, Any]) -> Iterator[str]:
    outputs, hints = result.get("outputs", {}), result.get("hints", [])
    if outputs or hints:
        yield ""
    yield from (field(name.capitalize(), path) for name, path in outputs.items())
    yield from (field("Hint", hint) for hint in hints)
