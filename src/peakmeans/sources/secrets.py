"""Keeping credentials out of messages and logs."""

from __future__ import annotations

import functools
import logging
import re
import traceback
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
SHORTEST_SECRET = 4
# A password may hold a slash, but digits between a colon and a slash are a port.
USER_INFO = re.compile(r"(?<=://)([^\s/@:]+|[^\s/@:]*:(?!\d+/)[^\s@]*(?:@[^\s/@]*)*)@")
QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"=]*=[^\s'\"]*)")
PUBLIC_OPTION = re.compile(r"url$|host|region|profile|protocol|project|account_name|cache|style|version|^acl$")

_known: frozenset[str] = frozenset()


def without_credentials(text: str) -> str:
    """Mask the user information and query of every URL in the text."""
    return QUERY.sub(rf"\1{MASK}", USER_INFO.sub(f"{MASK}@", text))


def scrub(text: str) -> str:
    """Also mask every secret that this process has been given, wherever it stands."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return without_credentials(text)


def remember(url: str, storage_options: Mapping[str, Any]) -> None:
    global _known
    found = {*_in_url(url), *_in_option("", storage_options)}
    spellings = {form for secret in found for form in (secret, unquote(secret), quote(secret, safe=""))}
    if new := {secret for secret in spellings if len(secret) >= SHORTEST_SECRET} - _known:
        _known |= new
        _scrub_logs()


def _in_url(url: str) -> Iterator[str]:
    for user_info in USER_INFO.findall(url):
        yield user_info.split(":", 1)[-1]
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
        if not PUBLIC_OPTION.search(key.lower()):
            yield value
            yield value.removeprefix("Bearer ")


@functools.cache
def _scrub_logs() -> None:
    """Libraries log URLs and headers under many logger names, so records are cleaned as they are made."""
    make_record = logging.getLogRecordFactory()

    def make_clean_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        try:
            text = record.getMessage()
        except Exception:  # logging reports a malformed call itself, without raising
            return record
        if record.exc_info and record.exc_info[1]:
            text += "\n" + "".join(traceback.format_exception(record.exc_info[1]))
        if any(secret in text for secret in _known):
            record.msg, record.args, record.exc_info = scrub(text), (), None
        return record

    logging.setLogRecordFactory(make_clean_record)
