"""Which of a cluster's workers a fit may use, and why when there is none."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from typing import Any

from distributed.comm import resolve_address

from peakmeans.engine.cache import ADVISED_LIMIT, LEAST_LIMIT
from peakmeans.errors import ClusterError

#: A worker that is paused and idle for this long will not resume. By then it has dropped what fits had cached.
STUCK_SECONDS = 3.0


class Roster:
    """The scheduler's list of workers, narrowed by the caller's `dask.annotate` and by the workers' memory."""

    def __init__(self, annotations: Mapping[str, Any]) -> None:
        named = annotations.get("workers")
        named = named if isinstance(named, list | tuple | set) else [] if named is None else [named]
        self._named = {*named, *(_address(name) for name in named)}
        self._others_allowed = annotations.get("allow_other_workers", False)
        self._resources = annotations.get("resources") or {}
        self._workers: Mapping[str, Any] = {}
        self._matching: list[str] = []
        self._idle_since: dict[str, float] = {}
        #: The threads of each worker that can take tasks now.
        self.usable: dict[str, int] = {}
        #: Those that could, had Dask not paused them for their memory.
        self.paused: list[str] = []
        #: Whether tasks must be kept from the other workers.
        self.is_restricted = False

    def update(self, workers: Mapping[str, Any]) -> None:
        """Take the workers of `Client.scheduler_info`. Raises at once if none has the memory to work."""
        self._workers = workers
        equipped = [address for address in sorted(workers) if self._has_resources(workers[address])]
        self._matching = [address for address in equipped if self._is_named(address)]
        if self._others_allowed and not self._roomy(self._matching, "running"):
            self._matching = equipped
        self.usable = {address: workers[address]["nthreads"] for address in self._roomy(self._matching, "running")}
        self.paused = self._roomy(self._matching, "paused")
        self.is_restricted = bool(self._named or self._resources) or any(map(_is_too_small, workers.values()))
        now = time.monotonic()
        self._idle_since = {a: self._idle_since.get(a, now) for a in self.paused if _is_idle(workers[a])}
        stuck = self.stuck()
        if self._matching and all(a in stuck or _is_too_small(workers[a]) for a in self._matching):
            raise ClusterError(self.why_empty())

    def stuck(self) -> list[str]:
        """The paused workers that have nothing left to finish or to spill."""
        return [address for address, since in self._idle_since.items() if time.monotonic() - since > STUCK_SECONDS]

    def why_empty(self) -> str:
        """Why no worker is usable, and what to do."""
        matching = [self._workers[address] for address in self.paused or self._matching]
        if self.paused or (matching and all(map(_is_too_small, matching))):
            worker = max(matching, key=lambda worker: worker["memory_limit"] or 0)
            limit = f"limit of {worker['memory_limit'] / 1e6:,.0f} MB"
            fault = (
                f"is paused by Dask, with {worker['metrics']['memory'] / 1e6:,.0f} MB in use of its {limit}"
                if self.paused
                else f"has a {limit}, which Python and the libraries alone would fill"
            )
            return (
                f"No worker has enough free memory: the one on {worker['host']} {fault}. Raise the workers' memory "
                f"limit ({ADVISED_LIMIT} for each thread suits most data), or free what else they hold."
            )
        wanted = " that matches the workers and resources of dask.annotate" if self._named or self._resources else ""
        return f"The cluster has no running worker{wanted}. Start one, or raise the Dask setting peakmeans.worker-wait."

    def _roomy(self, addresses: list[str], status: str) -> list[str]:
        workers = self._workers
        return [a for a in addresses if workers[a]["status"] == status and not _is_too_small(workers[a])]

    def _is_named(self, address: str) -> bool:
        worker = self._workers[address]
        return not self._named or not self._named.isdisjoint((address, worker["name"], worker["host"]))

    def _has_resources(self, worker: Mapping[str, Any]) -> bool:
        return all(worker["resources"].get(name, 0) >= amount for name, amount in self._resources.items())


def _address(name: Any) -> Any:
    """An address in the scheduler's spelling. A worker's name, or a host, stays as it is."""
    with contextlib.suppress(ValueError, TypeError, OSError):
        return resolve_address(name)
    return name


def _is_too_small(worker: Mapping[str, Any]) -> bool:
    return 0 < (worker["memory_limit"] or 0) < LEAST_LIMIT


def _is_idle(worker: Mapping[str, Any]) -> bool:
    metrics = worker["metrics"]
    running = sum(metrics["task_counts"].get(state, 0) for state in ("executing", "long-running"))
    spillable = metrics["managed_bytes"] - metrics["spilled_bytes"]["memory"]
    return not running and spillable < 0.01 * metrics["memory"]
