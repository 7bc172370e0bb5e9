"""Every public name has a valid numpydoc docstring, whose examples run."""

import dataclasses
import doctest
import inspect
import pkgutil

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import peakmeans as pm
from peakmeans.estimators import METHODS, estimator_class

RESULTS = [
    "peakmeans.experiments.compare.Comparison",
    "peakmeans.experiments.preview.Preview",
    "peakmeans.experiments.scaling.Scaling",
    "peakmeans.experiments.sweep.Sweep",
    "peakmeans.experiments.synthetic.Generated",
    "peakmeans.experiments.synthetic.Mixture",
    "peakmeans.init.peaks.Peaks",
    "peakmeans.init.polygons.Polygon",
    "peakmeans.init.polygons.Polygons",
    "peakmeans.init.polygons.SelectedFeature",
    "peakmeans.outputs.labels.Written",
]
IN_THE_MANUAL = [
    "peakmeans.engine.connecting.connect",
    "peakmeans.engine.progress.watch",
    "peakmeans.experiments.compare.error_index",
    "peakmeans.experiments.report.write_csv",
    "peakmeans.experiments.report.write_report",
    "peakmeans.experiments.synthetic.make",
    "peakmeans.experiments.synthetic.mixture",
    "peakmeans.explorer.serve",
]
ESTIMATORS = [estimator_class(method) for method in METHODS]
#: A summary may follow the quotes on their line, and needs no longer text or "See Also" after it.
OPTIONAL = {"GL01", "ES01", "SA01"}


def methods(kind):
    found = inspect.getmembers(kind, inspect.isfunction)
    ours = [inspect.unwrap(method) for name, method in found if not name.startswith("_")]
    return [f"{m.__module__}.{m.__qualname__}" for m in ours if m.__module__.startswith("peakmeans")]


NAMES = [
    *(f"{package.__name__}.{name}" for package in (pm, pm.init, pm.plots) for name in package.__all__),
    *RESULTS,
    *IN_THE_MANUAL,
    *sorted({name for kind in (*ESTIMATORS, *map(pkgutil.resolve_name, RESULTS)) for name in methods(kind)}),
]


def documented(thing, section):
    return {entry.name for entry in NumpyDocString(inspect.getdoc(thing))[section]}


@pytest.mark.parametrize("name", NAMES)
def test_numpydoc_accepts_it(name):
    excused = set(OPTIONAL)
    if name in (*RESULTS, "peakmeans.Dataset", "peakmeans.Description"):
        excused.add("PR01")  # Users do not construct these, so their fields are listed as attributes.
    if ".Scaling." in name:
        excused.add("EX01")  # The class's example shows its methods, since each would start a cluster.
    assert [error for error in validate(name)["errors"] if error[0] not in excused] == []


@pytest.mark.parametrize("name", NAMES)
def test_its_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(pkgutil.resolve_name(name)), {}, name, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_documents_exactly_the_attributes_that_a_fit_gives(kind):
    model = kind(2, random_state=0).fit([[0.0], [1.0], [8.0], [9.0]])
    fitted = {name for name in vars(model) if name.endswith("_") and not name.startswith("_")}
    assert documented(kind, "Attributes") == fitted | {"model_", "feature_names_in_"}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_documents_its_fields(name):
    kind = pkgutil.resolve_name(name)
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    assert {*fields, *getattr(kind, "_fields", ())} <= documented(kind, "Attributes")
