import contextlib

import pytest


@pytest.fixture(scope="package")
def first_tab():
    """One browser, server and page for all the tests: loading them takes longer than most tests do."""
    playwright = pytest.importorskip("playwright.sync_api")
    from explorer.driving import LAPTOP, User, browser_path, launch
    from peakmeans.explorer.server import running

    with playwright.sync_playwright() as driver:
        if browser_path(driver) is None:
            pytest.skip("No Chromium is on PATH, and `playwright install chromium` has not been run")
        with contextlib.closing(launch(driver)) as chromium, running() as (address, bench):
            context = chromium.new_context(viewport=LAPTOP, permissions=["clipboard-read", "clipboard-write"])
            yield User(context.new_page(), address, bench)


@pytest.fixture
def user(first_tab, tmp_path, monkeypatch, caplog):
    """At a blank sheet, with an empty folder. Nothing may go wrong unseen."""
    monkeypatch.chdir(tmp_path)
    first_tab.begin_again()
    yield first_tab
    assert first_tab.errors == []
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"] == []
    assert [url for url in first_tab.requests if not url.startswith((first_tab.address, "data:", "blob:"))] == []


@pytest.fixture
def bench(user):
    return user.bench


@pytest.fixture
def hold(bench):
    """Call it to keep the bench's work waiting, as large data would. It gives the function that lets the work go on."""
    from threading import Event

    released = Event()

    def wait():
        bench.worker.when_idle(released.wait)
        return released.set

    yield wait
    released.set()
