"""Rewrite the reference pages, and build the manual in site/: python3 run docs"""

import sys
from pathlib import Path

from reference import pages
from sphinx.cmd.build import main

for path, text in pages().items():
    path.write_text(text, "utf-8")

docs = Path(__file__).parent
sys.exit(main(["--fail-on-warning", "--fresh-env", "--quiet", str(docs), str(docs.with_name("site"))]))
