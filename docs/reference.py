"""The manual's two reference pages, made from the docstrings and the command line.

The pages are committed, so that they can be read without building the site.
"""

import inspect
import pkgutil
import re
from collections import Counter
from pathlib import Path

import typer
from numpydoc.docscrape import NumpyDocString

import peakmeans as pm
from peakmeans.cli.app import build
from peakmeans.estimators import METHODS, estimator_class

#: What functions return. Users do not construct these.
RESULTS = [
    "peakmeans.experiments.compare.Comparison",
    "peakmeans.experiments.preview.Preview",
    "peakmeans.experiments.scaling.Scaling",
    "peakmeans.experiments.sweep.Sweep",
    "peakmeans.experiments.synthetic.Generated",
    "peakmeans.experiments.synthetic.Mixture",
    "peakmeans.init.peaks.Peaks",
    "peakmeans.init.polygons.Polygon",
    "peakmeans.init.polygons.Polygons",
    "peakmeans.init.polygons.SelectedFeature",
    "peakmeans.outputs.labels.Written",
]
#: Public functions that are imported from their own modules.
IN_MODULES = [
    "peakmeans.engine.connecting.connect",
    "peakmeans.engine.progress.watch",
    "peakmeans.experiments.compare.error_index",
    "peakmeans.experiments.report.write_csv",
    "peakmeans.experiments.report.write_report",
    "peakmeans.experiments.synthetic.make",
    "peakmeans.experiments.synthetic.mixture",
    "peakmeans.explorer.serve",
]
NOTICE = "<!-- Written by docs/reference.py. Change the source, and run `python3 run docs`. -->"
LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")


def public(package):
    return [f"{package.__name__}.{name}" for name in package.__all__]


def methods(kind):
    """The public methods that peakmeans defines, by name."""
    found = {name: inspect.unwrap(method) for name, method in inspect.getmembers(kind, inspect.isfunction)}
    return {name: m for name, m in found.items() if not name.startswith("_") and m.__module__.startswith("peakmeans")}


def prose(text):
    """Escape what Markdown would take for markup, except between backticks."""
    text = re.sub(r"\[(\d+)\]_", r"[\1]", re.sub(r"^\.\. (?=\[)", "- ", text, flags=re.M))
    return re.sub(r"(`[^`]*`)|([*<|])", lambda match: match[1] or "\\" + match[2], text)


def signature(name, thing):
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    parts = str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))[1:-1].split(", ")
    lines = [f"{name}({parts[0]}"]
    for part in parts[1:]:
        lines[-1] += f", {part}" if len(lines[-1] + part) < 76 else ","
        if lines[-1].endswith(","):
            lines.append(f"    {part}")
    return "```py\n" + "\n".join(lines) + ")\n```"


def item(entry):
    head = f"`{entry.name}`" + f" ({prose(entry.type)})" * bool(entry.type) if entry.name else prose(entry.type)
    return f"- {head}: {prose(' '.join(entry.desc))}"


def described(name, thing, called=True, shared=None):
    """One docstring as paragraphs. Entries that the class `shared` also has are only named."""
    doc = NumpyDocString(inspect.getdoc(thing))
    known = NumpyDocString(inspect.getdoc(shared) if shared else "")
    if called:
        yield signature(name, thing)
    yield from (prose("\n".join(doc[part])) for part in ("Summary", "Extended Summary", "Notes"))
    for title in filter(doc.get, LISTS):
        yield f"**{title}**"
        yield "\n".join(item(entry) for entry in doc[title] if entry not in known[title])
        if same := [f"`{entry.name}`" for entry in doc[title] if entry in known[title]]:
            yield f"As in [{shared.__name__}](#{shared.__name__.lower()}): {', '.join(same)}."
    if doc["References"]:
        yield from ("**References**", prose("\n".join(doc["References"])))
    if doc["Examples"]:
        yield "```pycon\n" + "\n".join(doc["Examples"]) + "\n```"


def estimators(kinds):
    """Each method is described once, under the first estimator that has it."""
    owners = {}
    for kind in kinds:
        yield f"### {kind.__name__}"
        yield from described(f"pm.{kind.__name__}", kind, shared=None if kind is kinds[0] else kinds[0])
        inherited = [f"[`{name}`](#{owners[m]})" for name, m in methods(kind).items() if m in owners]
        if inherited:
            yield f"**Methods described above:** {', '.join(inherited)}."
        for name, method in methods(kind).items():
            if method not in owners:
                owners[method] = f"{kind.__name__}{name}".lower()
                yield f"#### {kind.__name__}.{name}"
                yield from described(f"model.{name}", method)


def named(names, called=True):
    for name in names:
        thing, short = pkgutil.resolve_name(name), name.rpartition(".")[2]
        yield f"### {short}"
        yield from described(name if name in IN_MODULES else name.replace("peakmeans", "pm", 1), thing, called)
        for method_name, method in methods(thing).items() if name in RESULTS else ():
            yield f"#### {short}.{method_name}"
            yield from described(method_name, method)


def python_page():
    kinds = [estimator_class(method) for method in METHODS]
    top = {name: pkgutil.resolve_name(name) for name in public(pm)}
    functions = [name for name, thing in top.items() if inspect.isfunction(thing)]
    classes = [name for name, thing in top.items() if inspect.isclass(thing) and thing not in kinds]
    errors = [name for name in classes if issubclass(top[name], Exception)]
    yield from ("# Python reference", NOTICE, "<!-- fmt: off -->")  # Or ruff would reflow the signatures.
    yield "`pm` is `import peakmeans as pm`, and `help()` gives the same text. [From Python](api.md) is the overview."
    sections = {
        "Estimators": estimators(kinds),
        "Functions": named(functions),
        "Starts": named(public(pm.init)),
        "Figures": named(public(pm.plots)),
        "Functions in modules": named(IN_MODULES),
        "Results": named([name for name in classes if name not in errors] + RESULTS, called=False),
        "Errors and warnings": named(errors, called=False),
    }
    yield " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in sections)
    for title, paragraphs in sections.items():
        yield from (f"## {title}", *paragraphs)


def option_rows(command):
    """Each option's row of a table, by the option's names."""
    rows = {}
    for option in command.params:
        usage, meaning = option.get_help_record(command.context_class(command))
        usage = usage.replace(" <str>", "").replace("|", "\\|")
        rows[", ".join(option.opts)] = f"| `{usage}` | {prose(' '.join(meaning.split()))} |"
    return rows


def table(rows):
    return "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def commands_page():
    commands = typer.main.get_command(build()).commands
    options = {name: option_rows(command) for name, command in commands.items()}
    first = next(iter(commands))
    uses = Counter(row for rows in options.values() for row in rows.values())
    shared = [row for names, row in options[first].items() if uses[row] > 1 and names.startswith("-")]
    yield from ("# Command reference", NOTICE)
    yield "`peakmeans COMMAND --help` gives the same text. [From the command line](command-line.md) is the overview."
    yield "\n".join(f"- [`{name}`](#{name}): {prose(c.help.splitlines()[0])}" for name, c in commands.items())
    for name, command in commands.items():
        same = [names for names, row in options[name].items() if row in shared and name != first]
        yield from (f"## {name}", prose(inspect.cleandoc(command.help)))
        yield table(row for names, row in options[name].items() if names not in same)
        if same:
            yield f"As for [`{first}`](#{first}): {', '.join(f'`{names}`' for names in same)}."


def pages():
    made = {"python-reference.md": python_page(), "command-reference.md": commands_page()}
    return {Path(__file__).with_name(name): "\n\n".join(filter(None, parts)) + "\n" for name, parts in made.items()}
