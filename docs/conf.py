"""Sphinx's settings for the manual's site: python3 run docs"""

import re

project = html_title = "peakmeans"
extensions = ["myst_parser"]
myst_heading_anchors = 4
nitpicky = True
# They would turn the two hyphens of an option into a dash.
smartquotes = False
html_theme = "furo"
html_show_copyright = html_copy_source = html_use_index = False


def add_navigation(app, page, source):
    """Make the sidebar from the headings and lists of index.md, which so stays plain Markdown."""
    if page == "index":
        for caption, text in re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", source[0], re.M):
            pages = re.findall(r"^- \[.+?\]\(([\w-]+)\.md\)", text, re.M)
            source[0] += "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```", ""])


def setup(app):
    app.connect("source-read", add_navigation)
