import shlex

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from customers import customers
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import peakmeans as pm
from peakmeans.cli.app import run
from peakmeans.errors import DataWarning, InputError
from peakmeans.init import STARTS
from peakmeans.outputs.archive import read_archive, write_archive


@pytest.fixture(scope="module")
def complete():
    return customers(3000, 1, gaps=0)


@pytest.fixture(scope="module")
def model(complete):
    return fitted(complete[0])


def fitted(X, k=5, kind=pm.KMeans, **settings):
    return kind(k, **{"prepare": "auto", "random_state": 0} | settings).fit(X)


def features_of(model, X):
    source = model.model_.schema.open(X).source
    values = np.concatenate([rows.values for partition in source.partitions for rows in partition.read()])
    return pd.DataFrame(values, columns=source.selection.titles)


def test_auto_finds_the_segments_that_raw_columns_hide(complete, model):
    table, segment = complete
    assert adjusted_rand_score(segment, model.labels_) > 0.97
    assert (model.prepare_["spend"], model.prepare_["age"], model.prepare_["plan"]) == ("log", "standardize", "onehot")
    assert "customer_id" not in model.prepare_ and not model.hints_
    for metric in ("euclidean", "standardized"):
        raw = fitted(table, prepare=None, metric=metric)
        assert raw.cluster_sizes_.min() == 1 and raw.prepare_ is None
        assert any("prepare='auto'" in hint for hint in raw.hints_)


def test_each_column_weighs_as_one(complete, model):
    features = features_of(model, complete[0])
    variances = features.var(ddof=0).groupby(lambda name: name.partition("=")[0]).sum()
    assert set(variances.index) == set(model.prepare_)
    np.testing.assert_allclose(variances, 1)


def test_centres_are_in_the_datas_units_with_shares(complete):
    table, model = complete[0], fitted(complete[0], tol=0)
    centers, groups = (
        pd.DataFrame(model.cluster_centers_, columns=model.feature_names_in_),
        table.groupby(model.labels_),
    )
    np.testing.assert_allclose(centers["age"], groups["age"].mean())
    np.testing.assert_allclose(centers["spend"], groups["spend"].median(), rtol=0.15)
    np.testing.assert_allclose(
        centers.filter(like="plan="), pd.crosstab(model.labels_, table["plan"], normalize="index")
    )
    np.testing.assert_allclose(model.history_[-1]["centers"], model.cluster_centers_)
    assert -model.score(table) == pytest.approx(model.inertia_)


def test_each_step_does_what_it_says():
    rng = np.random.default_rng(0)
    column = np.append(rng.normal(50, 10, 999), 1e6)
    table = pd.DataFrame(dict.fromkeys(["raw", "standardize", "log", "clip"], column) | {"onehot": np.arange(1000) % 3})
    steps = {name: name for name in table}
    model = fitted(table, 2, prepare=steps)
    features = features_of(model, table)
    assert model.prepare_ == steps
    np.testing.assert_array_equal(features["raw"], column)
    np.testing.assert_allclose(features["standardize"], (column - column.mean()) / column.std())
    assert 3 < features["clip"].max() < 6 and np.corrcoef(features["clip"][:-1], column[:-1])[0, 1] > 1 - 1e-9
    unit = np.sort(column)[9]
    assert np.corrcoef(features["log"][:-1], np.log1p(column[:-1] / unit))[0, 1] > 1 - 1e-6
    np.testing.assert_array_equal(features["onehot=2"] > 0, table["onehot"] == 2)


def test_auto_chooses_by_the_values():
    rng, n = np.random.default_rng(0), 2000
    columns = {
        "normal": (rng.normal(size=n), "standardize"),
        "mistyped": (np.append(rng.normal(52_000, 21_000, n - 1), 666_666), "clip"),
        "money": (rng.lognormal(3, 1, n), "log"),
        "debts": (-rng.lognormal(3, 1, n), "log"),
        "mostly_zero": (rng.lognormal(3, 1, n) * (rng.random(n) < 0.3), "log"),
        "flag": (rng.random(n) < 0.05, "standardize"),
        "small_group": (rng.normal(10, 1, n) + 20 * (rng.random(n) < 0.03), "standardize"),
        "constant": (np.full(n, 0.1), "standardize"),
        "huge": (rng.normal(size=n) * 1e200, "standardize"),
        "colour": (pd.Categorical(rng.choice(["red", "green"], n)), "onehot"),
        "town": (rng.integers(400, size=n).astype(str).astype(object) + "ton", None),
        "country": (["one"] * n, None),
    }
    model = fitted(pd.DataFrame({name: values for name, (values, _) in columns.items()}), 2)
    assert model.prepare_ == {name: step for name, (_, step) in columns.items() if step}


