import collections

import naive
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import zarr
from sklearn.datasets import load_sample_images

import peakmeans as pm
from peakmeans.methods.kmeans.prominent_peaks import prominent_peaks

SIPU = ["a1", "a2", "a3", "s1", "s2", "s3", "s4", "unbalance", "birch1", "birch2"]
UCI = [f"uci/{name}.csv" for name in ("iris", "wine", "glass", "forest", "waveform", "wilt")]
UCI += [f"large/{name}.csv.gz" for name in ("skin", "shuttle", "landsat_satellite")]


def read(path):
    frame = pd.read_csv(path)
    features = frame.iloc[:, :-1].astype(float)
    return features.to_numpy(), features.groupby(frame.iloc[:, -1]).mean().to_numpy()


@pytest.mark.parametrize("name", SIPU)
def test_every_true_cluster_is_found(shared, name):
    X, truth = read(shared / "data/sipu" / f"{name}.csv.gz")
    for seed in range(10):
        assert naive.centroid_index(pm.KMeans(len(truth), random_state=seed).fit(X).cluster_centers_, truth) == 0


@pytest.mark.parametrize("name", UCI)
def test_as_good_as_ten_scikit_learn_starts(shared, name):
    X, truth = read(shared / "data" / name)
    peer = sklearn.cluster.KMeans(len(truth), n_init=10, random_state=0).fit(X)
    for seed in range(3):
        assert naive.sse(X, pm.KMeans(len(truth), random_state=seed).fit(X).cluster_centers_) <= 1.001 * peer.inertia_


@pytest.mark.parametrize("kind", [pm.KMeans, pm.FuzzyCMeans])
def test_twenty_far_rows_among_two_million_get_a_centre(kind):
    X, *_ = naive.blobs(2_000_000, 4, 5, 6)
    X = X.astype(np.float32)
    X[700_000:700_020] += 150
    for seed in range(3):
        model = kind(6, random_state=seed).fit(X)
        assert model.cluster_sizes_[model.labels_[700_000]] == 20


@pytest.mark.parametrize("kind", [pm.KMeans, pm.FuzzyCMeans])
@pytest.mark.parametrize("n", [2_000, 300_000])
def test_a_wild_outlier_takes_one_centre_and_spoils_nothing(kind, n):
    X, truth, _ = naive.blobs(n, 3, 7, 8)
    X[n // 3] = 1e9
    model = kind(8, random_state=0).fit(X)
    assert model.cluster_sizes_[model.labels_[n // 3]] == 1
    assert naive.squared_distances(truth, model.cluster_centers_).min(axis=1).max() < 0.1


@pytest.mark.parametrize("change", ["noise columns", "sorted", "tiny", "huge", "weights"])
def test_awkward_data_reaches_the_true_centres_objective(change):
    X, truth, classes = naive.blobs(120_000, 3, 15, 7, seed=3)
    rng, weights = np.random.default_rng(0), None
    if change == "noise columns":
        X, truth = np.hstack([rng.uniform(-1.7, 1.7, (len(X), 6)), X]), np.hstack([np.zeros((15, 6)), truth])
    elif change == "sorted":
        X = X[np.argsort(classes)]
    elif change == "weights":
        weights = rng.pareto(2, len(X))
    else:
        X, truth = (part * (1e-6 if change == "tiny" else 1e6) for part in (X, truth))
    best = sklearn.cluster.KMeans(15, init=truth, n_init=1, tol=0).fit(X, sample_weight=weights).inertia_
    model = pm.KMeans(15, random_state=0).fit(X.astype(np.float32), sample_weight=weights)
    assert naive.sse(X, model.cluster_centers_, weights) <= 1.001 * best
    assert model.init_ in ("inofrep", "k-means++")


class CountingStore(zarr.storage.WrapperStore):
    reads = collections.Counter()  # noqa: RUF012

    async def get(self, key, *arguments, **options):
        self.reads[key] += key.startswith("c/")
        return await super().get(key, *arguments, **options)


@pytest.mark.parametrize(("kind", "most"), [(pm.KMeans, 4), (pm.FuzzyCMeans, 6)])
@pytest.mark.parametrize("name", ["photographs", "skin"])
def test_few_passes_truly_counted(request, kind, most, name):
    if name == "skin":
        X = read(request.getfixturevalue("shared") / "data/large/skin.csv.gz")[0].astype(np.uint8)
    else:
        X = np.concatenate([image.reshape(-1, 3) for image in load_sample_images().images])
    store = zarr.storage.MemoryStore()
    zarr.create_array(store, data=X, chunks=(20_000, 3))
    data = pm.open_dataset(zarr.open_array(CountingStore(store), mode="r"), cache=0)
    CountingStore.reads.clear()
    model = kind(8, random_state=0).fit(data)
    assert set((+CountingStore.reads).values()) == {model.n_passes_}
    assert model.history_[-1]["passes"] <= model.n_passes_ <= most
    centers, X = model.cluster_centers_.astype(float), X.astype(float)
    stepped = naive.lloyd_step(X, centers) if kind is pm.KMeans else naive.bezdek_step(X, centers, model.m_)[0]
    assert ((stepped - centers) ** 2).sum() <= model.tol * X.var(axis=0).mean()
    assert model.inertia_ == pytest.approx(naive.sse(X, centers), rel=1e-7)


def test_only_peaks_that_stand_out_from_noise_count():
    rng = np.random.default_rng(0)
    modes = np.histogram(rng.normal(size=4096) + 8 * rng.integers(4, size=4096), 32)[0]
    noise = [np.histogram(rng.random(4096), 32)[0] for _ in range(20)]
    found = prominent_peaks(np.array([modes, *noise])).sum(axis=1)
    assert found.tolist() == [4] + [1] * 20
