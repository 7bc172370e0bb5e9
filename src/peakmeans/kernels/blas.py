"""Matrix products on one thread, so that only the engine creates parallelism and the bits never vary."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

from numpy.typing import NDArray

_lock = threading.Lock()
_users = 0
_limit: Any = None


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def matmul(left: NDArray, right: NDArray) -> NDArray:
    # The limit belongs to the process, so the first thread in sets it and the last one out lifts it.
    global _users, _limit
    with _lock:
        if not _users:
            _limit = _controller().limit(limits=1, user_api="blas")
        _users += 1
    try:
        return left @ right
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.restore_original_limits()
