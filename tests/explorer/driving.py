"""Using the page as a person does, in a real browser."""

import shutil

import numpy as np
from playwright.sync_api import expect

LAPTOP = {"width": 1366, "height": 700}
QUIET = ["background-networking", "component-update", "sync", "quic"]
FIND = "name => Bokeh.documents[0].get_model_by_name(name)"


def browser_path(playwright):
    """Chromium from PATH, or else the one that `playwright install` put in place; None if there is neither."""
    names = ("chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path)
    return next(filter(None, map(shutil.which, names)), None)


def launch(playwright):
    switches = [*(f"--disable-{name}" for name in QUIET), "--no-first-run"]
    return playwright.chromium.launch(executable_path=browser_path(playwright), args=switches)


class User:
    def __init__(self, page, address):
        self.page, self.errors, self.requests = page, [], []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(address)
        self.wait_for_page()

    def wait_for_page(self):
        self.page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")

    def part(self, name):
        return self.page.locator(f".{name}")

    def button(self, label):
        return self.page.locator(f'button:text-is("{label}")')

    def click(self, label):
        self.button(label).click()

    def type(self, name, text):
        box = self.part(name).locator("input")
        box.fill(text)
        box.press("Tab")

    def choose(self, name, label):
        self.part(name).locator("select").select_option(label=label)

    def sees(self, name, text):
        expect(self.part(name)).to_contain_text(text)

    def open(self, path):
        self.type("path", str(path))
        self.click("Open")

    def example(self, name):
        self.part("examples").click()
        self.page.get_by_text(name, exact=True).click()
        self.sees("header", name)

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

    @property
    def objective(self):
        return float(self.part("objective").inner_text().replace(",", ""))

    def copied(self, language):
        self.click(language)
        self.sees("code", "import peakmeans" if language == "Python" else "peakmeans fit")
        self.click("Copy")
        self.sees("header", "Copied")
        return self.page.evaluate("navigator.clipboard.readText()")
