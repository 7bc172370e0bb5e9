import naive
import numpy as np
import pytest

import peakmeans as pm


@pytest.mark.parametrize("seed", range(5))
def test_swaps_find_every_one_of_a_hundred_close_clusters(seed):
    # Seeding and Lloyd's iteration alone leave two centres in some clusters here, and none in others.
    rng = np.random.default_rng(0)
    truth = 6.0 * np.indices((10, 10)).reshape(2, -1).T + rng.uniform(-0.5, 0.5, (100, 2))
    X = np.repeat(truth, 60, axis=0) + rng.normal(size=(6000, 2))
    assert naive.centroid_index(pm.KMeans(100, random_state=seed).fit(X).cluster_centers_, truth) == 0
