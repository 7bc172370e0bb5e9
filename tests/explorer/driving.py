"""Using the page as a person does, in a real browser."""

import shutil
import time
from concurrent.futures import Future
from contextlib import suppress

import numpy as np

LAPTOP = {"width": 1366, "height": 700}
#: Seconds. It is this long because a first run compiles the kernels.
PATIENCE = 60
QUIET = ["background-networking", "component-update", "sync", "quic"]
FIND = "name => Bokeh.documents[0].get_model_by_name(name)"

TEXT = "part => [...part.shadowRoot.querySelectorAll('.bk-clearfix')].map(each => each.textContent).join(' ')"
WINDOW = f"""() => {{
    const plot = ({FIND})("picture"), {{width, height}} = Bokeh.index.find_one(plot).frame.bbox
    return [[plot.x_range.start, plot.y_range.start], [plot.x_range.end, plot.y_range.end], [width, height]]
}}"""


def browser_path(playwright):
    """Chromium from PATH, or else the one that `playwright install` put in place; None if there is neither."""
    names = ("chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path)
    return next(filter(None, map(shutil.which, names)), None)


def launch(playwright):
    switches = [*(f"--disable-{name}" for name in QUIET), "--no-first-run"]
    return playwright.chromium.launch(executable_path=browser_path(playwright), args=switches)


class User:
    def __init__(self, page, address, bench=None):
        self.address, self.bench = address, bench
        self.page, self.errors, self.requests = page, [], []
        page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(address)
        self.wait_for_page()

    def on_server(self, action):
        """Do something to the bench, on the thread that may."""
        done = Future()
        self.bench.worker.post(lambda: done.set_result(action(self.bench)))
        return done.result(PATIENCE)

    def begin_again(self):
        from peakmeans.explorer.settings import RunSettings
        from peakmeans.explorer.view import View

        def reset(bench):
            bench.settings, bench.view = RunSettings(), View()
            bench.clear()
            bench.earlier.clear()
            bench.say(news)

        news = f"Began at {time.time()}"
        self.errors.clear()
        self.resize(**LAPTOP)
        self.on_server(reset)
        self.sees("header", news)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            self.page.wait_for_timeout(25)

    def wait_for_page(self):
        self.page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")

    def part(self, name):
        return self.page.locator(f".{name}")

    def button(self, label):
        return self.page.locator(f'button:text-is("{label}")')

    def click(self, label):
        self.button(label).click()

    def type(self, name, text, key="Tab"):
        box = self.part(name).locator("input")
        box.fill(text)
        box.press(key)

    def choose(self, name, label):
        self.part(name).locator("select").select_option(label=label)

    def sees(self, name, text):
        # Playwright's own assertions look ever more rarely, which would take most of the tests' time.
        with suppress(AssertionError):
            self.until(lambda: text in self.text(name))
        assert text in self.text(name), (
            f"{name}: {self.text(name)!r}; message: {self.text('message')!r}; {self.bench.worker.task}"
        )

    def text(self, name):
        return " ".join(self.part(name).evaluate(TEXT).split())

    def value(self, name):
        return self.part(name).locator("input, select").input_value()

    @property
    def window(self):
        """The picture's lower left and upper right corners, and its width and height in pixels."""
        return np.array(self.page.evaluate(WINDOW))

    @property
    def aspect(self):
        """1 where both axes have one scale."""
        low, high, size = self.window
        return np.divide(*((high - low) / size))

    def table(self, column):
        """The cells under a heading of the table of runs, from the top."""
        number = self.part("slick-header-column").all_inner_texts().index(column)
        return self.part(f"slick-cell.l{number}").all_inner_texts()

    def open(self, path):
        self.type("path", str(path), "Enter")

    def example(self, name):
        self.part("examples").click()
        self.page.get_by_text(name, exact=True).click()
        self.sees("header", name)

    def shown(self, data):
        """Open data that is in memory, or else an example, without the clicks."""
        before = self.bench.subject
        self.on_server(lambda bench: bench.open_example(data) if isinstance(data, str) else bench.open(data))
        self.until(lambda: self.bench.subject is not before)
        self.sees("header", f"{self.bench.subject.preview.n_rows:,} rows")

    def on_screen(self, x, y):
        """Where a point of the data appears."""
        return self.page.evaluate(
            f"""([x, y]) => {{
                const view = Bokeh.index.find_one(({FIND})("picture")), box = view.el.getBoundingClientRect()
                return [box.x + view.frame.x_scale.compute(x), box.y + view.frame.y_scale.compute(y)]
            }}""",
            [float(x), float(y)],
        )

    def drag(self, *points, pause=0):
        first, *others = [self.on_screen(*point) for point in points]
        self.page.mouse.move(*first)
        self.page.mouse.down()
        self.page.wait_for_timeout(pause)
        for place in others:
            self.page.mouse.move(*place, steps=2)
        self.page.mouse.up()

    def spray(self, x, y):
        self.drag((x - 3, y - 3), (x + 3, y - 3), (x + 3, y + 3), (x - 3, y + 3), (x, y))

    def tap(self, x, y):
        self.page.mouse.click(*self.on_screen(x, y))

    def layer(self, name, *columns):
        """Columns of what the browser draws."""
        script = f"([name, columns]) => columns.map(column => Array.from(({FIND})(name).data[column]))"
        return np.array(self.page.evaluate(script, [name, columns or ["x", "y"]])).T

    def wait_for_layer(self, name, length):
        self.page.wait_for_function(f"([name, n]) => (({FIND})(name).get_length() ?? 0) == n", arg=[name, length])

    def run(self):
        self.sees("statistics", "Run, or step")
        self.click("Run")
        self.sees("statistics", "Converged")
        self.sees("description", "Cluster 0")

    @property
    def objective(self):
        return float(self.part("objective").inner_text().replace(",", ""))

    def copied(self, language):
        self.click(language)
        self.sees("code", "import peakmeans" if language == "Python" else "peakmeans fit")
        self.click("Copy")
        self.sees("header", "Copied")
        return self.page.evaluate("navigator.clipboard.readText()")
