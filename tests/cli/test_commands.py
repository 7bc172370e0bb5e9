import json
import socket
from inspect import signature
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from moto.server import ThreadedMotoServer
from numpy.testing import assert_allclose, assert_array_equal

import peakmeans as pm
from peakmeans.experiments.synthetic import KINDS, make
from peakmeans.features.space import METRICS
from peakmeans.init import STARTS

FIT = "fit customers.parquet -k 3 --seed 0"


def test_every_argument_and_choice_is_in_the_help(cli):
    text = " ".join(cli("fit --help").out.replace("-\n", "-\0").split()).replace("\0 ", "")
    names = {*signature(pm.open_dataset).parameters, *pm.KMeans().get_params(), *pm.FuzzyCMeans().get_params()}
    assert [name for name in names - {"source"} if f"--{name.replace('_', '-')} " not in text] == []
    assert [choice for choice in (*STARTS, *METRICS) if choice not in text] == []
    assert all(kind in cli("generate --help").out for kind in KINDS)
    assert cli("--version").out == f"peakmeans {pm.__version__}\n"


def test_fit_gives_the_result_of_the_library(cli, customers):
    ending = cli(
        f"{FIT} --method fcm -m 1.5 --metric standardized --init inofrep:bins=30 -v --json --memberships -o out"
    )
    settings = {"m": 1.5, "metric": "standardized", "init": pm.init.InoFrep(bins=30), "random_state": 0}
    model, found = pm.FuzzyCMeans(3, **settings).fit(customers), ending.json
    assert_allclose(found["centers"], model.cluster_centers_)
    assert (found["missing"], found["n_skipped"], found["hints"]) == ({"spend": 2, "visits": 1}, 2, [])
    assert "iteration 1" in ending.err
    labels = pd.read_parquet(found["outputs"]["labels"])
    assert list(labels) == ["customer_id", "label", "membership"]
    assert_array_equal(labels[["customer_id", "label"]].T, [customers.customer_id, model.labels_])
    assert pm.load("out/model.pkm").init == settings["init"]
    assert json.loads(Path("out/summary.json").read_text())["centers"] == found["centers"]


def test_the_summary_says_what_was_read(cli, customers):
    text = " ".join(cli(FIT).out.split())
    assert "Features spend, visits Carried customer_id Ignored segment" in text
    assert "Skipped 2 rows, labelled -1; missing: spend in 2, visits in 1" in text
    assert "spend holds 9" in text and "--metric standardized" in text
    customers.assign(label=1).to_parquet("known.parquet")
    hinted = ["add --keep label" in cli(f"fit known.parquet -k 3 {more}").out for more in ("", "--keep label")]
    assert hinted == [True, False]


def test_names_stay_text(cli):
    names = ["[bold]a[/x] :smile:", "b\x1b[2J\nc\u202e"]
    pd.DataFrame(make()[0], columns=names).to_parquet("odd.parquet")
    for ending in (cli("fit odd.parquet -k 2"), cli("polygons odd.parquet"), cli("fit odd.parquet -k 2 --columns z")):
        text = ending.out + ending.err
        assert names[0] in text and r"b\x1b[2J\nc\u202e" in text and "\x1b" not in text
    assert cli("fit odd.parquet -k 2 --json --columns", json.dumps(names[::-1])).json["features"] == names[::-1]


def test_centres_and_norms_come_from_files_by_name(cli, customers):
    Path("start.csv").write_text("visits,spend\n0,500\n10,501\n20,502\n")
    Path("norm.csv").write_text("visits,spend\n1000,0\n0,1\n")
    start = [[500, 0], [501, 10], [502, 20]]
    expected = pm.KMeans(3, init=start, metric=np.diag([1, 1000])).fit(customers).cluster_centers_
    assert_allclose(cli(f"{FIT} --json --init start.csv --metric norm.csv").json["centers"], expected)
    assert_allclose(cli(f"{FIT} --json --metric [[1,0],[0,1000]] --init", start).json["centers"], expected)


def test_arrays_take_positions_and_nodata(cli):
    values = make("3p4c")[0]
    values[5, 2] = -9
    zarr.create_array("x.zarr", name="inner", data=values.T)
    found = cli(
        "fit x.zarr -k 4 --variable inner --feature-dim 0 --columns 1,2 --nodata -9 --cache 0 --json -o out"
    ).json
    assert (np.shape(found["centers"]), found["n_skipped"]) == ((4, 2), 1)
    assert xr.open_zarr("out/labels.zarr").label[5] == -1


def test_predict_matches_columns_by_name(cli, customers):
    cli(f"{FIT} --metric standardized --out out")
    customers.iloc[:, ::-1].assign(price=["1", "$2"] * 300).to_csv("new.csv", index=False)
    for model, more in (("out", ""), ("out/model.pkm", "--overwrite --columns visits,spend")):
        found = cli(f"predict {model} new.csv --out new.parquet --distances --json {more}").json
        labels = pd.read_parquet("new.parquet")
        assert_array_equal(labels.label, pd.read_parquet("out/labels.parquet").label)
        assert (found["n_skipped"], sum(found["cluster_sizes"]), labels.distance.isna().sum()) == (2, 598, 2)


def test_a_checkpoint_serves_only_its_own_settings(cli, customers):
    first, again = (cli(f"{FIT} --checkpoint progress --json").json for _ in range(2))
    assert first["centers"] == again["centers"]
    assert "error:" in cli(f"{FIT} -k 4 --checkpoint progress").err


