"""The files that a path, folder or glob stands for."""

import glob
import itertools
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from peakmeans.errors import InputError, PathNotFoundError
from peakmeans.sources.storage.location import Location, digest

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def natural_order(name: str) -> list[Any]:
    """A sort key that puts "part-2" before "part-10"."""
    return [[int(word) if odd % 2 else word for odd, word in enumerate(re.split(r"(\d+)", name))], name]


@dataclass(frozen=True, repr=False)
class Files:
    """Those of a folder or glob come in natural order, without hidden and bookkeeping files. A list keeps its order."""

    #: For a list, this is only its name in messages.
    given: Location
    #: The folder that partition keys are counted from.
    root: str
    details: dict[str, dict[str, Any]]
    #: Everything that was matched, for a glob. Otherwise the path itself.
    locations: tuple[Location, ...]
    #: For a list: the entry that each file comes from.
    entries: dict[str, Location] = field(default_factory=dict)

    @property
    def is_single(self) -> bool:
        return self.given.path in self.details

    @property
    def named(self) -> set[str]:
        """The files that were given by their own names, not found in a folder or by a glob."""
        return {path for path in self.details if self.entries.get(path, self.given).path == path}

    def at(self, path: str) -> Location:
        entry = self.entries.get(path, self.given)
        return entry if entry.path == path else entry.at(path)

    def only(self, paths: Iterable[str]) -> Files:
        return replace(self, details={path: self.details[path] for path in paths})

    def each(self) -> list[Location]:
        return [self.at(path) for path in self.details]

    def fingerprint(self) -> str:
        """Of the files that are there now, less those whose suffix shows them to be strays."""
        suffixes = {posixpath.splitext(path)[1] for path in self.details}
        entries = dict.fromkeys(self.entries.values()) or [self.given]
        now = {path: details for entry in entries for path, details in find_files(entry).details.items()}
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


def list_files(locations: Sequence[Location]) -> Files:
    """The files of several paths, folders or globs, one entry after another."""
    found, entries = [find_files(location) for location in locations], {}
    for files in found:
        if not files.details:
            raise PathNotFoundError(f"There is no file at {files.given.name}. Check the path.")
        for path in files.details:
            if path in entries:
                raise InputError(f"The list of paths has {files.at(path).name} twice. Give each file once.")
            entries[path] = files.given
    root = "/".join(common_prefix([path.split("/")[:-1] for path in entries]))
    # Folders such as month=1 are partition keys even where the whole list lies in one.
    root = re.sub(r"(/[^/=]+=[^/]*)+$", "", root)
    given = locations[0].at(f"{root}/*")
    given.name = f"the list of {locations[0].name} and {len(locations) - 1} more"
    details = {path: details for files in found for path, details in files.details.items()}
    return Files(given, root, details, tuple(match for files in found for match in files.locations), entries)


def _is_hidden(relative: str) -> bool:
    return any(name.startswith(".") or (name.startswith("_") and "=" not in name) for name in relative.split("/"))


def common_prefix(names: Sequence[Sequence[str]]) -> list[str]:
    """The letters, words or folders with which all the names begin."""
    shared = itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*names, strict=False))
    return [parts[0] for parts in shared]
