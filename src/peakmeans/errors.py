"""Errors whose message is meant for the user: it names the cause and what to do."""


class PeakmeansError(Exception):
    """Base of every error that peakmeans raises on purpose.

    Each is also the built-in error that fits, such as `ValueError` or `FileNotFoundError`.

    Examples
    --------
    >>> import peakmeans as pm
    >>> try:
    ...     pm.load("absent.pkm")
    ... except pm.PeakmeansError as error:
    ...     print(isinstance(error, FileNotFoundError))
    True
    """


class InputError(PeakmeansError, ValueError):
    """The data or a setting cannot be used as given."""


class PathNotFoundError(PeakmeansError, FileNotFoundError):
    """Nothing readable is at the path."""


class ReadError(PeakmeansError, OSError):
    """A chunk or file could not be read. The engine retries a few times before giving up."""


class OutputExistsError(PeakmeansError, FileExistsError):
    """The output would replace something, and `overwrite` was not given."""


class WriteError(PeakmeansError, OSError):
    """The output could not be written. Nothing of it is left behind."""


class ClusterError(PeakmeansError, RuntimeError):
    """The Dask cluster cannot do the work."""


class DataWarning(UserWarning):
    """The data was probably not read as the user meant.

    Examples
    --------
    >>> import peakmeans as pm
    >>> import warnings
    >>> warnings.simplefilter("error", pm.DataWarning)  # Stop, rather than go on with such data.
    """
