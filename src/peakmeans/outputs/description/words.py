"""A line of plain words for each cluster, and for what has moved since the fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

MOST_TRAITS, MOST_MOVES = 3, 5
#: Less than these is not worth a word: in standard deviations, and as a difference of shares.
LEAST_SCORE, LEAST_EXCESS, LEAST_SHIFT, LEAST_SHARE_CHANGE = 0.3, 0.1, 0.1, 0.02


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.095 <= share < 0.995 or share in (0, 1) else f"{share:.1%}" if share >= 5e-4 else "<0.1%"


def compared(one: float, other: float) -> tuple[str, str]:
    """Two numbers with three digits, or as many more as show how they differ."""
    size, gap = max(abs(one), abs(other)), abs(one - other)
    digits = int(np.clip(np.log10(size / gap) + 2, 3, 15)) if gap else 3
    first, second = (f"{x:,.0f}" if 10 ** (digits - 1) <= abs(x) < 1e15 else f"{x:,.{digits}g}" for x in (one, other))
    return first, second


def cluster_lines(clusters: pd.DataFrame, features: pd.DataFrame, categories: pd.DataFrame) -> list[str]:
    traits: list[list[tuple[float, str]]] = [[] for _ in range(len(clusters))]
    # A large cluster makes up much of the overall figure, so what counts is how it differs from the other rows.
    others = 1 - clusters["share"].where(clusters["share"] < 1)
    strength = features["score"].abs() / features["cluster"].map(others)
    numbers = _strongest(features, strength, LEAST_SCORE).groupby("cluster").head(MOST_TRAITS)
    for row in numbers.to_dict("records"):
        own, usual = compared(*(row[overall + ("median" if row["wild"] else "mean")] for overall in ("", "overall_")))
        text = (
            f"{'high' if row['score'] > 0 else 'low'} {row['feature']} ({'median ' * row['wild']}{own} against {usual})"
        )
        traits[row["cluster"]].append((abs(row["score"]), text))
    rest = categories["cluster"].map(others)
    strength = (categories["score"] / rest)[categories["share"] - categories["overall_share"] >= LEAST_EXCESS * rest]
    levels = _strongest(categories, strength, LEAST_SCORE).drop_duplicates(["cluster", "column"])
    for cluster, name, level, share, overall, score in _cells(
        levels, "column", "level", "share", "overall_share", "score"
    ):
        what = f"{name} {'mostly' if share > 0.5 else 'often'} {'missing' if pd.isna(level) else level or 'blank'}"
        traits[cluster].append((score, f"{what} ({percent(share)} against {percent(overall)})"))
    lines = []
    for cluster, (share, found) in enumerate(zip(clusters["share"], traits, strict=True)):
        words = ", ".join(text for _, text in sorted(found, key=lambda trait: -trait[0])[:MOST_TRAITS])
        usual = "close to the overall mean in every feature" if share else "empty"
        lines.append(f"Cluster {cluster} ({percent(share)}): {words or usual}.")
    return lines


def drift_lines(drift: pd.DataFrame) -> Iterator[str]:
    """The largest changes of share, and then of means."""
    shares = drift.drop_duplicates("cluster")
    shares = _strongest(shares, (shares["share"] - shares["fitted_share"]).abs(), LEAST_SHARE_CHANGE)
    for cluster, before, now in _cells(shares.head(MOST_MOVES), "fitted_share", "share"):
        verb = "grown" if now > before else "shrunk"
        yield f"Since the fit, cluster {cluster} has {verb} from {percent(before)} to {percent(now)} of the rows."
    moved = _strongest(drift, drift["shift"].abs(), LEAST_SHIFT).head(MOST_MOVES)
    for cluster, name, before, now in _cells(moved, "feature", "fitted_mean", "mean"):
        verb, (old, new) = "risen" if now > before else "fallen", compared(before, now)
        yield f"Since the fit, {name} in cluster {cluster} has {verb} from {old} to {new}."


def _strongest(frame: pd.DataFrame, strength: pd.Series, least: float) -> pd.DataFrame:
    return frame.loc[strength[strength >= least].sort_values(ascending=False, kind="stable").index]


def _cells(frame: pd.DataFrame, *columns: str) -> Iterator[tuple]:
    return frame[["cluster", *columns]].itertuples(index=False, name=None)
