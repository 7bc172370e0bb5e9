"""Sparse rows give what the same rows give dense, in memory that follows their non-zeros."""

import tracemalloc

import anndata
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.kernels.centers import Centers
from peakmeans.sparse_rows import SparseRows


def documents(n=600, d=240, topics=4, words=12, seed=0, dtype=np.float64):
    """Rows that take most of their words from one topic. A word may come twice, and they come in no order."""
    rng = np.random.default_rng(seed)
    own = np.arange(n)[:, None] % topics * 20 + rng.integers(20, size=(n, words))
    columns = np.where(rng.random((n, words)) < 0.75, own, rng.integers(d, size=(n, words)))
    values = rng.uniform(0.5, 1.5, n * words).astype(dtype)
    return scipy.sparse.csr_array((values, columns.ravel(), np.arange(n + 1) * words), shape=(n, d))


X = documents()
DENSE = X.toarray()
START = DENSE[:40].reshape(10, 4, -1).mean(axis=0)
WEIGHTS = np.random.default_rng(1).integers(0, 4, len(DENSE)).astype(float)
METHODS = {"kmeans": pm.KMeans, "fcm": lambda *args, **more: pm.FuzzyCMeans(*args, m=1.2, **more)}


@pytest.mark.parametrize("k", [1, 7, 29, 120])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 1e5), ("f8", 0), ("f8", 1e14)])
def test_kernels_agree_with_differences_however_far_from_the_origin(dtype, offset, k):
    rows = DENSE[:200].copy()
    rows[5], rows[:, 3] = 0, rows[:, 3] + offset
    rows = rows.astype(dtype)
    points = np.concatenate([rows[:1], (rows[1:k] + rows[2 : k + 1]) / 2]).astype(float)
    offsets = rows[:, None].astype(float) - points
    squares, weights, close = (offsets**2).sum(axis=2), WEIGHTS[:200], 1e-5 if dtype == "f4" else 1e-11
    centers, sparse = Centers(points), SparseRows.of(rows)
    labels, best, _ = centers.nearest(sparse)
    assert best[0] == 0
    assert_allclose(squares[np.arange(200), labels], squares.min(axis=1), rtol=close)
    assert_allclose(centers.distances(sparse) ** 2, squares, rtol=close)
    ranked, least = centers.ranked(sparse, min(k, 3))
    for found in (least, np.take_along_axis(squares, ranked, axis=1)):
        assert_allclose(found, np.sort(squares, axis=1)[:, :3], rtol=close)
    shares = np.maximum(squares, 1e-100) ** -2.0
    shares /= shares.sum(axis=1, keepdims=True)
    assert_allclose(centers.memberships(sparse, 1.5), shares, atol=close)
    for sums, pulls in (
        (centers.hard_sums(sparse, weights), labels[:, None] == np.arange(k)),
        (centers.hard_sums(sparse, weights, labels), labels[:, None] == np.arange(k)),
        (centers.fuzzy_sums(sparse, weights, 1.5), shares**1.5),
    ):
        pulls = pulls * weights[:, None]
        assert_allclose(sums.residuals, np.einsum("ic,icj->cj", pulls, offsets), atol=10 * close)
        assert_allclose(sums.weights, pulls.sum(axis=0), rtol=close)
        assert sums.objective == pytest.approx((pulls * squares).sum(), rel=close)


