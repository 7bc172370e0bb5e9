"""Keeping credentials out of messages and logs."""

import contextlib
import logging
import re
import threading
import traceback
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
SHORTEST_SECRET = 4
# A password may hold a slash, but digits between a colon and a slash are a port.
USER_INFO = re.compile(r"(?<=://)([^\s/@:]+|[^\s/@:]*:(?!\d+/)[^\s@]*(?:@[^\s/@]*)*)@")
QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"=]*=[^\s'\"]*)")
# An option is taken for a secret unless its name says otherwise, since each filesystem has its own names for them.
PUBLIC_OPTION = re.compile(
    r"url$|host|region|profile|protocol|project|cache|style|version|^(acl|fo|user|login|accept)$"
    r"|(name|port|agent|type|mode|encoding|class|path|dir|bucket|container|(client|tenant)_id)$"
)
# gcsfs takes the way to sign in as its `token`.
SIGN_IN_METHODS = ("anon", "browser", "cache", "cloud", "google_default")

_known: frozenset[str] = frozenset()


def without_credentials(text: str) -> str:
    """Mask the user information and query of every URL in the text."""
    return QUERY.sub(rf"\1{MASK}", USER_INFO.sub(f"{MASK}@", text))


def scrub(text: str) -> str:
    """Also mask every secret that this process has been given, wherever it stands."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return without_credentials(text)


def remember(url: str, storage_options: Mapping[str, Any]) -> bool:
    """Note the secrets in a URL and its options for `scrub`, and say whether there are any."""
    global _known
    found = {*_in_url(url), *_in_option("", storage_options)}
    spellings = {form for secret in found for form in (secret, unquote(secret), quote(secret, safe=""))}
    secrets = {secret for secret in spellings if len(secret) >= SHORTEST_SECRET}
    _known |= secrets
    return bool(secrets)


def _in_url(url: str) -> Iterator[str]:
    for user_info in USER_INFO.findall(url):
        # With no password, a short word is a user's name and a long one may be a token.
        is_name = ":" not in user_info and len(user_info) < 3 * SHORTEST_SECRET
        yield f"{user_info}@" if is_name else user_info.split(":", 1)[-1]
    for _, query in QUERY.findall(url):
        yield query
        # Short values are switches and dates, and masking them everywhere would garble messages.
        values = (pair.partition("=")[2] for pair in query.split("&"))
        yield from (value for value in values if len(value) >= 3 * SHORTEST_SECRET)


def _in_option(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for inner_key, inner in value.items():
            yield from _in_option(str(inner_key), inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _in_option(key, inner)
    elif isinstance(value, str):
        yield from _in_url(value)
        if not PUBLIC_OPTION.search(key.lower()) and value not in SIGN_IN_METHODS:
            yield value
            yield value.removeprefix("Bearer ")


class LogMask(logging.Filter):
    """Masks secrets in log records, only while some thread is using storage that has them.

    Storage libraries log URLs and headers from their own threads, under many logger names. A logger's filter does
    not see its children's records, so this one goes on the handlers.
    """

    def __init__(self) -> None:
        super().__init__()
        # Re-entrant, because the garbage collector may close an unfinished reader at any point.
        self._lock, self._calls = threading.RLock(), 0
        self._handlers: set[logging.Handler] = set()

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
        handlers = [logging.lastResort, *(handler for each in loggers for handler in getattr(each, "handlers", ()))]
        with self._lock:
            self._calls += 1
            for handler in filter(None, handlers):
                handler.addFilter(self)
                self._handlers.add(handler)
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                while self._handlers and not self._calls:
                    self._handlers.pop().removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        try:
            text = record.getMessage()
        except Exception:  # logging reports a malformed call itself, without raising
            return True
        if record.exc_info and record.exc_info[1]:
            text += "\n" + "".join(traceback.format_exception(record.exc_info[1]))
        if any(secret in text for secret in _known):
            record.msg, record.args, record.exc_info, record.exc_text = scrub(text), (), None, None
        return True


LOG_MASK = LogMask()
