"""Each kind of work on one workload in memory, beside its peers. Results are checked before times count."""

import time

import dask
import dask.array as da
import numpy as np
import peers
import sklearn.cluster
from ratios import Ratio, iteration_seconds, timed
from workloads import SHAPES

import peakmeans as pm

LLOYD_TARGETS, FCM_TARGETS = {"A": 5, "B": 3, "C": 3}, {"A": 100, "B": 40, "C": 20}
DEFAULT_TARGETS = {"A": 5, "B": 5, "C": 5, "F": 5, "D": 2, "E": 2}
#: An objective this close counts as the same.
SAME = 1e-3


def lloyd(w):
    """20 iterations from given centres, or as many as Lloyd's algorithm takes to stop. The whole call is timed."""
    X, start = w.X.astype(np.float32, copy=False), w.start()
    ours, model = timed(lambda: pm.KMeans(w.k, init=start, max_iter=20, tol=0).fit(X), 3)
    own = peers.objective(X, model.cluster_centers_)
    times = {}
    for name, fit in (peers.KMEANS | ({"scikit-learn (Elkan)": peers.ELKAN} if X.shape[1] > 100 else {})).items():
        times[name], centres = timed(lambda fit=fit: fit(X, w.k, None, start, model.n_iter_), 2)
        gap = peers.objective(X, centres) / own - 1
        if name != "SuperKMeans" and abs(gap) > SAME:
            raise SystemExit(f"{name} and peakmeans disagree on {w}: the objectives differ by {gap:.2%}")
    times["dask-ml, scaled from 2"] = timed(lambda: peers.dask_ml(X, w.k, None, start, 2), 0.1)[0] * model.n_iter_ / 2
    best = min(times, key=times.get)
    others = ", ".join(f"{name} {seconds / ours:.3g}×" for name, seconds in times.items() if name != best)
    step = iteration_seconds(pm.KMeans(w.k, init=start, max_iter=8, tol=0, algorithm="lloyd"), X)
    first = timed(lambda: (peers.KMEANS | {"scikit-learn (Elkan)": peers.ELKAN})[best](X, w.k, None, start, 1), 1)[0]
    theirs = (times[best] - first) / (model.n_iter_ - 1)
    yield Ratio("one plain Lloyd iteration", str(w), step, best, theirs, 2 if w.name in LLOYD_TARGETS else 1)
    yield Ratio(
        f"{model.n_iter_} Lloyd iterations", str(w), ours, best, times[best], LLOYD_TARGETS.get(w.name, 2), others
    )


def fcm(w):
    start = w.start().astype(float)
    options = {"init": start, "tol": 0, "max_iter": 8, "metric": w.metric}

    def step(m):
        return iteration_seconds(pm.FuzzyCMeans(w.k, m=m, algorithm="bezdek", **options), w.X, sample_weight=w.weights)

    hard = iteration_seconds(pm.KMeans(w.k, algorithm="lloyd", **options), w.X, sample_weight=w.weights)
    square, other_m = step(2), 1.3 if w.m == 2 else w.m
    yield Ratio("FCM iteration", str(w), square, "our K-means iteration", hard, 0.4)
    yield Ratio(f"FCM iteration, m={other_m}", str(w), step(other_m), "ours at m=2", square, 0.4)
    if w.name in FCM_TARGETS:
        expected, times = pm.FuzzyCMeans(w.k, m=2, algorithm="bezdek", init=start, max_iter=3).fit(w.X), {}
        for name, iterate in peers.FCM.items():
            steps = iterate(w.X, w.start(), 2.0)
            next(steps)
            times[name], centres = timed(lambda steps=steps: next(steps), np.inf, 2)
            np.testing.assert_allclose(centres, expected.cluster_centers_, atol=0.02, err_msg=name)
        best = min(times, key=times.get)
        yield Ratio("FCM iteration", str(w), square, best, times[best], FCM_TARGETS[w.name])


