"""The default fit with more centres than clusters. Work is counted in distances, the sample's included."""

import math

import naive
import numpy as np
import pytest
from sklearn.base import clone

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.methods.fuzzy.sums import FuzzySums
from peakmeans.outputs.archive import read_archive, write_archive
from peakmeans.outputs.checkpoint_file import KIND, VERSION

pytestmark = pytest.mark.filterwarnings("ignore:Some centres have merged")


def rows(n, d, clusters):
    rng = np.random.default_rng(0)
    centres = 5 * rng.normal(size=(clusters, d))
    return (centres[rng.integers(clusters, size=n)] + rng.normal(size=(n, d))).astype(np.float32)


@pytest.fixture
def counted(monkeypatch):
    """Call a function, and return its result and its distances. It fails as soon as they pass `most`."""
    summarize = FuzzySums.summarize

    def call(function, most=math.inf):
        distances = 0

        def counting(self, block):
            nonlocal distances
            distances += len(block.values) * self.centers.k
            assert distances <= most
            return summarize(self, block)

        with monkeypatch.context() as patch:
            patch.setattr(FuzzySums, "summarize", counting)
            return function(), distances

    return call


@pytest.mark.parametrize(
    ("n", "d", "clusters", "k", "m"),
    [
        (60_000, 5, 3, 14, "auto"),
        (60_000, 5, 3, 14, 1.5),
        (50_000, 22, 1, 22, "auto"),
        (20_000, 30, 4, 20, "auto"),
        (400_000, 3, 2, 9, "auto"),
    ],
)
def test_spare_centres_cost_less_than_the_textbook_and_end_as_low(counted, n, d, clusters, k, m):
    X, model = rows(n, d, clusters), pm.FuzzyCMeans(k, m=m, random_state=0)
    _, work = counted(lambda: model.fit(X), most=model.max_iter * n * k)
    plain, plain_work = counted(lambda: clone(model).set_params(m=model.m_, algorithm="bezdek").fit(X))
    assert work < 0.75 * plain_work
    assert model.objective_ <= 1.0001 * plain.objective_
    assert model.objective_ == pytest.approx(naive.bezdek_step(X, model.cluster_centers_.astype(float), model.m_)[1])


def test_a_sweep_costs_less_than_its_textbook_fits(counted):
    X, ks = rows(60_000, 5, 3), range(2, 15)
    found, work = counted(lambda: pm.sweep(pm.FuzzyCMeans(random_state=0), X, ks), most=300 * len(X) * sum(ks))
    textbook = pm.FuzzyCMeans(m=found.best.m_, algorithm="bezdek", random_state=0)
    plain, plain_work = counted(lambda: [clone(textbook).set_params(n_clusters=k).fit(X) for k in ks])
    assert work < 0.75 * plain_work
    assert all(found.models[fit.n_clusters].objective_ <= 1.0001 * fit.objective_ for fit in plain)


def test_a_rule_that_is_never_met_ends_with_the_budget_and_says_so(counted):
    X, model = rows(50_000, 22, 1), pm.FuzzyCMeans(22, m=1.1, tol=0, random_state=0)
    counted(lambda: model.fit(X), most=160 * len(X) * 22)
    assert not model.converged_


def test_the_sample_is_not_iterated_below_the_rounding_of_float32(counted):
    X, model = rows(170_000, 256, 100), pm.FuzzyCMeans(100, m=2, random_state=0)
    counted(lambda: model.fit(X), most=20 * len(X) * 100)
    assert model.converged_


@pytest.mark.parametrize(("n", "d", "clusters", "k"), [(60_000, 5, 3, 14), (50_000, 22, 1, 22)])
def test_spare_centres_cost_k_means_fewer_passes_than_the_textbook(n, d, clusters, k):
    X = rows(n, d, clusters)
    fast, plain = (pm.KMeans(k, algorithm=name, random_state=0).fit(X) for name in ("auto", "lloyd"))
    assert fast.n_passes_ <= plain.n_passes_
    assert fast.inertia_ <= 1.001 * plain.inertia_


def test_a_sweep_leaves_an_m_as_soon_as_one_k_merges(counted, monkeypatch):
    monkeypatch.setattr("peakmeans.methods.fuzzy.method.workable_m", lambda *arguments: arguments[-1])
    X, ks = rows(60_000, 10, 2), [6, 8, 10]
    found, _ = counted(lambda: pm.sweep(pm.FuzzyCMeans(random_state=0), X, ks), most=400 * len(X) * sum(ks))
    assert found.best.m_ <= 1.3


@pytest.mark.parametrize("passes", [3, 30])
def test_the_budget_survives_a_checkpoint(counted, tmp_path, passes):
    X, whole = rows(60_000, 5, 3), pm.FuzzyCMeans(14, random_state=0)
    counted(lambda: whole.fit(X), most=300 * len(X) * 14)
    resumed = clone(whole).set_params(checkpoint=tmp_path / "fit")

    def interrupt(step):
        if (step.passes or 0) >= passes:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.watch(interrupt):
        resumed.fit(X)
    resumed.fit(X)
    np.testing.assert_array_equal(resumed.cluster_centers_, whole.cluster_centers_)
    assert (resumed.n_iter_, resumed.n_passes_) == (whole.n_iter_, whole.n_passes_)


def test_a_finished_checkpoint_that_names_no_m_is_checked_at_the_m_in_use(tmp_path, monkeypatch):
    X, path = rows(40_000, 2, 3), tmp_path / "fit"
    model = pm.FuzzyCMeans(3, random_state=0, checkpoint=path)
    with monkeypatch.context() as patch:
        patch.setattr("peakmeans.methods.fuzzy.method.workable_m", lambda *arguments: 1.5)
        model.fit(X)
    tree = read_archive(path, KIND, VERSION)
    tree["stages"][0][0]["chosen"], run = {}, tree["stages"][0][0]["run"]
    run["notes"] = {name: run["notes"][name] for name in ("gaps", "plain", "tries")}
    write_archive(path, KIND, VERSION, tree, overwrite=True)
    expected = pm.FuzzyCMeans(3, random_state=0).fit(X)
    assert (model.fit(X).m_, model.objective_) == (expected.m_, pytest.approx(expected.objective_))
