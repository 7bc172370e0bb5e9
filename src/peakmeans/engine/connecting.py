"""Reaching a cluster, or starting one on this machine."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from peakmeans.errors import ClusterError, InputError
from peakmeans.sources.storage.secrets import scrub

MAX_LOCAL_WORKERS = 1024
#: Python and the libraries alone take most of this.
LEAST_MEMORY_LIMIT = 400_000_000


def connect(
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    memory_limit: int | str | None = None,
) -> AbstractContextManager[Any]:
    """Join a Dask cluster, or start a local one, for the length of a `with` block.

    Give at most one of `scheduler`, `scheduler_file` and `workers`.

    Parameters
    ----------
    scheduler : str, optional
        A scheduler's address.
    scheduler_file : str or path-like, optional
        The file in which a scheduler wrote its address.
    workers : int, optional
        How many local worker processes to start.
    memory_limit : int or str, optional
        For each local worker: bytes, or a size such as "2GB".

    Returns
    -------
    context manager
        It gives the active client, or None if no cluster was named.

    Examples
    --------
    >>> from peakmeans.engine.connecting import connect
    >>> with connect() as client:
    ...     print(client)
    None
    """
    if sum(option is not None for option in (scheduler, scheduler_file, workers)) > 1:
        raise InputError("Give only one of a scheduler address, a scheduler file and a number of local workers.")
    if workers is not None:
        return local_cluster(workers, memory_limit)
    if memory_limit is not None:
        raise InputError("A memory limit applies to local workers. Give a number of workers with it.")
    if scheduler_file is not None:
        return _remote(_address_in(Path(scheduler_file)))
    return nullcontext() if scheduler is None else _remote(scheduler)


@contextmanager
def local_cluster(workers: int, memory_limit: int | str | None = None, threads: int = 1) -> Iterator[Any]:
    """Start worker processes that listen on loopback only, and give their client. The limit is for each worker."""
    if not 1 <= workers <= MAX_LOCAL_WORKERS:
        raise InputError(f"The number of workers must be from 1 to {MAX_LOCAL_WORKERS:,}, not {workers}.")
    limit = "auto" if memory_limit is None else _memory_bytes(memory_limit)
    import dask.config
    from distributed import Client, LocalCluster

    # Nobody can see the profiler's samples, or the pages, without a dashboard.
    unwatched = {"distributed.worker.profile.enabled": False, "distributed.scheduler.http.routes": []}
    with ExitStack() as stack:
        stack.enter_context(_environment_kept())  # A nanny sets its variables again whenever it restarts a worker.
        with _environment_kept(), dask.config.set(unwatched):
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=threads,
                memory_limit=limit,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
        yield stack.enter_context(Client(stack.enter_context(cluster)))


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Undo what Dask sets in this process for its workers to inherit."""
    import dask.config

    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED", "__DASK_PARENT_PID"]
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _memory_bytes(memory_limit: int | str) -> int:
    from dask.utils import parse_bytes

    try:
        nbytes = parse_bytes(memory_limit)
    except ValueError:
        raise InputError(f"The memory limit {memory_limit!r} is not a size. Give one such as '2GB'.") from None
    if nbytes < LEAST_MEMORY_LIMIT:
        raise InputError(f"The memory limit {memory_limit!r} is too low for a worker. Give at least 400MB.")
    return nbytes


def _connect_seconds() -> float:
    import dask.config
    import distributed  # noqa: F401  Importing it registers the default setting.
    from dask.utils import parse_timedelta

    return parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def _address_in(path: Path) -> str:
    """Wait a limited time for a starting scheduler to write its file. Dask itself would wait for ever."""
    deadline = time.monotonic() + (wait := _connect_seconds())
    while True:
        try:
            return str(json.loads(path.read_bytes())["address"])
        except OSError, ValueError, KeyError, TypeError:
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"No scheduler wrote its address to {path} within {wait:g} s. "
                    "Give the path that `dask scheduler --scheduler-file` was given."
                ) from None
        time.sleep(0.1)


@contextmanager
def _remote(address: str) -> Iterator[Any]:
    from distributed import Client

    if not address or "@" in address or "?" in address:
        raise InputError(
            "A scheduler address is like tcp://host:8786, with no user, password or query. "
            "Set up TLS in Dask's configuration."
        )
    try:
        client = Client(address, timeout=_connect_seconds())
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = scrub(str(error.__cause__ or error)).partition("\n")[0].rpartition(">: ")[2]
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address} ({cause or 'no answer'}). "
            "Check the address, that the scheduler runs, and Dask's TLS settings."
        ) from None
    with client:
        yield client
