"""How kernels are compiled and kept on disk. Every use of Numba's private names is here."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import locket
import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.registry import cpu_target
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from peakmeans import kernels
from peakmeans.sparse_rows import is_sparse

#: For use in kernels: the index of an integer's lowest set bit.
trailing_zeros = numbers.trailing_zeros


def _sources_digest() -> str:
    sources = sorted(Path(kernels.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources if path.is_file())).hexdigest()[:12]


_SOURCES = _sources_digest()


class _NamedForSources(CompileResultCacheImpl):
    """Numba watches only a kernel's own file, and would miss a change to a function that it calls."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{_SOURCES}"


class _LockedCache(FunctionCache):
    """Numba's disk cache takes no lock, and workers that start together write it at the same moment."""

    _impl_class = _NamedForSources

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = Path(self.cache_path)
        with contextlib.suppress(OSError), locket.lock_file(folder / "kernels.lock"):
            super().save_overload(signature, compiled)
            for path in folder.glob("*.nb[ic]"):
                if _SOURCES not in path.name:  # Compiled from other sources, and never loaded again.
                    path.unlink()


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


def target_features() -> str:
    """The features of the CPU that Numba compiles for, in LLVM's spelling: "+avx2,-avx512bw,…"."""
    return cpu_target.target_context.codegen().magic_tuple()[2]


def frozen(array: NDArray) -> NDArray:
    """A read-only view. Numba compiles anew for each kind of array, so all inputs are made this kind."""
    if is_sparse(array):  # Its arrays are frozen as they are passed.
        return array
    view = array.view()
    view.flags.writeable = False
    return view
