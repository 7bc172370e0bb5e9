"""Reading a whole source the slow, obvious way."""

import pickle

import dask
import numpy as np
import pyarrow as pa

from peakmeans.sources import Source, open_source
from peakmeans.sources.options import Selection


def pieces_of(source, partition, carried=False):
    inputs = dask.get(source.graph(), list(partition.inputs))
    return list(pickle.loads(pickle.dumps(partition)).read(*inputs, carried=carried))


def read(source, field="values", **options):
    """Every row's values or weights, in C order over the source's shape."""
    source = source if isinstance(source, Source) else open_source(source, **options)
    tail = (source.n_features,) if field == "values" else ()
    whole = np.full(source.shape + tail, -12345.0)
    for partition in source.partitions:
        found = np.concatenate([getattr(rows, field) for rows in pieces_of(source, partition)])
        whole[partition.region] = found.reshape(whole[partition.region].shape)
    return whole.reshape(-1, *tail)


def read_carried(source):
    pieces = (rows for partition in source.partitions for rows in pieces_of(source, partition, carried=True))
    return pa.concat_tables(rows.carried for rows in pieces).to_pydict()


def named(*names):
    """What a model of these features remembers."""
    return Selection(len(names), "names", names)
