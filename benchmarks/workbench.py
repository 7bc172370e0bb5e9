"""How soon the workbench shows its first picture of shape F, and a step on drawn data, in headless Chromium.

    python benchmarks/workbench.py FOLDER       # shape F is written there on the first run, and then kept

The targets are three plain scans and 200 ms. Times end when the browser has painted.
"""

import re
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import zarr
from playwright.sync_api import sync_playwright
from workloads import named

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "explorer"))
from driving import LAPTOP, User, launch

REPEATS = 3
SCAN = "import sys, dask.array as da; da.from_zarr(sys.argv[1]).sum().compute()"
#: Milliseconds from a click on a button until a layer has new data on the screen.
CLICK_TO_PAINT = """(button, name) => new Promise(resolve => {
    const layer = Bokeh.documents[0].get_model_by_name(name), began = performance.now()
    const changed = () => {
        if (!layer.get_length()) return
        layer.properties.data.change.disconnect(changed)
        requestAnimationFrame(() => requestAnimationFrame(() => resolve(performance.now() - began)))
    }
    layer.properties.data.change.connect(changed)
    button.click()
})"""


@contextmanager
def explore(page, *arguments):
    command = [Path(sys.executable).with_name("peakmeans"), "explore", *arguments, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield User(page, re.search(r"http://\S+", process.stdout.readline())[0])
        finally:
            page.goto("about:blank")
            process.terminate()


def click_to_paint(user, label, layer):
    return user.button(label).evaluate(CLICK_TO_PAINT, layer)


def scan(path):
    began = time.perf_counter()
    da.from_zarr(path).sum().compute()
    return time.perf_counter() - began


def scan_from_the_shell(path):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", SCAN, path], check=True)
    return time.perf_counter() - began


def from_the_shell(page, path):
    began = time.perf_counter()
    with explore(page, path) as user:
        user.wait_for_layer("rows", 10_000)
        page.evaluate("new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
        return time.perf_counter() - began


def steps(user):
    for blob in ((20, 15), (50, 55), (80, 25), (35, 35)):
        user.spray(*blob)
    for method in ("K-means", "Fuzzy c-means"):
        user.choose("method", method)
        user.choose("start", "ElAgha")
        user.wait_for_layer("centers", 0)
        user.wait_for_layer("starts", 3)
        times = []
        for _ in range(3):
            user.page.wait_for_timeout(500)
            times.append(click_to_paint(user, "Step", "centers"))
        print(f"steps of {method}, the first with its whole fit: {', '.join(f'{ms:.0f}' for ms in times)} ms")


def main(folder):
    path = str(Path(folder, "F.zarr").absolute())
    if not Path(path).exists():
        rows = named("F").X
        zarr.create_array(path, data=rows, chunks=(len(rows) // 40, rows.shape[1]))
        print("Wrote shape F. Run again to measure.")
        return
    plain = statistics.median(scan(path) for _ in range(REPEATS))
    print(f"plain scan: {plain:.2f} s")
    with sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport=LAPTOP)
        with explore(page) as user:
            steps(user)
            user.type("path", path)
            times = [click_to_paint(user, "Open", "rows") / 1e3 for _ in range(REPEATS)]
        print(f"Open to picture: {', '.join(f'{each:.2f} s ({each / plain:.1f} scans)' for each in times)}")
        cold = from_the_shell(page, path)
        print(f"command to picture, with imports and the page's loading: {cold:.2f} s ({cold / plain:.1f} scans)")
    whole = scan_from_the_shell(path)
    print(f"a scan as a command, with its imports: {whole:.2f} s; the picture took {cold / whole:.1f} of those")


if __name__ == "__main__":
    main(*sys.argv[1:])
