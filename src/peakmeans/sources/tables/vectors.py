"""Columns of vectors: lists of any kind, tensors, and the structs in which Spark stores its vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from peakmeans.sources.tables.parts import is_vector

SPARSE = 0


def commonest_length(vectors: pa.Array) -> int:
    """0 where there is no vector. The commonest, so that an odd first row is the one to be blamed."""
    if not is_vector(vectors.type):
        return 0
    found, counts = np.unique(lengths_of(vectors), return_counts=True)
    return int(found[found > 0][counts[found > 0].argmax()]) if (found > 0).any() else 0


def lengths_of(vectors: pa.Array) -> NDArray:
    """NaN for a null."""
    if pa.types.is_struct((vectors := _storage(vectors)).type):
        kinds, sizes, _, values = vectors.flatten()
        lengths = pc.if_else(pc.equal(kinds, SPARSE), sizes, pc.list_value_length(values))
    else:
        lengths = pc.list_value_length(vectors)
    return lengths.to_numpy(zero_copy_only=False)


def elements_of(vectors: pa.Array, width: int) -> pa.Array:
    """Row after row, without the null rows. Raises ValueError for a sparse vector whose indices do not fit."""
    if not pa.types.is_struct((vectors := _storage(vectors)).type):
        # `flatten` respects slicing, which `values` does not.
        return vectors.flatten()
    kinds, _, indices, values = vectors.filter(~np.isnan(lengths_of(vectors))).flatten()
    is_sparse = pc.equal(kinds, SPARSE).to_numpy(zero_copy_only=False)
    if not is_sparse.any():
        return values.flatten()
    dense = np.zeros((len(kinds), width))
    dense[~is_sparse] = values.filter(~is_sparse).flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
    indices, values = indices.filter(is_sparse), values.filter(is_sparse)
    rows = np.flatnonzero(is_sparse)[pc.list_parent_indices(indices).to_numpy()]
    places = np.ravel_multi_index((rows, indices.flatten().to_numpy()), dense.shape)
    dense.ravel()[places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.array(dense.ravel())


def _storage(vectors: pa.Array) -> pa.Array:
    return vectors.storage if isinstance(vectors, pa.ExtensionArray) else vectors
