"""After any write into any tree of inputs, outputs, links and strays, every file that we did not write is intact."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import peakmeans as pm
from peakmeans.cli.app import run
from peakmeans.errors import PeakmeansError
from peakmeans.experiments.report import write_csv

X = np.random.default_rng(0).normal(size=(12, 2))
TABLE = pd.DataFrame(X)
NAMED = TABLE.rename(columns=str)

PLACES = st.sampled_from(["a.parquet", "b.zarr", "c", "c/labels.parquet", "a.parquet/d.zarr"])
WITHIN = st.sampled_from(["", "notes.txt", "_SUCCESS", "part-00007.parquet", "label/c/notes", "table.csv", ".hidden"])
WRITERS = ["write", "generate", "save", "csv", "command"]
READERS = st.sampled_from(["memory", "path", "cache", "dask", "links"])
WRITE = st.tuples(st.sampled_from(WRITERS), READERS, PLACES)
CLUTTER = st.tuples(st.sampled_from(["text", "empty", "parquet", "zarr", "link"]), WITHIN, PLACES)


def snapshot(root):
    paths = (Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files)
    return {p: os.readlink(p) if p.is_symlink() else p.read_bytes() for p in paths if p.is_symlink() or p.is_file()}


def add_clutter(what, path, other):
    """Over whatever file is there, as when a user edits one of ours."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        if what == "link":
            path.symlink_to(other)
        elif what == "zarr" and not os.path.lexists(path):
            zarr.create_array(path, data=X)
        else:
            path.write_bytes({"parquet": NAMED.to_parquet(), "empty": b""}.get(what, b"precious"))


def read(how, path, scratch):
    """The rows at the path as two features, or None if it holds no such thing."""
    if how == "links" and path.is_dir():
        (links := Path(tempfile.mkdtemp(dir=scratch))).joinpath("all").symlink_to(path)
        path = links
    with contextlib.suppress(PeakmeansError, OSError, ValueError):
        if how == "dask":
            data = pm.open_dataset(dd.read_parquet(path).to_dask_array())
        else:
            data = pm.open_dataset(f"simplecache::file://{path}" if how == "cache" else path)
        return data if data.source.n_features == 2 else None


def write(writer, model, data, path, overwrite, scratch):
    with contextlib.suppress(PeakmeansError):
        if writer == "write":
            model.write(X if data is None else data, path, distances=True, overwrite=overwrite)
        elif writer == "generate":
            pm.generate(path, 9, overwrite=overwrite)
        elif writer == "save":
            model.save(path, overwrite=overwrite)
        elif writer == "csv":
            write_csv(TABLE, path, overwrite)
        else:
            line = ["fit", f"{scratch}/rows.parquet", "-k", "2", "--init", "[[0,0],[1,1]]", "--out", str(path)]
            run(line + ["--overwrite"] * overwrite)


@pytest.mark.filterwarnings("ignore:Object at .* is not recognized")
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(PLACES, WRITE, st.lists(CLUTTER, max_size=2), st.booleans()), min_size=1, max_size=3))
def test_no_write_harms_a_file_that_is_not_ours(steps):
    model = pm.KMeans(2, init=X[:2]).fit(X)
    scratch = Path(tempfile.mkdtemp()).resolve()
    (root := scratch / "tree").mkdir()
    NAMED.to_parquet(scratch / "rows.parquet")
    theirs = {}

    def check_write(writer, data, place, overwrite, inputs):
        before = snapshot(root)
        write(writer, model, data, root / place, overwrite, scratch)
        kept = theirs | inputs if overwrite else {p: before[p] for p in before if p.suffix != ".peakmeans"}
        after = snapshot(root)
        assert {path: after.get(path) for path in kept} == kept
        assert not [path for path in after if ".partial" in str(path) or ".old" in str(path)]

    try:
        for place, (writer, how, source), clutter, overwrite in steps:
            # A first write, so that the clutter often lands in an output, and the second write meets it.
            check_write(writer, None, place, False, {})
            before = snapshot(root)
            for what, name, other in clutter:
                add_clutter(what, root / place / name, root / other)
            theirs |= dict(snapshot(root).items() - before.items())
            for path in (root / source, root / place):
                data = read(how, path, scratch) if writer == "write" and how != "memory" else None
                inputs = {} if data is None else snapshot(path.resolve())
                check_write(writer, data, place, overwrite, inputs)
            check_write(WRITERS[len(source) % len(WRITERS)], None, place, True, {})
    finally:
        shutil.rmtree(scratch)