@pytest.mark.filterwarnings("ignore:Some centres have merged")
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "standardized", "mahalanobis"])
@pytest.mark.parametrize("method", METHODS)
def test_a_fit_and_all_that_follows_agree_with_dense_rows(method, metric):
    settings = {
        "init": START,
        "metric": metric,
        "max_iter": 4,
        "algorithm": "lloyd" if method == "kmeans" else "bezdek",
    }
    sparse, dense = (METHODS[method](4, tol=1e3, **settings).fit(rows, sample_weight=WEIGHTS) for rows in (X, DENSE))
    assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, atol=1e-10)
    assert_allclose(sparse.feature_variances_, dense.feature_variances_)
    assert_array_equal(sparse.labels_, dense.labels_)
    for model in (sparse, dense):
        assert_allclose(model.transform(X), dense.transform(DENSE))
        assert model.score(X) == pytest.approx(dense.score(DENSE))
    assert dict(sparse.validity(X)) == pytest.approx(dict(dense.validity(DENSE)))
    ours, theirs = (model.describe(rows).features.select_dtypes(float) for model, rows in ((sparse, X), (dense, DENSE)))
    assert_allclose(np.sort(ours, axis=0), np.sort(theirs, axis=0), atol=1e-8)


@pytest.mark.parametrize("start", [name for name in pm.init.STARTS if name not in ("auto", "mountain")])
def test_every_start_takes_sparse_rows(start):
    sparse, dense = (pm.initial_centers(rows, 4, start, random_state=0) for rows in (X, DENSE))
    assert_allclose(sparse, dense, atol=1e-10)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("method", METHODS)
def test_the_default_fit_finds_the_topics(method, metric, weights):
    found, best = (
        METHODS[method](4, init=init, metric=metric, random_state=0).fit(X, sample_weight=weights)
        for init in ("auto", START)
    )
    assert found.objective_ <= best.objective_ * (1 + 1e-4)


def test_the_default_fit_goes_on_from_a_sample_and_finds_far_rows(monkeypatch):
    monkeypatch.setattr("peakmeans.features.survey.sample_size", lambda *_: 400)
    monkeypatch.setattr("peakmeans.features.survey.sparse_sample_size", lambda *_: 400)
    rows = documents(8000)
    rows.data[:12] *= 300
    model = pm.KMeans(5, random_state=0).fit(rows)
    assert_allclose(np.sort(model.cluster_sizes_), [1, 2000, 2000, 2000, 2000], rtol=0.02)
    assert model.inertia_ == pytest.approx(((rows.toarray() - model.cluster_centers_[model.labels_]) ** 2).sum())


@pytest.mark.parametrize("kind", ["csc", "dask", "h5ad", "zarr"])
def test_other_containers_stay_sparse(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("peakmeans.sources.arrays.sparse.PIECE_VALUES", 1000)
    held = X.tocsc() if kind == "csc" else da.from_array(X, chunks=(250, -1), asarray=False)
    if kind in ("h5ad", "zarr"):
        getattr(anndata.AnnData(X), f"write_{kind}")(held := tmp_path / f"cells.{kind}")
    assert pm.open_dataset(held).source.nonzeros == pytest.approx(12)
    model, expected = (pm.KMeans(4, random_state=0).fit(rows) for rows in (held, X))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert_array_equal(np.asarray(model.predict(held)), expected.labels_)
    model.write(held, tmp_path / "labels.parquet")
    assert_array_equal(
        pm.open_dataset(tmp_path / "labels.parquet", columns=["label"]).take(range(600))[:, 0], expected.labels_
    )


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({}, {}),
        ({}, {"metric": "cosine"}),
        ({}, {"missing": "partial"}),
        ({}, {"prepare": dict.fromkeys(range(240), "standardize")}),
        ({"mask": WEIGHTS > 0}, {}),
        ({"nodata": 7}, {}),
        ({"columns": list(range(239, -1, -1))}, {}),
    ],
)
def test_untidy_rows_are_read_as_dense_ones_are(options, settings, monkeypatch):
    monkeypatch.setattr("peakmeans.sparse_rows.DENSE_BYTES", 2**18)
    rows = DENSE.copy()
    rows[3, 5], rows[8, 9], rows[11, 0], rows[20], rows[21] = np.nan, np.inf, 7, 0, np.nan
    sparse, dense = (
        pm.KMeans(4, init=START, **settings).fit(pm.open_dataset(held, **options))
        for held in (scipy.sparse.csr_array(rows), rows)
    )
    assert_array_equal(sparse.labels_, dense.labels_)
    assert_array_equal(sparse.n_missing_, dense.n_missing_)
    assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, atol=1e-10)


