"""`peakmeans explore`."""

from typing import Annotated

from typer import Argument, Option

from peakmeans.cli.options import Reading, Running


def explore(
    data: Annotated[str | None, Argument(metavar="DATA", help="Without it, the page opens on a blank sheet.")] = None,
    *,
    port: Annotated[int, Option(metavar="N", help="On loopback; 0 is any free port.")] = 0,
    browser: Annotated[bool, Option("--browser/--no-browser", help="Open the page in a browser.")] = True,
    reading: Reading,
    running: Running,
) -> None:
    """Draw or open data in the browser, and watch a fit converge."""
    from peakmeans.explorer import serve

    dataset = reading.open_if_given(data)
    with running.connected():
        serve(dataset, port=port, open_browser=browser)
