"""From whatever the user has to a dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.sources import open_source, with_weights
from peakmeans.sources.options import Selection


def open_dataset(
    source: Any,
    *,
    columns: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
    weights: Any = None,
    variable: str | None = None,
    feature_dim: str | int | Sequence[str | int] | None = None,
    nodata: float | None = None,
    mask: Any = None,
    separator: str | None = None,
    header: bool | None = None,
    cache: int | str = "auto",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Say how to read a source.

    A model fitted on the result remembers these choices, and reads later inputs by them.

    Parameters
    ----------
    source : path, array, frame or table
        A path, glob or URL; a NumPy, Dask, Zarr or xarray array; a pandas or Dask frame; or an Arrow table.
    columns : list of str, optional
        The features. By default, the numeric columns that are not identifiers. Text needs an estimator's `prepare`.
    keep : list of str, optional
        Columns to carry to the output.
    weights : str or array-like, optional
        A column or variable name, or one weight for each row.
    variable : str, optional
        The array to read within a group, a file or an xarray Dataset; for AnnData, such as "obsm/X_pca".
    feature_dim : str, int or list of them, optional
        The dimension that holds the features. With several, each of their cells is a feature, unless it is always
        missing. With `()`, each cell of the array is a row of one value.
    nodata : float, optional
        A value that marks missing data, besides NaN and any that the source declares.
    mask : array-like, path or str, optional
        An array, its path, or the name of a column or variable. Rows where it is false, 0 or missing are skipped.
    separator : str, optional
        What lies between the cells of a text file, such as ";", or " " for any run of spaces. By default it is found.
    header : bool, optional
        Whether the first line of a text file names the columns. By default it is found.
    cache : int or str, default "auto"
        Memory in each process for keeping blocks between passes: bytes, a size such as "2GB", or "auto". 0 reads them
        again on every pass.
    storage_options : dict, optional
        Passed to fsspec.

    Returns
    -------
    Dataset
        To pass as `X` to any estimator or function.

    Examples
    --------
    >>> import peakmeans as pm
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"a": [1.0, 2.0, -999.0], "b": [3.0, 4.0, 5.0]})
    >>> data = pm.open_dataset(frame, columns=["a"], nodata=-999)
    >>> pm.KMeans(2, random_state=0).fit(data).labels_.tolist()
    [0, 1, -1]
    """
    options = {"columns": columns, "keep": keep, "weights": weights, "variable": variable}
    options |= {"feature_dim": feature_dim, "nodata": nodata, "storage_options": storage_options}
    options |= {"separator": separator, "header": header, "mask": mask}
    # A text column that is named in `columns` is a category, for an estimator's `prepare` to encode.
    options["categories"] = False if columns is None else ()
    return open_with(source, options, cache_bytes(cache))


def open_with(source: Any, options: dict[str, Any], cache: int | None = None) -> Dataset:
    """`options` are those of `open_source`."""
    return Dataset(open_source(source, **options), cache, opened_as=(source, options))


def as_dataset(X: Any, weights: Any = None, remembered: Selection | None = None) -> Dataset:
    """`X` as a dataset with these weights. What its own options leave open is read as a model remembers."""
    if not isinstance(X, Dataset):
        return open_with(X, {"weights": weights, "remembered": remembered})
    if X.opened_as is None:
        return X if weights is None else Dataset(with_weights(X.source, weights), X.cache, local=X.local)
    changes = {} if remembered in (None, X.source.selection) else {"remembered": remembered}
    if weights is not None:
        if X.opened_as[1].get("weights") is not None:
            raise InputError("The dataset already has weights. Give them to open_dataset or to fit, not both.")
        changes["weights"] = weights
    return reopened(X, **changes)


def reopened(data: Dataset, **changes: Any) -> Dataset:
    """The same source with some options changed."""
    if data.opened_as is None:
        raise InputError(f"{data.source.name} was not opened by open_dataset, so it has no columns to choose among.")
    source, options = data.opened_as
    if all(options.get(name) is value for name, value in changes.items()):
        return data
    return open_with(source, options | changes, data.cache)


def cache_bytes(cache: int | str) -> int | None:
    if cache == "auto":
        return None
    from dask.utils import parse_bytes

    try:
        if (nbytes := parse_bytes(cache)) >= 0:
            return nbytes
    except ValueError, AttributeError:
        pass
    raise InputError(f"cache={cache!r} is not a size. Give bytes, a size such as '2GB', 'auto', or 0.")
