"""The functions that cluster tasks call."""

from __future__ import annotations

import pickle
from typing import Any

from distributed import get_worker
from distributed.system import MEMORY_LIMIT

from peakmeans.engine.batch import Outcome, join, run_batch
from peakmeans.engine.holdings import holdings_for
from peakmeans.engine.holdings import release as release


def run(order: bytes, token: str, cache: int | None, batch: bytes, *inputs: Any) -> Outcome:
    worker = get_worker()
    memory = worker.memory_manager.memory_limit or MEMORY_LIMIT
    holdings = holdings_for(token, cache, memory, worker.state.nthreads)
    return run_batch(pickle.loads(order), holdings, worker.address, pickle.loads(batch), *inputs)


def merge(order: bytes, *outcomes: Outcome) -> Outcome:
    return join(pickle.loads(order), *outcomes)