def default_fit(w):
    ours, model = timed(lambda: pm.KMeans(w.k, metric=w.metric, random_state=0).fit(w.X, sample_weight=w.weights))
    preparing, (X, project) = timed(lambda: peers.to_metric(w.X, w.metric), 0.1)

    def objective(centres):
        unit = np.linalg.norm(centres, axis=1, keepdims=True) if w.metric == "cosine" else 1
        return peers.objective(X, centres / unit, w.weights)

    own, times, gaps = objective(project(model.cluster_centers_)), {}, {}
    for name, fit in peers.KMEANS.items():
        if name != "SuperKMeans" or X.shape[1] > 1:
            seconds, centres = timed(lambda fit=fit: fit(X, w.k, w.weights), 0.5)
            times[name], gaps[name] = preparing + seconds, objective(centres) / own - 1
    big = len(X) >= 100_000
    note = f"its objective {gaps['scikit-learn']:+.2%}"
    work = "default fit" + ", from 100,000 rows" * big
    yield Ratio(work, str(w), ours, "scikit-learn", times["scikit-learn"], DEFAULT_TARGETS.get(w.name), note)
    if level := [name for name in times if gaps[name] <= SAME]:
        best = min(level, key=times.get)
        note = f"its objective {gaps[best]:+.2%}"
        yield Ratio("default fit, level peer", str(w), ours, best, times[best], 2 if big else None, note)


def _rough_model(w, kind=pm.KMeans, **options):
    rows = slice(max(20_000, 20 * w.k))
    return kind(w.k, init="random", n_init=1, max_iter=2, metric=w.metric, random_state=0, **options).fit(w.X[rows])


def predict(w):
    model = _rough_model(w)
    preparing, (X, project) = timed(lambda: peers.to_metric(w.X, w.metric), 0.1)
    centres, target = project(model.cluster_centers_), 2 if len(X) >= 100_000 else None
    ours, labels = timed(lambda: model.predict(w.X), 2)
    times = {}
    for name, label in peers.predictors(X, centres).items():
        times[name], theirs = timed(lambda label=label: label(X), 2)
        if (theirs == labels).mean() < 0.9:
            raise SystemExit(f"{name} and peakmeans label {w} differently")
    best = min(times, key=times.get)
    yield Ratio("predict", str(w), ours, best, preparing + times[best], target)
    if w.k >= 8:
        model.nearest(w.X[:4096], 8)  # It may have to compile.
        several, target = timed(lambda: model.nearest(w.X, 8), 2)[0], 1 / 1.5 if w.k >= 1024 and target else None
        yield Ratio("nearest(X, 8)", str(w), several, "our predict", ours, target)


