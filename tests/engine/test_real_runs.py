import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from engine.probes import bits

import peakmeans as pm

ROOT = Path(__file__).parents[2]


def test_a_short_fault_run():
    command = [sys.executable, ROOT / "benchmarks/faults.py", "--fits", "2"]
    assert "2 fits: 2 identical" in subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_workers_on_other_hosts_read_the_store_themselves(tmp_path):
    trial = ["unshare", "--net", "--mount", "ip", "link", "add", "type", "veth"]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True, check=False).returncode:
        pytest.skip("making network namespaces takes Linux, root and iproute2")
    example = runpy.run_path(str(ROOT / "examples/multi_host.py"))
    fetches = example["main"](tmp_path)
    assert set(fetches) == set(example["WORKERS"])
    assert fetches.total() == 8
    assert bits(pm.load(tmp_path / "model.pkm")) == bits(pm.KMeans(4, random_state=0).fit(tmp_path / "rows.zarr"))
