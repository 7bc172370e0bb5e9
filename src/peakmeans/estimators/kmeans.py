"""The K-means estimator."""

from peakmeans.estimators.base import Clusterer
from peakmeans.estimators.docstrings import inherit_docs
from peakmeans.methods.kmeans.method import KMeansMethod


@inherit_docs
class KMeans(Clusterer):
    """K-means for data of any size, on threads or on the active Dask client.

    Parameters
    ----------
    algorithm : {"auto", "lloyd"}, default "auto"
        With "lloyd", each iteration is one pass; "auto" gets the same iterates from far fewer.

    Attributes
    ----------
    objective_ : float
        What the fit minimises, which for K-means is `inertia_`.

    References
    ----------
    .. [1] S. P. Lloyd, "Least Squares Quantization in PCM", IEEE Transactions on Information Theory 28(2), 1982.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> model = pm.KMeans(2, random_state=0).fit(X)
    >>> model.cluster_centers_.tolist()
    [[0.0, 1.0], [8.0, 1.0]]
    >>> model.labels_.tolist()
    [0, 0, 1, 1]
    """

    method = KMeansMethod
