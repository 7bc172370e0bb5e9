"""Every public name has a valid numpydoc docstring, whose examples run."""

import dataclasses
import doctest
import inspect
import pkgutil

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import peakmeans as pm
from docs.reference import IN_MODULES, RESULTS, methods, public
from peakmeans.estimators import METHODS, estimator_class

ESTIMATORS = [estimator_class(method) for method in METHODS]
CLASSES = [*ESTIMATORS, *map(pkgutil.resolve_name, RESULTS)]
#: A summary may follow the quotes on their line, and needs no longer text or "See Also" after it.
OPTIONAL = {"GL01", "ES01", "SA01"}


NAMES = [
    *(name for package in (pm, pm.init, pm.plots) for name in public(package)),
    *RESULTS,
    *IN_MODULES,
    *sorted({f"{m.__module__}.{m.__qualname__}" for kind in CLASSES for m in methods(kind).values()}),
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
