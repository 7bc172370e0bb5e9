"""How kernels are compiled and kept on disk."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any

import locket
import numba
from numba.core.caching import FunctionCache
from numpy.typing import NDArray


class _LockedCache(FunctionCache):
    """Numba's disk cache takes no lock, and workers that start together write it at the same moment."""

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError), locket.lock_file(os.path.join(self.cache_path, "kernels.lock")):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop called from Python, compiled on first use for each dtype."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _LockedCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel. It allocates nothing, and its vectors stay in registers."""
    return numba.njit(
        error_model="numpy", forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )(function)


def allocating(function: Callable[..., Any]) -> Any:
    """A piece of a kernel that makes an array. Python calls it as `py_func`."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def frozen(array: NDArray) -> NDArray:
    """A read-only view. Numba compiles anew for each kind of array, so all inputs are made this kind."""
    view = array.view()
    view.flags.writeable = False
    return view
