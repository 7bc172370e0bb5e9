"""What `describe` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from peakmeans.outputs import html
from peakmeans.outputs.description import words
from peakmeans.sources.options import listed

FRAMES = ("clusters", "features", "categories", "typical", "outliers", "drift")
MOST_LINES = 32


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """What sets each cluster apart, as `describe` returns it. Printed, it is a line of words for each cluster.

    Every figure is in the data's own units, except for distances, which are in the metric.

    Attributes
    ----------
    clusters : DataFrame
        Indexed by cluster: "rows"; "weight", if rows have weights; "share"; "area", for a raster; "radius", the root
        mean square distance to the centre; and "max_distance".
    features : DataFrame
        For each "cluster" and "feature": "mean", "median", "std", the share that is "missing", "overall_mean",
        "overall_median", and "score": the mean less the overall mean, in standard deviations of all the rows. For a
        feature that is marked "wild", the score comes from medians and percentiles.
    categories : DataFrame
        For each "cluster", text or categorical "column" and "level": "rows", "share", "overall_share" and "score".
    typical, outliers : DataFrame
        The rows of each "cluster" that are nearest to its centre and farthest from it: their "row" number,
        "distance", keys or coordinates, and features.
    drift : DataFrame
        For each "cluster" and "feature": "fitted_mean", "mean", and the "shift" between them in standard deviations
        of the training data; with the cluster's "fitted_share" and "share" of the rows.
    n_skipped : int
        Rows that got no label, and count in nothing else.
    median_error : float
        How far from the middle a median's rank may be, as a share of its cluster: three standard errors. It is 0
        where all medians are exact, and NaN where clusters × features are too many for medians.
    area_unit : str or None
        The unit of "area": "km²" wherever the coordinates allow.
    left_out : tuple of str
        The columns that have too many levels to be in `categories`.
    settings : dict
        The model's method, metric and features, by their labels on a page.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> pm.KMeans(2, random_state=0).fit(X).describe(X).clusters["rows"].tolist()
    [2, 2]
    """

    clusters: pd.DataFrame
    features: pd.DataFrame
    categories: pd.DataFrame
    typical: pd.DataFrame
    outliers: pd.DataFrame
    drift: pd.DataFrame
    n_skipped: int
    median_error: float
    area_unit: str | None
    left_out: tuple[str, ...]
    settings: dict[str, Any]

    @cached_property
    def lines(self) -> list[str]:
        """A line of plain words for each cluster."""
        return words.cluster_lines(self.clusters, self.features, self.categories)

    @cached_property
    def notes(self) -> list[str]:
        """Sentences on what has moved since the fit, and on what is left out."""
        notes = list(words.drift_lines(self.drift))
        if self.n_skipped:
            notes.append(f"Rows without a label, which are left out: {self.n_skipped:,}.")
        if self.left_out:
            notes.append(f"Columns with too many levels to count: {listed(self.left_out)}.")
        return notes

    @property
    def summary(self) -> list[str]:
        """The lines of the first 32 clusters, and then the notes."""
        more = [f"These are the first {MOST_LINES} of {len(self.lines):,} clusters."] * (len(self.lines) > MOST_LINES)
        return [*self.lines[:MOST_LINES], *more, *self.notes]

    @property
    def clusters_for_reading(self) -> pd.DataFrame:
        """`clusters` with shares as percentages, and the unit of area in its heading."""
        clusters = self.clusters.assign(share=self.clusters["share"].map("{:.1%}".format)).reset_index()
        return clusters.rename(columns={"area": f"area ({self.area_unit})"})

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    def _repr_html_(self) -> str:
        return html.view("Clusters", html.lines_html(self.summary), html.table_html(self.clusters_for_reading))
