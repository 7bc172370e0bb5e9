"""The page with a Dask scheduler, and with S3. Both are started here, on loopback."""

import numpy as np
import pandas as pd
import zarr
from distributed import get_task_stream
from moto.server import ThreadedMotoServer

import peakmeans as pm
from peakmeans.sources.storage.location import Location

#: Two boxes of noise: K-means finds them at once, and a hundred fuzzy centres take hundreds of passes to settle.
NOISE = np.random.default_rng(0).random((200_000, 4))
NOISE[::2] += 2


def test_a_fit_on_a_cluster_leaves_the_page_alive_and_can_be_cancelled(user, bench, cluster):
    zarr.create_array("rows.zarr", data=NOISE, chunks=(100_000, 4))
    user.open("rows.zarr")
    user.sees("header", "200,000 rows × 4 features · showing a sample of 10,000")
    long = {"method": "fcm", "k": 100, "typed": {"m": "1.3"}, "start": "random", "textbook": True}
    user.on_server(lambda bench: bench.configure(**long))
    user.click("Run")
    user.sees("progress", "Fitting, pass")
    user.choose("y-axis", "↑ feature 3")
    # The component that was on show had negative values.
    user.until(lambda: np.isin(user.layer("rows")[:, 1], NOISE[:, 3]).all())
    user.click("Cancel")
    user.sees("header", "Cancelled")
    user.until(lambda: not cluster.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    assert bench.subject.runs == []

    user.on_server(lambda bench: bench.configure(method="kmeans", k=2))
    with get_task_stream(cluster) as stream:
        user.run()
    assert any("k-means" in str(task["key"]) for task in stream.data)
    assert bench.run.model.cluster_sizes_.sum() == len(NOISE)


def test_data_on_s3_with_no_credential_on_the_page_or_in_the_code(user, bench, monkeypatch, request):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    request.addfinalizer(server.stop)
    keys = {"key": "a-dummy-key", "secret": "a-dummy-secret"}
    options = keys | {"endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
    bucket = Location("s3://workbench", options)
    bucket.fs.mkdir(bucket.path)
    bucket.fs.pipe_file("workbench/rows.parquet", pd.DataFrame(NOISE[:500], columns=list("abcd")).to_parquet())

    user.shown(pm.open_dataset("s3://workbench/rows.parquet", storage_options=options))
    # Reading it again with other options needs the credentials too.
    user.click("Options")
    user.type("columns", "a, b", "Enter")
    user.sees("header", "500 rows × 2 features")
    user.run()
    python, command = user.copied("Python"), user.copied("Command")
    assert "Add your --storage-options" in command
    everything = python + command + user.page.evaluate("Bokeh.documents[0].to_json_string()")
    assert "s3://workbench/rows.parquet" in everything and not any(key in everything for key in keys.values())
    names = {"storage_options": options}
    exec(python, names)
    np.testing.assert_array_equal(names["model"].cluster_centers_, bench.run.model.cluster_centers_)