def test_units_do_not_matter_and_the_steps_can_be_given_again(complete, model):
    table = complete[0]
    cents = fitted(table.assign(spend=table["spend"] * 100, income=table["income"] / 1e9))
    np.testing.assert_array_equal(cents.labels_, model.labels_)
    np.testing.assert_array_equal(fitted(table, prepare=model.prepare_).cluster_centers_, model.cluster_centers_)


def test_rare_and_unseen_levels_are_pooled_and_gaps_stay_gaps(complete):
    table = complete[0].copy()
    table.loc[:4, "plan"] = ["trial", "trial", "staff", "Basic", "x" * 500]
    model = fitted(table)
    rows = table.iloc[[9] * 4].assign(plan=["trial", "new", None, "plus"], spend=[1, 1, np.inf, np.nan])
    features = features_of(model, rows)
    assert [name[5:] for name in features.filter(like="plan=")] == ["basic", "family", "plus", "premium", "(other)"]
    assert features.iloc[0].equals(features.iloc[1]) and features.loc[0, "plan=(other)"] > 0
    assert features.filter(like="plan=").iloc[2].isna().all() and features["spend"][2:].isna().all()


def test_one_table_gives_one_result_however_it_is_stored(complete, model, tmp_path):
    table = complete[0]
    table.to_csv(tmp_path / "t.csv", index=False)
    table.astype({"plan": "category"}).to_parquet(tmp_path / "t.parquet", row_group_size=700)
    opened = pm.open_dataset(tmp_path / "t.csv")
    for X in (tmp_path / "t.csv", tmp_path / "t.parquet", dd.from_pandas(table, npartitions=3), opened):
        other = fitted(X)
        assert other.model_.schema.preparation.to_tree() == model.model_.schema.preparation.to_tree()
        np.testing.assert_array_equal(other.labels_, model.labels_)
        np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_a_sampled_preparation_is_the_same_under_any_chunking():
    cube = np.random.default_rng(0).lognormal(size=(500, 400, 2)).astype(np.float32)
    cube[7, 9, 0] = np.nan
    cubes = cube, da.from_array(cube, (170, 90, 2))
    whole, chunked = (fitted(pm.open_dataset(X, feature_dim=2), 2, max_iter=1) for X in cubes)
    assert whole.prepare_ == {0: "log", 1: "log"} and whole.labels_[7, 9] == -1
    assert whole.model_.schema.preparation.to_tree() == chunked.model_.schema.preparation.to_tree()


def test_a_band_of_codes_can_be_a_category():
    rng = np.random.default_rng(0)
    cover = rng.choice([10, 20, 90], (30, 40))
    bands = np.stack([cover, rng.normal(cover == 20, 0.1)])
    scene = xr.DataArray(bands, {"band": ["cover", "height"]}, ("band", "y", "x"))
    model = fitted(scene, 3, prepare={"cover": "onehot"})
    assert list(model.feature_names_in_) == ["height", "cover=10", "cover=20", "cover=90"]
    assert model.labels_.dims == ("y", "x") and adjusted_rand_score(cover.ravel(), model.labels_.values.ravel()) == 1


def test_a_table_of_text_alone(complete, tmp_path):
    table = complete[0][["plan", "channel"]]
    table.to_parquet(tmp_path / "t.parquet")
    model = fitted(tmp_path / "t.parquet", 3)
    model.save(tmp_path / "m.pkm")
    np.testing.assert_array_equal(pm.load(tmp_path / "m.pkm").predict(table), model.labels_)


def test_weights_count_as_repeated_rows(complete):
    table, weights = complete[0].drop(columns="customer_id"), np.arange(3000) % 3
    weighted = pm.KMeans(5, prepare="auto", random_state=0).fit(table, sample_weight=weights)
    repeated = fitted(table.loc[table.index.repeat(weights)].reset_index(drop=True))
    np.testing.assert_allclose(features_of(weighted, table), features_of(repeated, table), atol=0.01)


