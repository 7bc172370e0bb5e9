"""What the estimators with covariances share."""

from peakmeans.estimators.soft import SoftClusterer


class EllipticalClusterer(SoftClusterer):
    """The base of the estimators whose clusters each have a covariance, and so a norm in which distances are given.

    Parameters
    ----------
    metric : str, array-like or frame, default "euclidean"
        As in `KMeans`, but not "cosine". It decides the start, and the units in which flat clusters are judged.
    missing : {"skip", "auto"}, default "skip"
        A row that lacks some values is left out. Past a tenth of the rows, "skip" warns and "auto" refuses.

    Attributes
    ----------
    inertia_ : float
        The weighted sum of squared distances, in the metric, from each row to the centre of its cluster.
    """
