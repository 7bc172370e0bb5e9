"""AnnData, in memory and in files: genes go by name, and barcodes are carried."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sources.reading import read, read_carried

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.sources import open_source

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")
COUNTS = np.random.default_rng(0).poisson(np.repeat(9 * np.eye(3, 5) + 1, 100, axis=0)).astype("f4")


def cells(matrix=scipy.sparse.csr_matrix):
    obs = pd.DataFrame({"kind": pd.Categorical(["T", None, "B"] * 100), "good": np.arange(300) % 4 > 0})
    obs.index = [f"AAC{i}" for i in range(300)]
    var = pd.DataFrame(index=list("abcde"))
    return anndata.AnnData(matrix(COUNTS), obs, var, obsm={"X_pca": COUNTS[:, :2] / 2}, layers={"twice": 2 * COUNTS})


def held_as(form, data, folder):
    if form == "object":
        return data
    path = folder / ("cells.zarr" if form == "zarr" else "cells.h5ad")
    data.write_zarr(path) if form == "zarr" else data.write_h5ad(path, compression="gzip")
    return anndata.read_h5ad(path, backed="r") if form == "backed" else path


@pytest.mark.parametrize("matrix", [np.array, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("form", ["object", "h5ad", "backed", "zarr"])
def test_every_form_gives_genes_barcodes_and_other_matrices(form, matrix, tmp_path):
    X = held_as(form, cells(matrix), tmp_path)
    source = open_source(X, keep=["kind"], columns=["d", "a"])
    np.testing.assert_array_equal(read(source), COUNTS[:, [3, 0]])
    assert read_carried(source) == {"obs_names": list(cells().obs_names), "kind": ["T", None, "B"] * 100}
    np.testing.assert_array_equal(read(X, variable="X_pca"), COUNTS[:, :2] / 2)
    np.testing.assert_array_equal(read(X, variable="layers/twice"), 2 * COUNTS)
    np.testing.assert_array_equal(read(X, "weights", weights="good"), cells().obs.good)
    np.testing.assert_array_equal(np.isfinite(read(X, mask="good")[:, 0]), cells().obs.good)


@pytest.mark.parametrize("form", ["object", "h5ad"])
def test_genes_in_another_order_give_the_same_labels(form, tmp_path):
    model = pm.KMeans(3, random_state=0).fit(cells())
    model.write(held_as(form, cells()[:, list("edcab")].copy(), tmp_path), tmp_path / "labels.parquet")
    found = pd.read_parquet(tmp_path / "labels.parquet").set_index("obs_names").label
    np.testing.assert_array_equal(found[cells().obs_names], model.labels_)
    with pytest.raises(InputError, match="lacks the genes 'e'"):
        model.predict(cells()[:, :4])


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(InputError, match="'obsm/X_pca'"):
        open_source(cells(), variable="umap")
    with pytest.raises(InputError, match="CSC"):
        open_source(held_as("h5ad", cells(scipy.sparse.csc_matrix), tmp_path))


@pytest.mark.parametrize("matrix", [np.array, scipy.sparse.csr_matrix])
def test_a_file_is_fitted_and_labelled_on_a_cluster(matrix, cluster, tmp_path):
    path = held_as("h5ad", cells(matrix), tmp_path)
    model = pm.KMeans(3, random_state=0).fit(path)
    model.write(path, tmp_path / "labels.parquet")
    labels = pd.read_parquet(tmp_path / "labels.parquet")["label"]
    assert labels.tolist() == pm.KMeans(3, random_state=0).fit(COUNTS).labels_.tolist()
