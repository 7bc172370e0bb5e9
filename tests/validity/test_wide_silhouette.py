import naive
import numpy as np
import pytest

import peakmeans as pm


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("dtype", "scale", "spread"), [("f4", 1, 0.2), ("f4", 1, 1e3), ("f8", 1e40, 0.2)])
def test_products_give_the_silhouette_of_differences(monkeypatch, dtype, scale, spread, metric):
    monkeypatch.setattr("peakmeans.validity.silhouette.SAMPLE_ROWS", 900)
    X = (scale * (naive.blobs(3000, 130, 3, spread)[0] + 100)).astype(dtype)
    X[::7] = X[0]

    def silhouettes():
        return pm.sweep(pm.KMeans(metric=metric, random_state=0), X, [2, 5]).table["silhouette"]

    found = silhouettes()
    monkeypatch.setattr("peakmeans.validity.silhouette.WIDE_FEATURES", 1000)
    np.testing.assert_allclose(found, silhouettes(), atol=1e-3)