@pytest.mark.parametrize("init", sorted(STARTS))
def test_every_start_begins_in_the_datas_units(complete, init):
    start = pm.init.Mountain(nodes=2) if init == "mountain" else init  # Its usual grid is too large here.
    model = fitted(complete[0], init=start, n_init=1)
    ages = model.initial_centers_[:, list(model.feature_names_in_).index("age")]
    assert (ages > 5).all() and (ages < 100).all() and model.cluster_sizes_.sum() == 3000


def test_given_centres_may_be_rows_numbers_or_whole_centres(complete, model):
    table, segment = complete
    rows = table.groupby(segment).nth(1).iloc[np.argsort(segment[table.groupby(segment).nth(1).index])]
    for init in (rows[rows.columns[::-1]], rows[list(model.feature_names_in_[:5])].to_numpy()):
        assert (fitted(table, init=init).labels_ == segment).mean() > 0.97
    np.testing.assert_allclose(fitted(table, init=model.cluster_centers_).initial_centers_, model.cluster_centers_)
    np.testing.assert_allclose(pm.initial_centers(table, 5, model), model.cluster_centers_)
    with pytest.raises(InputError, match="feature 'age'"):
        fitted(table, init=rows.drop(columns="age"))
    with pytest.raises(InputError, match="shape"):
        fitted(table, init=np.ones((5, 3)))


@pytest.mark.parametrize("prepare", ["auto", None])
def test_next_month_keeps_the_numbers_though_levels_change(model, prepare, tmp_path):
    table, _ = customers(3000, 2, gaps=0, prices=1.1)
    table = table.replace({"plan": {"plus": "flex"}}).assign(
        region=["north", "south"] * 1500, score=np.arange(3000) % 7
    )
    model.save(tmp_path / "m.pkm")
    refit = fitted(table[table.columns[::-1]], init=tmp_path / "m.pkm", prepare=prepare)
    assert "plan=flex" in refit.feature_names_in_ and refit.prepare_.keys() == model.prepare_.keys()
    assert (refit.labels_ == model.predict(table)).mean() > 0.95


def test_a_saved_model_prepares_alike_and_damage_is_noticed(complete, tmp_path):
    table, path = complete[0], tmp_path / "m.pkm"
    model = fitted(table, kind=pm.FuzzyCMeans, prepare={"visits": "raw"})
    model.save(path)
    loaded = pm.load(path)
    assert (loaded.prepare, loaded.prepare_) == ({"visits": "raw"}, model.prepare_)
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    tree = read_archive(path, "model", 2)
    tree["schema"]["preparation"]["categories"][0]["shares"].append(0.5)
    write_archive(path, "model", 2, tree, overwrite=True)
    with pytest.raises(InputError, match="damaged"):
        pm.load(path)


def test_a_checkpoint_resumes_only_with_the_same_preparation(complete, model, tmp_path):
    first = pm.KMeans(5, prepare={"age": "clip", "spend": "log"}, checkpoint=tmp_path / "c").fit(complete[0])
    again = clone(first).set_params(prepare={"spend": "log", "age": "clip"}).fit(complete[0])
    np.testing.assert_array_equal(again.cluster_centers_, first.cluster_centers_)
    with pytest.raises(InputError, match="prepare was"):
        clone(first).set_params(prepare="auto").fit(complete[0])


def test_sweep_and_compare_prepare_too(complete):
    table, segment = complete
    estimator = pm.KMeans(5, prepare="auto", random_state=0)
    assert pm.sweep(estimator, table, range(3, 8)).best.n_clusters == 5
    known = table.assign(truth=np.array(list("abcde"))[segment])
    assert pm.compare(estimator, known, starts="auto", repeats=1, classes="truth").runs["error_index"].max() < 0.02


def test_a_columns_weight_goes_to_each_of_its_levels(complete, model):
    weights = pd.Series(1.0, list(model.prepare_))
    weights["plan"] = 9
    expected = np.where(np.char.startswith(model.feature_names_in_.astype(str), "plan="), 3, 1)
    for metric in (weights[::-1], weights.tolist()):
        np.testing.assert_array_equal(fitted(complete[0], metric=metric).model_.schema.space.factor, expected)


