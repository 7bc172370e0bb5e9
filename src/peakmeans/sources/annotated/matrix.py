"""What AnnData objects and files share: the choice of matrix, genes matched by name, and barcodes carried."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.base import Partition, Rows, Source, WrappedSource
from peakmeans.sources.options import Options, listed
from peakmeans.sources.weights import with_weights

#: The column of the output that holds the cells' barcodes.
BARCODES = "obs_names"


class Annotated(ABC):
    """An AnnData, wherever it is."""

    name: str
    #: Such as "X", "layers/counts", "obsm/X_pca" and "raw/X".
    matrices: Sequence[str]
    #: The columns of `obs`.
    columns: Sequence[str]

    @abstractmethod
    def genes(self, raw: bool) -> Sequence[str]: ...

    @abstractmethod
    def open_matrix(self, path: str, options: Options) -> Source:
        """As a plain array."""

    @abstractmethod
    def cells(self, columns: Sequence[str], rows: slice) -> Callable[[], pa.Table]:
        """A picklable reader of some rows of `obs`, in which `BARCODES` stands for the index."""


class CarryingPartition(Partition):
    def __init__(self, inner: Partition, cells: Callable[[], pa.Table], schema: pa.Schema) -> None:
        self.inner, self.cells, self.schema = inner, cells, schema
        self.region, self.inputs = inner.region, inner.inputs

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        table, start = self.cells().cast(self.schema) if carried else None, 0
        for rows in self.inner.read(*inputs):
            yield rows if table is None else replace(rows, carried=table.slice(start, len(rows.values)))
            start += len(rows.values)


def open_annotated(data: Annotated, options: Options) -> Source:
    options.refuse(f"{data.name}, whose rows are its cells", "feature_dim")
    path = _matrix(data, options.with_variable(data.matrices.__contains__).variable)
    plain = Options(options.columns, nodata=options.nodata, remembered=options.remembered)
    names = None
    if not path.startswith("obsm/"):
        options = options.expecting(options.remembered.names if options.remembered else None)
        names, plain = _genes(data, path, options, plain)
    matrix = data.open_matrix(path, plain)
    source = WrappedSource(matrix)
    source.name, source.tabular = data.name, True
    remembered = [name for name in options.remembered.keep if name in data.columns] if options.remembered else []
    keep = tuple(map(str, remembered if options.keep is None else options.keep))
    source.selection = replace(matrix.selection, variable=path, keep=keep)
    if names is not None:
        source.selection = replace(source.selection, naming="names", labels=names)
    for column in (*keep, options.weights):
        if column is not None and column not in data.columns:
            raise InputError(f"{data.name} has no column {column!r} in obs. It has {listed(data.columns)}.")

    def whole(column: str) -> Any:
        return data.cells([column], slice(0, source.n_rows))()[column].to_numpy()

    source.carried_names = tuple(dict.fromkeys([BARCODES, *keep]))
    some = data.cells(source.carried_names, slice(0, 1))().schema
    schema = pa.schema(field.with_type(pa.string()) if field.type == pa.null() else field for field in some)
    source.carried_schema = schema
    source.partitions = [
        CarryingPartition(partition, data.cells(source.carried_names, partition.region[0]), schema)
        for partition in matrix.partitions
    ]
    if options.mask is not None and options.mask in data.columns:
        source.named_mask = whole(options.mask)
    return source if options.weights is None else with_weights(source, whole(options.weights))


def _matrix(data: Annotated, variable: str | None) -> str:
    """A layer or an embedding may be given by its key alone."""
    wanted = (variable or "X").strip("/")
    found = (
        [wanted] if wanted in data.matrices else [path for path in data.matrices if path.partition("/")[2] == wanted]
    )
    if len(found) != 1 or (variable is None and found != ["X"]):
        raise InputError(f"{data.name} has no matrix {wanted!r}. Choose one with `variable`: {listed(data.matrices)}.")
    return found[0]


def _genes(data: Annotated, path: str, options: Options, plain: Options) -> tuple[tuple[str, ...], Options]:
    """The features' names, and the options that pick them from the matrix."""
    seen: Counter[str] = Counter()
    genes = []
    for gene in data.genes(raw=path == "raw/X"):
        # As anndata's var_names_make_unique names them.
        genes.append(f"{gene}-{seen[gene]}" if seen[gene] else gene)
        seen[gene] += 1
    places = {gene: place for place, gene in enumerate(genes)}
    wanted = options.columns or options.expected or plain.columns_of(len(genes))
    if wanted is None or list(wanted) == genes:
        return tuple(genes), replace(plain, columns=None, remembered=None)
    if options.expected is None and all(str(gene).isdecimal() and str(gene) not in places for gene in wanted):
        wanted = [genes[int(gene)] if int(gene) < len(genes) else gene for gene in wanted]
    if absent := [gene for gene in wanted if str(gene) not in places]:
        raise InputError(
            f"{data.name} lacks the genes {listed(absent)}. Fit on those that all the data has, with `columns`."
        )
    return tuple(map(str, wanted)), replace(plain, columns=[places[str(gene)] for gene in wanted], remembered=None)
