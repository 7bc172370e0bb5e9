"""Matrix products on one thread, so that only the engine creates parallelism and the bits never vary."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numpy.typing import NDArray

_lock = threading.Lock()
_users = 0
_limit: Any = None


def _after_fork() -> None:
    """The threads that held the lock, or were multiplying, do not follow into a forked child."""
    global _lock, _users
    if _users:
        _limit.restore_original_limits()
    _lock, _users = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Within this, BLAS and LAPACK use one thread."""
    # The limit belongs to the process, so the first thread in sets it and the last one out lifts it.
    global _users, _limit
    with _lock:
        if not _users:
            _limit = _controller().limit(limits=1, user_api="blas")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.restore_original_limits()


@one_thread()
def matmul(left: NDArray, right: NDArray) -> NDArray:
    return left @ right
