"""S3 and HTTP, against servers on loopback."""

import functools
import http.server
import logging
import re
import threading
import traceback
import uuid

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from moto.server import ThreadedMotoServer
from numpy.testing import assert_array_equal

import peakmeans as pm
from peakmeans.errors import InputError, OutputExistsError, PathNotFoundError, PeakmeansError, ReadError

SECRET, TOKEN = "wJalr/s3cr3t+K7MDENG", "t0ken-FwoGZXIvYXdzEJr"
X = np.random.default_rng(0).normal(size=(40_000, 3)) + 10 * (np.arange(40_000) % 2)[:, None]
TABLE = pd.DataFrame(X, columns=list("abc")).assign(id=np.arange(len(X)))


@pytest.fixture(scope="module")
def options():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield {"key": "AKIADUMMY", "secret": SECRET, "token": TOKEN, "endpoint_url": endpoint}
    server.stop()


@pytest.fixture
def s3(options):
    return fsspec.filesystem("s3", **options, use_listings_cache=False)


@pytest.fixture
def bucket(s3, options):
    url = f"s3://b{uuid.uuid4().hex}"
    s3.mkdir(url)
    zarr.create_array(f"{url}/x.zarr", data=X, chunks=(15_000, 3), storage_options=options)
    for number in range(2):
        TABLE[20_000 * number :][:20_000].to_parquet(f"{url}/table/half={number}/0.parquet", storage_options=options)
    return url


@pytest.fixture
def website(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def fitted(data):
    return pm.KMeans(2, init=X[:2]).fit(data)


def assert_no_secret(text):
    assert "s3cr3t" not in text
    assert "t0ken" not in text


def everything_about(error):
    """Also the chained exceptions that a traceback leaves out."""
    chained = error and (error.__cause__ or error.__context__)
    return "".join(traceback.format_exception(error)) + repr(error) + (everything_about(chained) if chained else "")


def test_workers_read_and_write_s3_and_fail_without_telling_secrets(bucket, options, s3, cluster):
    array = pm.open_dataset(f"{bucket}/x.zarr", storage_options=options)
    fitted(array).write(array, f"{bucket}/out.zarr", shards=25_000, chunks=5000, storage_options=options)
    assert_array_equal(xr.open_zarr(f"{bucket}/out.zarr", storage_options=options, chunks=None).label, TABLE.id % 2)

    table = pm.open_dataset(f"{bucket}/table/*/*.parquet", storage_options=options)
    fitted(table).write(table, f"{bucket}/out", partition_by_label=True, storage_options=options)
    found = pd.read_parquet(f"{bucket}/out", storage_options=options).sort_values("id")
    assert_array_equal(found.label, TABLE.id % 2)
    assert_array_equal(found.half, TABLE.id // 20_000)

    s3.rm(f"{bucket}/x.zarr", recursive=True)
    with pytest.raises(PathNotFoundError) as caught:
        fitted(array)
    logs = repr([cluster.get_worker_logs(), cluster.get_scheduler_logs()])
    assert "distributed.worker" in logs
    assert_no_secret(logs + everything_about(caught.value))


@pytest.mark.parametrize(("name", "marker"), [("out.zarr", "zarr.json"), ("out.parquet", "_SUCCESS")])
def test_the_marker_is_written_last(name, marker, bucket, options, s3, caplog):
    model, before = fitted(X), s3.find(bucket)
    with caplog.at_level(logging.INFO, "werkzeug"):
        model.write(X, f"{bucket}/{name}", storage_options=options)
    puts = re.findall(rf"PUT /\w+/{name}/(\S+)", caplog.text)
    assert len(puts) > 2
    assert puts.index(marker) == len(puts) - 1
    assert len(s3.find(bucket)) == len(before) + len(puts)
    with pytest.raises(OutputExistsError):
        model.write(X, f"{bucket}/{name}", storage_options=options)


def test_a_failed_run_keeps_the_old_output_and_nothing_else(bucket, options, s3):
    array = pm.open_dataset(f"{bucket}/x.zarr", storage_options=options)
    model = fitted(X)
    model.write(X[:10], f"{bucket}/out.zarr", storage_options=options)
    s3.pipe_file(f"{bucket}/x.zarr/c/2/0", b"rubbish")
    before = s3.find(bucket, detail=True)
    with pytest.raises(ReadError, match="chunk c/2/0"):
        model.write(array, f"{bucket}/out.zarr", overwrite=True, storage_options=options)
    for own in (f"{bucket}/x.zarr/labels", bucket):
        with pytest.raises(InputError, match="would touch the input"):
            model.write(array, own, overwrite=True, storage_options=options)
    assert s3.find(bucket, detail=True) == before


def test_secrets_reach_no_log_repr_or_file(bucket, options, s3, tmp_path, caplog):
    url = bucket.replace("s3://", f"s3://AKIADUMMY:{SECRET}@")
    with caplog.at_level(logging.DEBUG):
        data = pm.open_dataset(f"{url}/table", storage_options={k: options[k] for k in ("endpoint_url", "token")})
        model = fitted(data)
        written = model.write(data, f"{url}/out.zarr", storage_options=options)
        model.save(tmp_path / "model")
    assert "x-amz-security-token" in caplog.text.lower()
    files = [*s3.cat(f"{bucket}/out.zarr/**/zarr.json").values(), (tmp_path / "model").read_bytes()]
    assert_no_secret(caplog.text + repr([data, model, written, vars(data.source), vars(model), files]))


def test_secrets_reach_no_error(bucket, options, website, tmp_path, caplog):
    (tmp_path / "broken.parquet").write_text("rubbish")
    model, keyed = fitted(X), f"s3://AKIADUMMY:{SECRET}@no-such-bucket/x"
    attempts = [
        lambda: pm.open_dataset(keyed, storage_options=options),
        lambda: model.write(X, keyed, storage_options=options),
        lambda: pm.open_dataset(
            f"{bucket}/x.zarr", storage_options={**options, "config_kwargs": {"signature_version": SECRET}}
        ),
        lambda: pm.open_dataset(f"unknown://user:{SECRET}@127.0.0.1/x"),
        lambda: pm.open_dataset(f"http://user:{TOKEN}@{website}/absent.csv"),
        lambda: pm.open_dataset(f"http://{website}/broken.parquet?sig={TOKEN}"),
        lambda: pm.open_dataset(f"http://{website}/absent.zarr?sig={TOKEN}"),
    ]
    for attempt in attempts:
        with caplog.at_level(logging.DEBUG), pytest.raises(PeakmeansError) as caught:
            attempt()
        assert_no_secret(everything_about(caught.value) + caplog.text)


def test_files_on_a_website(website, tmp_path):
    TABLE[:100].to_csv(tmp_path / "t.csv.gz", index=False)
    zarr.create_array(tmp_path / "x.zarr", data=X[:100], chunks=(60, 3))
    for name in (f"t.csv.gz?sig={TOKEN}", "x.zarr"):
        assert_array_equal(fitted(f"http://{website}/{name}").labels_, np.arange(100) % 2)
