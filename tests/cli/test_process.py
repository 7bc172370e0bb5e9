"""The command as a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import peakmeans as pm

PEAKMEANS = [sys.executable, "-m", "peakmeans"]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PEAKMEANS[1:], "fit", "-h"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--n-clusters" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "fsspec", "rich.console"}


def test_the_demo_replaces_an_earlier_one(cli, tmp_path):
    folder = tmp_path / "peakmeans-demo"
    assert cli("demo -k 2 --workers 1").status == 0
    done = subprocess.run([*PEAKMEANS, "demo", "--json"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found, photo = json.loads(done.stdout), xr.open_zarr(folder / "photo.zarr", consolidated=False).photo
    nearest = ((photo.values[:, :, None] - np.array(found["centers"])) ** 2).sum(axis=3).argmin(axis=2)
    assert (found["method"], found["init"], photo.data.npartitions) == ("fcm", "inofrep", 20)
    assert (xr.open_zarr(folder / "labels.zarr").label.values == nearest).mean() > 0.9999
    assert len(Image.open(folder / "clusters.png").getcolors()) == 5
    assert os.listdir(tmp_path) == [folder.name]


def test_compiling_is_announced(cli, monkeypatch):
    import numba

    from peakmeans.cli import terminal

    for compiles in (True, False):
        lines = []
        monkeypatch.setattr(terminal, "note", lines.append)
        with terminal.showing_progress():
            for _ in range(2 * compiles):
                numba.njit(lambda: 1)()
        assert lines == [terminal.COMPILING] * compiles


def test_a_log_gets_lines_of_progress(cli, customers, monkeypatch):
    monkeypatch.setattr("peakmeans.cli.terminal.LOG_SECONDS", 0)
    ending = cli("fit customers.parquet -k 2 --json")
    shares = [int(share) for share in re.findall(r"\): (\d+)%", ending.err)]
    assert "(pass 1): " in ending.err and ending.json["converged"]
    assert shares == sorted(shares) and shares[0] < shares[-1]


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("sign", "cluster_options"), [(signal.SIGTERM, []), (signal.SIGINT, ["--workers", "1"])])
def test_an_interruption_leaves_nothing(tmp_path, sign, cluster_options):
    pm.generate(tmp_path / "x.zarr", 200_000, spread=0)
    endless = "-k 9 --method fcm -m 2 --init random --algorithm bezdek --stop memberships --tol 0 --max-iter 99999999"
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [*PEAKMEANS, "fit", "x.zarr", *endless.split(), "--out", "out", *cluster_options],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
        stderr=terminal,
        start_new_session=True,
    ) as process:
        os.close(terminal)
        shown, sent = b"", False
        try:
            while piece := os.read(screen, 4096):
                shown += piece
                if re.search(rb"\(pass (?!1\))\d+\)", shown) and not sent:
                    os.killpg(process.pid, sign)  # A terminal's Ctrl-C reaches the workers too.
                    sent = True
        except OSError:  # Linux's way to say that every writer has gone.
            pass
        finally:
            os.close(screen)
    assert process.returncode == 130, shown.decode()[-2000:]
    assert shown.rstrip().endswith(b"Interrupted.")
    assert re.findall(rb"(?:Traceback|distributed).*", shown) == []
    assert os.listdir(tmp_path) == ["x.zarr"]


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_explore_serves_until_it_is_stopped(tmp_path, customers):
    command = [*PEAKMEANS, "explore", "customers.parquet", "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0]
            with build_opener(ProxyHandler({})).open(address, timeout=60) as page:
                assert b"peakmeans" in page.read()
        finally:
            process.terminate()
    assert process.returncode == 0
