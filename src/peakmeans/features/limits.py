"""The limits on a problem's size."""

from peakmeans.errors import InputError
from peakmeans.sources.base import Source
from peakmeans.sources.layout import MAX_PARTITIONS as MAX_PARTITIONS

MAX_CLUSTERS, MAX_FEATURES, MAX_RESTARTS = 100_000, 65_536, 1_000
MAX_SPARSE_FEATURES = 2**24
#: Clusters × features: every task returns that many float64 sums.
MAX_CENTER_VALUES = 2**25
#: The same for K-means, whose tasks return sums only for the clusters that they touch.
MAX_HARD_CENTER_VALUES = MAX_CLUSTERS * 1536


def check_size(source: Source, n_clusters: int, center_values: int = MAX_HARD_CENTER_VALUES) -> None:
    for what, size, most in (
        ("features", source.n_features, MAX_FEATURES if source.nonzeros is None else MAX_SPARSE_FEATURES),
        ("partitions", len(source.partitions), MAX_PARTITIONS),
        ("centre values (clusters × features)", n_clusters * source.n_features, center_values),
    ):
        if size > most:
            raise InputError(f"Clustering {source.name} takes {size:,} {what}; the limit is {most:,}.")
