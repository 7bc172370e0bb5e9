"""Bokeh's widgets in the page's style."""

from collections.abc import Callable
from html import escape
from importlib.resources import files
from typing import Any

from bokeh.models import Button, Column, Div, Row

INK, MUTED = "#1c2430", "#66707e"
FONT = "system-ui, Helvetica, Arial, sans-serif"
STYLE = files(__package__).joinpath("widgets.css").read_text("utf-8")


def make(kind: Any, name: str, **properties: Any) -> Any:
    """A widget that fills its width, unless it is given one. `name` is also its CSS class."""
    sizing = {} if "width" in properties else {"sizing_mode": "stretch_width"}
    return kind(name=name, css_classes=[name], stylesheets=[STYLE], margin=0, **sizing, **properties)


def button(label: str, action: Callable[[], Any], **properties: Any) -> Button:
    made = make(Button, label.lower().replace(" ", "-"), label=label, **properties)
    made.on_click(lambda _: action())
    return made


def html(name: str, markup: str = "") -> Div:
    """Whatever comes from the user or the data goes into it through `tag`."""
    return make(Div, name, text=markup, disable_math=True)


def tag(name: str, text: object, kind: str = "") -> str:
    return f'<{name} class="{kind}">{escape(str(text))}</{name}>'


def heading(text: str) -> Div:
    return html("heading", tag("h2", text))


def keyed(mark: str, color: str, text: object) -> str:
    """Text after the mark that stands for it in the picture."""
    return f'<span class="key"><b style="color: {color}">{mark}</b> {escape(str(text))}</span>'


def row(*children: Any, styles: dict[str, str] | None = None, **properties: Any) -> Row:
    styles = {"align-items": "flex-end", "min-width": "0", **(styles or {})}
    return Row(children=list(children), spacing=6, sizing_mode="stretch_width", styles=styles, **properties)


def pairs(*children: Any) -> Row:
    """Those that are visible, two to a line."""
    for child in children:
        child.styles = {"flex": "1 1 40%"}
    return row(*children, styles={"flex-wrap": "wrap"})


def column(*children: Any, **properties: Any) -> Column:
    return Column(children=list(children), **{"spacing": 7, "sizing_mode": "stretch_width", **properties})


def on_change(widget: Any, name: str, action: Callable[[Any], Any]) -> None:
    widget.on_change(name, lambda attr, old, new: action(new))


class Bindings:
    """Widgets' properties, each of which shows a part of the bench and changes it."""

    def __init__(self) -> None:
        self._bound: list[tuple[Any, str, Callable[[], Any]]] = []

    def add(self, widget: Any, name: str, read: Callable[[], Any], write: Callable[[Any], Any]) -> None:
        # Bokeh also reports the changes that `refresh` makes, and those are no news to the bench.
        on_change(widget, name, lambda value: value == read() or write(value))
        self._bound.append((widget, name, read))

    def refresh(self) -> None:
        for widget, name, read in self._bound:
            setattr(widget, name, read())
