"""Serial Numba loops that release the GIL and know nothing of Dask."""
