import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from peakmeans.cli.app import run


class Ending(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder. Words that hold spaces follow the line."""
    monkeypatch.chdir(tmp_path)

    def call(line, *words):
        capsys.readouterr()
        return Ending(run([*line.split(), *map(str, words)]), *capsys.readouterr())

    return call


@pytest.fixture
def customers(tmp_path):
    """Three segments, which only `visits` tells apart, in customers.parquet."""
    rng, segment = np.random.default_rng(0), np.arange(600) % 3
    frame = pd.DataFrame(
        {
            "customer_id": rng.permutation(600),
            "segment": np.array(["a", "b", "c"])[segment],
            "spend": rng.normal(500, 80, 600),
            "visits": 10 * segment + rng.normal(size=600),
        }
    )
    frame.loc[[3, 4], "spend"] = frame.loc[4, "visits"] = np.nan
    frame.to_parquet(tmp_path / "customers.parquet")
    return frame
