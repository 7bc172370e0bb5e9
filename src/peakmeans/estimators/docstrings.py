"""Parameters and attributes are documented once, in the class that introduces them."""

import inspect
import re

#: A numpydoc section's heading, and then its entries: a line "name : type" with an indented description.
SECTION = r"^{title}\n-+\n((?:.+\n)*)"
ENTRY = re.compile(r"^((\w+) : .*\n(?: .*\n)+)", re.MULTILINE)


def inherit_docs[T: type](kind: T) -> T:
    """Add the parents' entries to the Parameters and Attributes sections, which the class's docstring must have.

    Parameters follow the order of the signature. The class's own entry for a name replaces a parent's.
    """
    if kind.__doc__ is None:  # Python was started with -OO.
        return kind
    parameters, attributes = _entries(kind, "Parameters"), _entries(kind, "Attributes")
    taken = [parameters[name] for name in inspect.signature(kind).parameters if name in parameters]
    text = inspect.cleandoc(kind.__doc__) + "\n"
    for title, entries in (("Parameters", taken), ("Attributes", list(attributes.values()))):
        if section := _section(text, title):
            text = text[: section.start(1)] + "".join(entries) + text[section.end(1) :]
    kind.__doc__ = text
    return kind


def _section(text: str, title: str) -> re.Match[str] | None:
    return re.search(SECTION.format(title=title), text, re.MULTILINE)


def _entries(kind: type, title: str) -> dict[str, str]:
    sections = (_section(inspect.cleandoc(parent.__doc__ or "") + "\n", title) for parent in reversed(kind.__mro__))
    return {name: entry for section in sections if section for entry, name in ENTRY.findall(section[1])}
