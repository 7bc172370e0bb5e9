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
from peakmeans.experiments.report import write_csv, write_report
from peakmeans.experiments.synthetic import make

NAMES = ["<script>alert(1)</script>", '"><img src=x>', r"$\nosuchsymbol$ {title}"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.images, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert tag == "img" or not {"src", "href"} & dict(attributes).keys()
        if tag == "img":
            kind, content = dict(attributes)["src"].split(",")
            assert kind == "data:image/png;base64"
            self.images.append(Image.open(io.BytesIO(base64.b64decode(content))))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(make("3p4c")[0], columns=NAMES)


def report(result, folder, data=None):
    write_report(result, folder / "report.html", data)
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    return page


def test_a_sweep_s_page_is_self_contained_and_keeps_names_as_text(frame, tmp_path):
    found = pm.sweep(pm.KMeans(random_state=0), frame, range(2, 7))
    page = report(found, tmp_path, frame)
    assert len(page.images) == 5 and set(NAMES) <= set(page.texts)
    assert found.rule in page.texts and f"{found.table['calinski_harabasz'][3]:.6g}" in page.texts


def test_a_raster_s_page_has_its_maps(tmp_path):
    scene = xr.DataArray(make("3p4c")[0].reshape(20, 20, 3), dims=("y", "x", "band"))
    assert len(report(pm.FuzzyCMeans(2).fit(scene), tmp_path, scene).images) == 5


def test_a_loaded_model_needs_no_data(frame, tmp_path):
    model = pm.KMeans(4, random_state=0).fit(frame)
    model.save(tmp_path / "model")
    page = report(pm.load(tmp_path / "model"), tmp_path)
    assert len(page.images) == 1 and f"{model.cluster_centers_[3, 2]:.6g}" in page.texts


def test_a_comparison_s_page(frame, tmp_path):
    page = report(pm.compare(pm.KMeans(random_state=0), frame, [2, 3], repeats=2), tmp_path)
    assert len(page.images) == 1 and page.texts.count("inofrep") == 2


def test_the_notebook_view_keeps_names_as_text(frame):
    model = pm.FuzzyCMeans(3, random_state=0)
    assert "Inertia" not in model._repr_html_()
    page = Page(model.fit(frame)._repr_mimebundle_()["text/html"])
    assert set(NAMES) <= set(page.texts) and not {"script", "img"} & page.tags
    assert f"{model.objective_:.6g}" in page.texts and str(model.cluster_sizes_[0]) in page.texts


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