def test_one_command_segments_an_untidy_table_and_next_months_keeps_its_numbers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (table, segment), (later, later_segment) = customers(4000, 3), customers(4000, 4, prices=1.05)
    table.to_csv("march.csv", index=False)
    later.to_csv("april.csv", index=False)
    assert run(shlex.split("fit march.csv -k 5 --prepare auto --seed 0 --out march --report march.html")) == 0
    assert "plan" in capsys.readouterr().out
    assert run(shlex.split("fit april.csv -k 5 --prepare visits=clip --init march --out april")) == 0
    assert run(shlex.split("predict march april.csv --out predicted.parquet")) == 0
    assert run(shlex.split("describe march april.csv")) == 0
    assert run(shlex.split("sweep march.csv -k 4..5 --prepare auto --report sweep.html")) == 0
    assert run(shlex.split("compare march.csv -k 5 --prepare auto --starts auto --repeats 1")) == 0
    assert run(shlex.split("fit march.csv -k 5 --prepare log")) != 0
    first, second = (pd.read_parquet(f"{month}/labels.parquet")["label"].to_numpy() for month in ("march", "april"))
    assert first.min() == 0 and adjusted_rand_score(segment, first) > 0.95
    numbers = pd.crosstab(segment, first).to_numpy().argmax(axis=1)
    assert (second == numbers[later_segment]).mean() > 0.95
    assert (second == pd.read_parquet("predicted.parquet")["label"]).mean() > 0.95
    assert pm.load("april").prepare_["visits"] == "clip"


def test_preparation_costs_at_most_one_read(tmp_path, monkeypatch):
    customers(2000, 5)[0].to_parquet(tmp_path / "t.parquet")
    data, reads = pm.open_dataset(tmp_path / "t.parquet", cache=0), []
    kind = type(data.source.partitions[0])
    monkeypatch.setattr(
        kind, "read", lambda *args, read=kind.read, **options: reads.append(1) or read(*args, **options)
    )
    settings = {"init": "k-means++", "algorithm": "lloyd", "max_iter": 1, "tol": 0}
    fitted(data, prepare=None, missing="partial", **settings)
    plain = len(reads)
    model = fitted(data, **settings)
    assert len(reads) - plain == model.n_passes_ == plain + 1
    assert model.missing_ == "partial" and model.hints_[0].count("'channel' lacks") == 1


def test_columns_may_name_text_and_a_categorical_of_numbers_is_a_category(complete, tmp_path):
    table = complete[0].assign(tier=pd.Categorical(complete[1] * 10))
    table.to_parquet(tmp_path / "t.parquet")
    for X in (table, tmp_path / "t.parquet"):
        assert fitted(X).prepare_["tier"] == "onehot"
        chosen = pm.open_dataset(X, columns=["plan", "age"])
        model = fitted(chosen)
        assert model.prepare_ == {"age": "standardize", "plan": "onehot"}
        np.testing.assert_array_equal(model.predict(table), model.labels_)
        with pytest.raises(InputError, match=r"'plan' .* holds text, not numbers\. Add `prepare"):
            fitted(chosen, prepare=None)


def test_a_sentinel_is_still_noticed(complete):
    table = complete[0].copy()
    table.loc[:9, "age"] = -999
    with pytest.warns(DataWarning, match="age holds -999"):
        fitted(table)


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (True, "must be None, 'auto' or a dict"),
        ({"age": "scale"}, "'scale' is unknown"),
        ({"Age": "log"}, "names 'Age'"),
        ({"Plan": "onehot"}, "no column 'Plan'"),
        ({"plan": "log"}, "takes 'onehot'"),
    ],
)
def test_a_wrong_setting_is_named(complete, prepare, message):
    with pytest.raises(InputError, match=message):
        fitted(complete[0], prepare=prepare)


def test_new_data_must_have_the_categories(complete, model):
    with pytest.raises(InputError, match="no column 'plan'"):
        model.predict(complete[0].drop(columns="plan"))
    with pytest.raises(InputError, match="no column 'plan'"):
        model.predict(np.ones((2, 5)))


def test_mahalanobis_with_categories_is_that_of_all_levels_but_one():
    rng = np.random.default_rng(8)
    table = pd.DataFrame({"x": rng.normal(size=300), "plan": rng.choice(["a", "b", "c"], 300)})
    model = pm.KMeans(4, prepare={"x": "standardize"}, metric="mahalanobis", random_state=0).fit(table)
    rows = np.column_stack([table["x"], table["plan"] == "a", table["plan"] == "b"])
    offsets = rows[:, None] - model.cluster_centers_[:, :3]
    squares = np.einsum("nki,ij,nkj->nk", offsets, np.linalg.inv(np.cov(rows.T)), offsets)
    np.testing.assert_allclose(model.transform(table) ** 2, squares, rtol=1e-6, atol=1e-9)
