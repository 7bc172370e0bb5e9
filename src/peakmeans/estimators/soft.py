"""What the estimators with memberships between 0 and 1 share."""

from typing import Any

from sklearn.utils import ClassifierTags

from peakmeans.estimators.base import Clusterer


class SoftClusterer(Clusterer):
    """The base of the estimators that share each row among the clusters."""

    def predict_proba(self, X: Any, *, smooth: int = 0) -> Any:
        """Each row's membership of each cluster; NaN for a row that is skipped.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        smooth : int, default 0
            On a grid, first weigh each cell by its neighbours within this many cells, at most 10.

        Returns
        -------
        ndarray, Dask array or DataArray
            Rows × clusters, with rows that sum to 1. It is lazy unless the data is in memory.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> pm.FuzzyCMeans(2, random_state=0).fit(X).predict_proba([[4.0, 1.0]]).round(2).tolist()
        [[0.5, 0.5]]
        """
        return self._per_row(X, "membership", smooth)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn reads these wherever it finds predict_proba.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
