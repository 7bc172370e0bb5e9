"""The files that a path, folder or glob stands for."""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from peakmeans.sources.storage.location import Location, digest

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def natural_order(name: str) -> list[Any]:
    """A sort key that puts "part-2" before "part-10"."""
    return [[int(word) if odd % 2 else word for odd, word in enumerate(re.split(r"(\d+)", name))], name]


@dataclass(frozen=True, repr=False)
class Files:
    """Those of a folder or glob come in natural order, without hidden and bookkeeping files."""

    given: Location
    #: The folder that partition keys are counted from.
    root: str
    details: dict[str, dict[str, Any]]
    #: Everything that was matched, for a glob. Otherwise the path itself.
    locations: tuple[Location, ...]

    @property
    def is_single(self) -> bool:
        return self.given.path in self.details

    def only(self, paths: Iterable[str]) -> Files:
        return replace(self, details={path: self.details[path] for path in paths})

    def each(self) -> list[Location]:
        return [self.given] if self.is_single else [self.given.at(path) for path in self.details]

    def fingerprint(self) -> str:
        """Of the files that are there now, less those whose suffix shows them to be strays."""
        suffixes = {posixpath.splitext(path)[1] for path in self.details}
        now = find_files(self.given).details
        return digest({path: now[path] for path in now if posixpath.splitext(path)[1] in suffixes})

    def partition_keys(self) -> list[dict[str, int | str | None]]:
        """The `key=value` folders above each file. A key is an integer if it is one in every folder."""
        folders = (path.removeprefix(self.root).split("/")[:-1] for path in self.details)
        pairs = [[folder.split("=", 1) for folder in above if "=" in folder] for above in folders]
        texts = {
            key for own in pairs for key, value in own if value != HIVE_NULL and not PLAIN_INTEGER.fullmatch(value)
        }
        return [
            {
                unquote(key): None if value == HIVE_NULL else unquote(value) if key in texts else int(value)
                for key, value in own
            }
            for own in pairs
        ]


def find_files(location: Location) -> Files:
    root, matches = location.path, [location]
    with location.reading():
        if glob.has_magic(location.path) and not location.fs.exists(location.path):
            root = posixpath.dirname(re.split(r"[*?\[]", location.path)[0])
            matches = [location.at(path) for path in location.fs.glob(location.path)]
    listing = {path: details for match in matches for path, details in match.listing().items()}
    visible = (path for path in listing if path == location.path or not _is_hidden(path.removeprefix(root)))
    return Files(location, root, {path: listing[path] for path in sorted(visible, key=natural_order)}, tuple(matches))


def _is_hidden(relative: str) -> bool:
    return any(name.startswith(".") or (name.startswith("_") and "=" not in name) for name in relative.split("/"))
