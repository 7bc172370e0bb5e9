import base64
import csv
import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import peakmeans as pm
from peakmeans.errors import InputError, OutputExistsError
from peakmeans.estimators import METHODS, estimator_class
from peakmeans.experiments.report import _without_folders, write_csv, write_report
from peakmeans.experiments.synthetic import make
from peakmeans.outputs.html import column_texts

NAMES = ["<script>alert(1)</script>", '"><img src=x>', r"$\nosuchsymbol$ {title}"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.images, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert tag == "img" or not {"src", "href"} & dict(attributes).keys()
        assert dict(attributes).get("srcset", "data:").startswith("data:")
        if tag == "img":
            kind, content = dict(attributes)["src"].split(",")
            assert kind == "data:image/png;base64"
            self.images.append(Image.open(io.BytesIO(base64.b64decode(content))))

    def handle_data(self, text):
        self.texts.append(text)

    def fact(self, name):
        return self.texts[self.texts.index(name) + 1]


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(make("3p4c")[0], columns=NAMES)


def report(result, folder, data=None):
    write_report(result, folder / "report.html", data, overwrite=True)
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    return page


def test_a_sweep_s_page_is_self_contained_and_keeps_names_as_text(frame, tmp_path):
    found = pm.sweep(pm.KMeans(random_state=0), frame, range(2, 7))
    page = report(found, tmp_path, frame)
    assert len(page.images) == 3 and set(NAMES) <= set(page.texts)
    assert found.rule in page.texts and f"{found.table['calinski_harabasz'][3]:,.0f}" in page.texts


def test_a_raster_s_page_has_its_maps(tmp_path):
    scene = xr.DataArray(make("3p4c")[0].reshape(20, 20, 3), dims=("y", "x", "band"))
    assert len(report(pm.FuzzyCMeans(2).fit(scene), tmp_path, scene).images) == 3


def test_a_loaded_model_needs_no_data(frame, tmp_path):
    model = pm.KMeans(4, random_state=0).fit(frame)
    model.save(tmp_path / "model")
    page = report(pm.load(tmp_path / "model"), tmp_path)
    assert f"{model.cluster_centers_[3, 2]:.1f}" in page.texts


def test_a_comparison_s_page(frame, tmp_path):
    page = report(pm.compare(pm.KMeans(random_state=0), frame, [2, 3], repeats=2), tmp_path)
    assert len(page.images) == 1 and page.texts.count("inofrep") == 2


def test_the_notebook_view_keeps_names_as_text(frame):
    model = pm.FuzzyCMeans(3, random_state=0)
    assert "Inertia" not in model._repr_html_()
    page = Page(model.fit(frame)._repr_mimebundle_()["text/html"])
    assert set(NAMES) <= set(page.texts) and not {"script", "img"} & page.tags
    assert f"{model.objective_:,.0f}" in page.texts and str(model.cluster_sizes_[0]) in page.texts


def test_nothing_is_replaced_unasked(frame, tmp_path):
    model, path = pm.KMeans(2).fit(frame), tmp_path / "rows.parquet"
    frame.to_parquet(path)
    with pytest.raises(OutputExistsError):
        write_report(model, path)
    with pytest.raises(InputError, match="touch the input"):
        write_report(model, path, path, overwrite=True)
    with pytest.raises(InputError, match="is a folder"):
        write_csv(frame, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="fitted model"):
        write_report(pm.KMeans(), tmp_path / "report.html")
    assert list(tmp_path.iterdir()) == [path] and pd.read_parquet(path).equals(frame)
    write_csv(frame, path := tmp_path / "table.csv")
    write_csv(frame.head(0), path, overwrite=True)
    assert list(pd.read_csv(path)) == NAMES


def test_csv_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-x", "+x", "\tx", "a\r=1", 'plain, "é"']
    table = pd.DataFrame({"=name": texts, "kind": pd.Categorical(texts), "value": -np.arange(1, 8) / 3})
    write_csv(table, tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "kind", "value"]
    assert [row[0] for row in rows] == [row[1] for row in rows] == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert [float(row[2]) for row in rows] == list(table["value"])


@pytest.mark.parametrize("method", METHODS)
def test_pages_say_how_the_clusters_were_made(method, frame, tmp_path):
    model = estimator_class(method)(3, metric="standardized", random_state=0).fit(frame)
    compared = report(pm.compare(model, frame, starts="random", repeats=2), tmp_path)
    assert compared.fact("Repeats").startswith("2 for each")
    for page in (compared, report(model, tmp_path), report(model.describe(frame), tmp_path)):
        assert (page.fact("Method"), page.fact("Metric")) == (model.model_.title, "standardized")
        assert not hasattr(model, "covariance_type") or page.fact("covariance type") == "full"
        assert not hasattr(model, "m_") or float(page.fact("m")) == pytest.approx(model.m_, rel=1e-5)


@pytest.mark.parametrize("prepare", [None, "auto"])
def test_a_fit_s_page_says_what_was_left_out_and_why_but_not_where_the_file_is(prepare, tmp_path):
    table = pd.DataFrame(make("3p4c")[0], columns=["a", "b", "class"]).assign(day=pd.Timestamp("2020-01-01"))
    table.loc[:6, "b"] = np.nan
    table.to_parquet(path := tmp_path / "rows.parquet")
    with pytest.warns(pm.errors.DataWarning):
        model = pm.KMeans(3, prepare=prepare, missing="skip", random_state=0).fit(path)
    page = report(model, tmp_path, path)
    assert "day" in page.texts and "b in 7" in page.fact("Skipped") and "class was used" in "".join(page.texts)
    assert "K-means with 3 clusters – rows.parquet" in page.texts and tmp_path.name not in "".join(page.texts)


def test_ignored_columns_and_a_mask_are_on_the_page(tmp_path):
    table = pd.DataFrame(make("3p4c")[0], columns=["a", "b", "c"])
    data = pm.open_dataset(table, columns=["a", "b"], mask=np.arange(400) >= 10)
    page = report(pm.KMeans(2, random_state=0).fit(data), tmp_path, data)
    assert page.fact("Ignored") == "c" and page.fact("Skipped").startswith("Rows outside the mask")
    page = report(pm.compare(pm.KMeans(2), data, starts="random", repeats=1), tmp_path)
    assert (page.fact("Ignored"), page.fact("Rows")) == ("c", "390 clustered, 10 skipped")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("/home/ann/secret plans/scene.zarr/", "scene.zarr"),
        (r"C:\Users\ann\rows.csv", "rows.csv"),
        ("/home/ann/bands/*.tif", "bands/*.tif"),
        ("https://***@host/private/rows.parquet?***", "rows.parquet"),
        ("the list of /home/ann/a.csv and 3 more", "a.csv and 3 more"),
        ("the array", "the array"),
    ],
)
def test_a_title_has_no_folders(name, shown):
    assert _without_folders(name) == shown


def test_convergence_is_drawn_only_if_there_is_a_course_to_draw(frame, tmp_path):
    page = report(pm.KMeans(4, random_state=0).fit(frame), tmp_path)
    assert not page.images and "all but reached" in "".join(page.texts)
    assert report(pm.FuzzyCMeans(4, init="elagha", algorithm="bezdek", random_state=0).fit(frame), tmp_path).images


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([51.50741, 51.50823, np.nan], ["51.50741", "51.50823", "–"]),
        ([1234567.8, 20000.1, np.inf], ["1,234,568", "20,000", "inf"]),
        ([1e-20, 0.0], ["1e-20", "0"]),
        (pd.array([1000, None], "Int64"), ["1,000", "–"]),
        (["a", None], ["a", "–"]),
    ],
)
def test_a_column_s_numbers_can_be_told_apart(values, texts):
    assert column_texts(pd.Series(values)) == texts
