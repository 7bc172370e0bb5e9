"""Bokeh's widgets in the page's style."""

from __future__ import annotations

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


def row(*children: Any, **properties: Any) -> Row:
    styles = {"align-items": "flex-end"}
    return Row(children=list(children), spacing=6, sizing_mode="stretch_width", styles=styles, **properties)


def column(*children: Any, **properties: Any) -> Column:
    return Column(children=list(children), spacing=7, **{"sizing_mode": "stretch_width", **properties})


def on_change(widget: Any, name: str, action: Callable[[Any], Any]) -> None:
    widget.on_change(name, lambda attr, old, new: action(new))
