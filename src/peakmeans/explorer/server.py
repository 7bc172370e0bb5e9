"""The web server. The page reads and writes the user's files, so it answers nobody else."""

import asyncio
import contextvars
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from bokeh.application import Application
from bokeh.application.handlers import FunctionHandler
from bokeh.resources import Resources
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import ErrorHandler

from peakmeans.errors import InputError
from peakmeans.explorer.bench import Bench
from peakmeans.explorer.page import Page
from peakmeans.explorer.worker import Schedule

LOOPBACK = "127.0.0.1"


class _Private(BokehTornado):
    """Loopback keeps out other machines, the secret prefix other users, and the headers other sites."""

    def __init__(self, bench: Bench, port: int) -> None:
        self.hosts = [f"{name}:{port}" for name in (LOOPBACK, "localhost")]
        super().__init__(
            Application(FunctionHandler(partial(Page, bench, asyncio.get_running_loop()))),
            prefix=secrets.token_hex(16),
            extra_websocket_origins=self.hosts,
            # Bokeh would otherwise copy them into the page, and cookies on localhost belong to other programs.
            include_headers=[],
            include_cookies=[],
        )

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        own = f"http://{request.host}"
        if request.host not in self.hosts or request.headers.get("Origin", own) != own:
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        return super().find_handler(request, **kwargs)

    def resources(self, absolute_url: Any = None) -> Resources:
        """Always from this server, and without MathJax, which is large and would typeset names."""
        components = ["bokeh", "bokeh-widgets", "bokeh-tables"]
        return Resources(mode="server", root_url=f"{self.prefix}/", components=components, log_level="warn")


def _one_callback_thread() -> Schedule:
    """Bokeh runs callbacks in the event loop's default executor. With one thread there, they take turns."""
    executor = ThreadPoolExecutor(1, "peakmeans-page")
    asyncio.get_running_loop().set_default_executor(executor)

    def schedule(function: Callable[..., object], *arguments: object) -> None:
        # Asking for the result puts an error in the log.
        executor.submit(function, *arguments).add_done_callback(Future.result)

    return schedule


@contextmanager
def running(data: Any = None, port: int = 0) -> Iterator[tuple[str, Bench]]:
    """The address and state of a workbench. It has its own thread, as the caller's may run an event loop already."""
    try:
        sockets = bind_sockets(port, LOOPBACK) if 0 <= port < 2**16 else []
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another, or 0 for any.") from None
    if not sockets:
        raise InputError(f"port={port} is not a port. Choose one up to 65535, or 0 for any.")
    port = sockets[0].getsockname()[1]
    started: Future[tuple[str, Bench]] = Future()
    stop: Future[None] = Future()

    async def main() -> None:
        try:
            bench = Bench(_one_callback_thread())
            await asyncio.to_thread(bench.begin, data)
            site = _Private(bench, port)
            http = HTTPServer(site)
            http.add_sockets(sockets)
            server = BaseServer(IOLoop.current(), site, http)
            server.start()
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result((f"http://{LOOPBACK}:{port}{site.prefix}/", bench))
        await asyncio.wrap_future(stop)
        await asyncio.to_thread(bench.close)
        await server.stop_async()
        await http.close_all_connections()

    # The context holds the client of a `with Client(...)` block.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(asyncio.run, main()), daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set_result(None)
        thread.join()