def test_generate_and_polygons(cli):
    assert "4,000 rows of 3 features" in cli("generate x.parquet -n 4k --kind 3p4c --classes").out
    found = cli("polygons x.parquet --json").json
    expected = pm.frequency_polygons(make("3p4c", 4000)[0])
    assert [polygon["counts"] for polygon in found["polygons"]] == [polygon.counts.tolist() for polygon in expected]
    assert "from p2, which has 4 peaks" in cli("polygons x.parquet --threshold 10").out


def test_sweep_recommends_and_saves(cli):
    cli("generate x.parquet -n 400 --kind 3p4c")
    ending = cli("sweep x.parquet -k 2..5 --method fcm --seed 0 --out out --report out/page.html")
    expected = pm.sweep(pm.FuzzyCMeans(random_state=0), "x.parquet", range(2, 6))
    assert f"k = {expected.best_k}" in ending.out and "Xie-Beni" in ending.out
    assert_allclose(pd.read_csv("out/table.csv").objective, expected.table.objective)
    assert_allclose(pm.load("out/model.pkm").cluster_centers_, expected.best.cluster_centers_)
    assert "<img" in Path("out/page.html").read_text()
    assert [row["k"] for row in cli("sweep x.parquet -k 1,4 --json").json["table"]] == [1, 4]


def test_compare_scores_against_classes(cli, customers):
    line = "compare customers.parquet -k 2..3 --columns visits --starts inofrep,auto --repeats 2 --seed 0"
    found = cli(f"{line} --classes segment --json --out out").json
    assert [(row["start"], row["k"]) for row in found["table"]] == [(s, k) for s in ("inofrep", "auto") for k in (2, 3)]
    assert found["table"][3]["error_index"] == 0 and len(pd.read_csv("out/runs.csv")) == 8
    assert "error index" not in cli(f"{line} --report page.html").out
    assert "inofrep" in Path("page.html").read_text()


def test_scale_writes_its_tables_and_figure(cli, two_workers):
    ending = cli(
        f"scale -n 40k -d 2 --repeats 1 --experiments strong --out out --scheduler {two_workers.scheduler_address}"
    )
    assert "efficiency" in ending.out and "Projection" in ending.out, ending.err
    assert pd.read_csv("out/table.csv")[["workers", "rows"]].to_numpy().tolist() == [[1, 40_000], [2, 40_000]]
    assert Path("out/scaling.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("option", ["--scheduler", "--scheduler-file"])
def test_skin_colours_agree_from_zarr_and_parquet_on_a_cluster(cli, shared, two_workers, option):
    colours = pd.read_csv(shared / "data/large/skin.csv.gz", usecols=["B", "G", "R"], dtype="uint8")
    zarr.create_array("skin.zarr", data=colours.to_numpy(), chunks=(30_000, 3))
    colours.to_parquet("skin.parquet", row_group_size=50_000)
    Path("scheduler.json").write_text(json.dumps({"address": two_workers.scheduler_address}))
    where = two_workers.scheduler_address if option == "--scheduler" else "scheduler.json"
    tasks_before = two_workers.scheduler.n_tasks
    from_zarr, from_parquet = (
        cli(f"fit skin.{suffix} -k 4 --method fcm --init inofrep --seed 0 --json {option} {where}").json
        for suffix in ("zarr", "parquet")
    )
    assert two_workers.scheduler.n_tasks > tasks_before
    assert_allclose(from_zarr["centers"], from_parquet["centers"], atol=0.01)
    # They are a fixed point of the textbook update.
    centers, rows = np.array(from_zarr["centers"]), colours.to_numpy(float)
    closeness = 1 / ((rows[:, None] - centers) ** 2).sum(axis=2)
    weights = (closeness / closeness.sum(axis=1, keepdims=True)) ** 2
    assert_allclose(weights.T @ rows / weights.sum(axis=0)[:, None], centers, atol=0.02)


def test_a_result_goes_to_an_object_store_and_back(cli, customers, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server, deaf = ThreadedMotoServer("127.0.0.1", 0, verbose=False), socket.socket()
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        options = {"key": "AKIADUMMY", "secret": "dummy-s3cret", "endpoint_url": endpoint}
        s3, words = fsspec.filesystem("s3", **options), ["--storage-options", json.dumps(options)]
        s3.mkdir("results")
        endings = [cli(f"{FIT} --out s3://results/out {more}", *words) for more in ("", "", "--overwrite")]
        assert [ending.status for ending in endings] == [0, 1, 0], endings
        assert cli("predict s3://results/out customers.parquet --out again.parquet", *words).status == 0
        stored = pd.read_parquet("s3://results/out/labels.parquet", storage_options=options)
        assert_array_equal(stored, pd.read_parquet("again.parquet"))
        s3.invalidate_cache()
        assert s3.ls("results") == ["results/out"]
        # Were the options not to reach the checkpoint, it would go to this port, which refuses.
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other")
        for line in (
            f"{FIT} --checkpoint s3://results/fit",
            "sweep customers.parquet -k 2..3 --checkpoint s3://results/k",
        ):
            assert cli(line, *words).status == 0
        s3.invalidate_cache()
        assert s3.ls("results") == ["results/fit", "results/k", "results/out"]
        assert not any(b"s3cret" in content for content in s3.cat("results", recursive=True, on_error="omit").values())
    finally:
        deaf.close()
        server.stop()