def per_row(w):
    model = _rough_model(w)
    preparing, (X, project) = timed(lambda: peers.to_metric(w.X, w.metric), 0.1)
    centres = project(model.cluster_centers_)
    # These return rows × clusters, so they get as many rows as make 20 million values.
    rows = slice(20_000_000 // w.k)
    preparing *= len(X[rows]) / len(X)
    peer = sklearn.cluster.KMeans(w.k, init=centres, n_init=1, max_iter=1).fit(centres)
    ours, theirs = timed(lambda: model.transform(w.X[rows]), 0.3)[0], timed(lambda: peer.transform(X[rows]), 0.3)[0]
    yield Ratio("transform", str(w), ours, "scikit-learn", preparing + theirs, None)
    fuzzy = _rough_model(w, pm.FuzzyCMeans, m=1.1, algorithm="bezdek")
    from fcmeans import FCM

    soft = FCM(n_clusters=w.k, m=1.1, trained=True)
    soft._centers = project(fuzzy.cluster_centers_)
    ours, theirs = (
        timed(lambda: fuzzy.predict_proba(w.X[rows]), 0.3)[0],
        timed(lambda: soft.soft_predict(X[rows]), 0.1)[0],
    )
    yield Ratio("predict_proba", str(w), ours, "fuzzy-c-means", preparing + theirs, None)


def polygons(w):
    """dask.array gets the better of two chunkings, and our edges, so that the counts can be compared."""
    ours, found = timed(lambda: pm.frequency_polygons(w.X))

    def with_dask(chunks):
        array = da.from_array(w.X, (-(-len(w.X) // chunks), -1), name=False)
        dask.compute(array.min(axis=0), array.max(axis=0))
        bins = [(len(polygon.counts), polygon.edges[[0, -1]].tolist()) for polygon in found]
        return dask.compute(*(da.histogram(array[:, j], *own)[0] for j, own in enumerate(bins)))

    theirs, counts = min((timed(lambda n=n: with_dask(n), 0.3, 2) for n in (2, 16)), key=lambda result: result[0])
    # Its bins are closed on the other side, which shows in dtypes whose values often lie on an edge.
    moved = sum(np.abs(own - polygon.counts).sum() for own, polygon in zip(counts, found, strict=True))
    if w.name in SHAPES and moved > 1e-5 * w.X.size:
        raise SystemExit(f"dask.array and peakmeans count {w} differently")
    yield Ratio("polygons", str(w), ours, "dask.array", theirs, 10)


def the_rest(w):
    """Work with no like peer, against the floor of reading the data once."""
    floor = timed(w.X.max, 0.2)[0]
    for name in pm.init.STARTS:
        if name == "mountain" and w.X.shape[1] > 10:  # Its grid would be refused.
            continue
        seconds = timed(lambda name=name: pm.initial_centers(w.X, w.k, name, 0, metric=w.metric), 0.2, 2)[0]
        yield Ratio(f"start {name}", str(w), seconds, "one read", floor, None)
    model = _rough_model(w)
    yield Ratio("validity", str(w), timed(lambda: model.validity(w.X), 0.2, 2)[0], "one read", floor, None)
    sweep = timed(lambda: pm.sweep(pm.KMeans(metric=w.metric, random_state=0), w.X, range(2, 7)), 0.2, 2)[0]
    yield Ratio("sweep k=2..6", str(w), sweep, "one read", floor, None)


def fcm_to_convergence(w, m=1.3):
    """From the same start, until the peer's objective is within a millionth of ours."""
    start = pm.initial_centers(w.X, w.k, "k-means++", 0)
    ours, model = timed(lambda: pm.FuzzyCMeans(w.k, m=m, init=start).fit(w.X), 3)
    judge, theirs, steps = pm.FuzzyCMeans(w.k, m=m, init=start, max_iter=1).fit(w.X[:5000]), 0.0, 0
    peer = peers.fuzzy_c_means(w.X, start, m)
    while theirs < 150 and -judge.score(w.X) > model.objective_ * (1 + 1e-6):
        started = time.perf_counter()
        judge.cluster_centers_ = next(peer)
        theirs, steps = theirs + time.perf_counter() - started, steps + 1
    gap = peers.objective(w.X, judge.cluster_centers_, m=m) / peers.objective(w.X, model.cluster_centers_, m=m) - 1
    yield Ratio(
        f"FCM fit, m={m}", str(w), ours, "fuzzy-c-means", theirs, 50, f"{steps} iterations; its objective {gap:+.1e}"
    )
    automatic, model = timed(lambda: pm.FuzzyCMeans(w.k, random_state=0).fit(w.X), 3)
    given = timed(lambda: pm.FuzzyCMeans(w.k, m=model.m_, random_state=0).fit(w.X), 3)[0]
    yield Ratio('FCM fit, m="auto"', str(w), automatic, f"ours at m={model.m_}", given, None)


def ten_starts(w):
    """The default fit against scikit-learn's `n_init=10`, over ten seeds; the peer gets three on large sets."""
    fits = [timed(lambda s=s: pm.KMeans(w.k, random_state=s).fit(w.X), 0.02, 3) for s in range(10)]
    seeds = range(3 if len(w.X) > 50_000 else 10)
    rivals = [
        timed(lambda s=s: sklearn.cluster.KMeans(w.k, n_init=10, random_state=s).fit(w.X), 0.02, 3) for s in seeds
    ]
    ours, theirs = (np.median([seconds for seconds, _ in runs]) for runs in (fits, rivals))
    worst = max(peers.objective(w.X, model.cluster_centers_) for _, model in fits)
    note = f"our worst objective {worst / np.median([model.inertia_ for _, model in rivals]) - 1:+.2%} on its median"
    target = 1 if w.name == "iris" or "sipu" in w.notes else None
    yield Ratio("default fit", str(w), ours, "scikit-learn, 10 starts", theirs, target, note)


def merged_rows(w):
    """Would it pay to turn the equal rows of an 8-bit image into weights?"""

    def fit_merged(kind):
        counts = np.bincount(w.X.astype(np.int32) @ np.array([65_536, 256, 1], np.int32))
        colours = np.flatnonzero(counts)
        rows = (colours[:, None] >> np.array([16, 8, 0])).astype(np.uint8)
        return kind(w.k, random_state=0).fit(rows, sample_weight=counts[colours]).predict(w.X)

    for kind in (pm.KMeans, pm.FuzzyCMeans):
        plain = timed(lambda kind=kind: kind(w.k, random_state=0).fit(w.X))[0]
        merged = timed(lambda kind=kind: fit_merged(kind))[0]
        yield Ratio(f"default {kind.__name__}", str(w), plain, "ours on merged rows", merged, None)