def test_bad_matrices_are_refused_and_good_ones_left_as_they_were():
    rows = documents()
    pm.KMeans(4, metric="cosine", random_state=0).fit(rows)
    assert_array_equal(rows.indices, documents().indices)
    assert_array_equal(rows.data, documents().data)
    with pytest.raises(InputError, match="3 distinct rows"):
        pm.KMeans(4).fit(rows[[0, 1, 2] * 9])
    with pytest.raises(InputError, match="1 distinct rows"):
        pm.KMeans(2).fit(scipy.sparse.csr_array((50, 100)))
    with pytest.raises(InputError, match="too large to square"):
        pm.KMeans(4).fit(rows * 1e200)
    rows.indices[7] = 240
    with pytest.raises(InputError, match="damaged"):
        pm.KMeans(4).fit(rows)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-25), ("f4", 1e25), ("f8", 1e-100), ("f8", 1e100)])
def test_the_scale_of_the_values_does_not_matter(dtype, scale):
    scaled, plain = (pm.KMeans(4, random_state=0).fit(rows) for rows in ((X * scale).astype(dtype), X))
    assert scaled.inertia_ == pytest.approx(plain.inertia_ * scale**2, rel=1e-4, abs=0)


def test_a_checkpoint_knows_its_rows_in_either_form(tmp_path):
    first = pm.KMeans(4, random_state=0, checkpoint=tmp_path / "fit.pkc").fit(X)
    for rows in (X, DENSE):
        again = pm.KMeans(4, random_state=0, checkpoint=tmp_path / "fit.pkc").fit(rows)
        assert_array_equal(again.cluster_centers_, first.cluster_centers_)
    with pytest.raises(InputError, match="values differ"):
        pm.KMeans(4, random_state=0, checkpoint=tmp_path / "fit.pkc").fit(X * 2)


def test_memory_follows_the_non_zeros():
    rows = documents(20_000, 60_000)  # 9.6 GB if dense.
    pm.KMeans(4, random_state=0).fit(X).validity(X)
    tracemalloc.start()
    try:
        pm.KMeans(4, random_state=0).fit(rows).validity(rows)
        assert tracemalloc.get_traced_memory()[1] < 150e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", METHODS)
def test_a_cluster_gives_the_same_bits(method, two_workers):
    rows = da.from_array(documents(24_000), chunks=(4000, -1), asarray=False)
    here = METHODS[method](4, random_state=0).fit(rows)
    with Client(two_workers):
        there = METHODS[method](4, random_state=0).fit(rows)
    assert_array_equal(there.cluster_centers_, here.cluster_centers_)
    assert there.objective_ == here.objective_


def test_a_hashed_vocabulary_is_within_the_limits():
    wide = scipy.sparse.csr_array((X.data, X.indices * 1000, X.indptr), shape=(600, 2**18))
    found, expected = (pm.KMeans(4, init=init).fit(rows) for rows, init in ((wide, wide[:4].toarray()), (X, DENSE[:4])))
    assert found.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize(
    "model", [pm.PossibilisticCMeans(4, m=1.2, init=START), pm.GaussianMixture(4, covariance_type="diag", init=START)]
)
@pytest.mark.filterwarnings("ignore:Some of the 4 centres coincide")
def test_methods_with_no_sparse_kernels_make_the_rows_dense(model, monkeypatch):
    monkeypatch.setattr("peakmeans.sparse_rows.DENSE_BYTES", 2**18)
    sparse, dense = (model.fit(rows, sample_weight=WEIGHTS).cluster_centers_ for rows in (X, DENSE))
    assert_allclose(sparse, dense, atol=1e-6)
