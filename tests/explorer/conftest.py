import contextlib

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    from explorer.driving import browser_path, launch

    with playwright.sync_playwright() as running:
        if browser_path(running) is None:
            pytest.skip("No Chromium is on PATH, and `playwright install chromium` has not been run")
        # A first run compiles the kernels.
        playwright.expect.set_options(timeout=60_000)
        with contextlib.closing(launch(running)) as chromium:
            yield chromium


@pytest.fixture
def visit(browser, tmp_path, monkeypatch, caplog):
    """Serves some data from an empty folder, and gives the user and the bench. Nothing may go wrong unseen."""
    from explorer.driving import LAPTOP, User

    from peakmeans.explorer.server import running

    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:

        def start(data=None):
            address, bench = stack.enter_context(running(data))
            context = browser.new_context(viewport=LAPTOP, permissions=["clipboard-read", "clipboard-write"])
            stack.callback(context.close)
            user = User(context.new_page(), address)
            stack.callback(check, user, address)
            return user, bench

        def check(user, address):
            assert user.errors == []
            assert [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"] == []
            assert [url for url in user.requests if not url.startswith((address, "data:", "blob:"))] == []

        yield start
