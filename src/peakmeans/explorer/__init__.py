"""The visual workbench: a page on which to draw or open data, place the starts, and watch a fit converge."""

import contextlib
import time
import webbrowser
from importlib.util import find_spec
from typing import Any

from peakmeans.errors import PeakmeansError


def serve(data: Any = None, *, port: int = 0, open_browser: bool = True) -> None:
    """Serve the workbench on loopback, print its address, and block until Ctrl-C.

    Fits run on the active Dask client, if there is one.

    Parameters
    ----------
    data : array-like, frame, path or Dataset, optional
        What to open. By default the page starts as a blank sheet.
    port : int, default 0
        The port to listen on; 0 is any free one.
    open_browser : bool, default True
        Open the page in the default browser.

    Examples
    --------
    >>> from peakmeans.explorer import serve
    >>> serve("customers.csv")  # doctest: +SKIP
    """
    if not all(map(find_spec, ("bokeh", "matplotlib"))):
        raise PeakmeansError(
            "The workbench needs Bokeh and matplotlib. Install them with: pip install 'peakmeans[explore]'"
        )
    from peakmeans.explorer.server import running

    with running(data, port) as (address, _), contextlib.suppress(KeyboardInterrupt):
        print(f"The workbench is at {address} (Ctrl-C stops it)", flush=True)
        if open_browser:
            webbrowser.open(address)
        while True:
            time.sleep(3600)
