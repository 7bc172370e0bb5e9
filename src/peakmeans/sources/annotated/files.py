"""AnnData in .h5ad files and Zarr stores, which lay it out alike. It is read a partition at a time."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.annotated.matrix import BARCODES, Annotated, open_annotated
from peakmeans.sources.annotated.objects import AnnDataObject
from peakmeans.sources.arrays.hdf5 import Hdf5Array, open_file
from peakmeans.sources.arrays.layers import Stored
from peakmeans.sources.arrays.stored_sparse import open_matrix
from peakmeans.sources.base import Source
from peakmeans.sources.extras import require
from peakmeans.sources.options import Options
from peakmeans.sources.storage.files import Files
from peakmeans.sources.storage.location import Location

#: Gives the root group, h5py's or Zarr's, for as long as it is entered.
Root = Callable[[], AbstractContextManager[Any]]


class StoredAnnData(Annotated):
    def __init__(self, location: Location, root: Root, stored: Callable[[Any], Stored]) -> None:
        self.location, self.name, self.root, self.stored = location, location.name, root, stored
        with root() as group:
            inner = (f"{name}/{key}" for name in ("layers", "obsm") if name in group for key in sorted(group[name]))
            found = [path for path in ("X", *inner, "raw/X") if path in group]
            self.matrices = [
                path for path in found if group[path].attrs.get("encoding-type") not in ("dataframe", "null")
            ]
            self.columns = list(map(str, group["obs"].attrs["column-order"]))

    def genes(self, raw: bool) -> Sequence[str]:
        with self.root() as group:
            frame = group["raw/var" if raw else "var"]
            return list(map(str, _column(frame[frame.attrs["_index"]], slice(None)).to_pylist()))

    def open_matrix(self, path: str, options: Options) -> Source:
        with self.root() as group:
            return open_matrix(group[path], self.stored, self.location, options)

    def cells(self, columns: Sequence[str], rows: slice) -> Callable[[], pa.Table]:
        return partial(_cells, self.root, columns, rows)


def _cells(root: Root, columns: Sequence[str], rows: slice) -> pa.Table:
    with root() as group:
        obs = group["obs"]
        return pa.table(
            {name: _column(obs[obs.attrs["_index"] if name == BARCODES else name], rows) for name in columns}
        )


def _column(node: Any, rows: slice) -> pa.Array:
    if hasattr(node, "dtype"):
        values = node[rows]
        if values.dtype.kind in "biuf":
            return pa.array(values)
        return pa.array(values.tolist(), pa.binary()).cast(pa.string())
    if "codes" in node:
        codes = node["codes"][rows]
        return _column(node["categories"], slice(None)).take(pa.array(codes, mask=codes < 0))
    values = _column(node["values"], rows)
    return values.take(pa.array(np.arange(len(values)), mask=node["mask"][rows]))


def open_h5ad(files: Files, options: Options) -> Source:
    location, *others = files.each()
    if others:
        raise InputError(
            f"{files.given.name} holds {len(others) + 1} AnnData files. Give the path of one, "
            "or join them with anndata.experimental.concat_on_disk."
        )
    require("h5py", "anndata", f"Reading {location.name}")
    with open_file(location) as file:
        is_current = file.attrs.get("encoding-type") == "anndata"
    if is_current:
        data = StoredAnnData(location, partial(open_file, location), lambda array: Hdf5Array.of(array, location))
        return open_annotated(data, options)
    # Before version 0.8, anndata had layouts that only it knows. Such a file is read whole.
    anndata = require("anndata", "anndata", f"Reading {location.name}")
    with location.reading(), location.open(read_ahead=True) as content, warnings.catch_warnings(action="ignore"):
        whole = anndata.read_h5ad(content)
    source = open_annotated(AnnDataObject(whole, location.name), options)
    source.locations = (location,)
    return source


@contextmanager
def _entered(group: Any, location: Location) -> Iterator[Any]:
    with location.reading():
        yield group


def open_anndata_zarr(group: Any, location: Location, options: Options) -> Source:
    from peakmeans.sources.arrays.zarr_array import ZarrArray

    def stored(array: Any) -> Stored:
        return ZarrArray(array, location / array.path.removeprefix(group.path).strip("/"))

    source = open_annotated(StoredAnnData(location, partial(_entered, group, location), stored), options)
    # Like any other Zarr store, it gives its labels as Zarr.
    source.tabular = False
    return source
