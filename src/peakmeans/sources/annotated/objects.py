"""AnnData objects, in memory or backed by a file."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.annotated.matrix import BARCODES, Annotated, open_annotated
from peakmeans.sources.arrays.hdf5 import Hdf5Array
from peakmeans.sources.arrays.stored_sparse import open_matrix
from peakmeans.sources.base import Source
from peakmeans.sources.formats import open_object
from peakmeans.sources.options import Options
from peakmeans.sources.storage.location import Location


class AnnDataObject(Annotated):
    def __init__(self, data: Any, name: str = "the AnnData") -> None:
        self.data, self.name, self.columns = data, name, list(data.obs.columns)
        self.matrices = [
            *["X"] * (data.isbacked or data.X is not None),
            *(f"{group}/{key}" for group in ("layers", "obsm") for key in getattr(data, group) if key is not None),
            *["raw/X"] * (data.raw is not None),
        ]

    def genes(self, raw: bool) -> Sequence[str]:
        return list(map(str, (self.data.raw if raw else self.data).var_names))

    def open_matrix(self, path: str, options: Options) -> Source:
        group, _, key = path.rpartition("/")
        if key == "X" and group in ("", "raw") and self.data.isbacked:
            if self.data.is_view:
                raise InputError(f"{self.name} is a view of a file. Pass the whole with `mask`, or its to_memory().")
            location = Location(self.data.filename)
            with location.reading():
                node = self.data.file[path]
                return open_matrix(node, lambda array: Hdf5Array.of(array, location), location, options)
        owner = getattr(self.data, group) if group else self.data
        return open_object(owner[key] if group in ("layers", "obsm") else owner.X, options)

    def cells(self, columns: Sequence[str], rows: slice) -> Callable[[], pa.Table]:
        obs = self.data.obs
        return partial(_table, {name: (obs.index if name == BARCODES else obs[name]).array[rows] for name in columns})


def _table(columns: dict[str, Any]) -> pa.Table:
    arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    return pa.table(
        {name: a.dictionary_decode() if pa.types.is_dictionary(a.type) else a for name, a in arrays.items()}
    )


def open_anndata(data: Any, options: Options) -> Source:
    return open_annotated(AnnDataObject(data), options)
