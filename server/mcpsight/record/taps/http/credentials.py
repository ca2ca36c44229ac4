"""Finds what in a request's URL and headers may be a secret, so that a server's echo of it can be masked."""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

_SHORTEST = 6
_MOST = 256
# `Mcp-Name` and `Mcp-Param-*` repeat the body, whose values have rules of their own.
_PUBLIC_HEADER = re.compile(
    r"accept.*|content-.*|sec-.*|mcp-(?:protocol-version|method|name|param-.*)|host|origin|user-agent|connection"
    r"|cache-control|pragma|transfer-encoding|traceparent|last-event-id|via",
    re.IGNORECASE,
)
_is_public = lru_cache(maxsize=64)(_PUBLIC_HEADER.fullmatch)
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{,10}")


def credentials_in(path_and_query: str, headers: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    return _credentials(path_and_query, tuple([value for name, value in headers if not _is_public(name)]))


@lru_cache(maxsize=64)
def _credentials(path_and_query: str, header_values: tuple[str, ...]) -> tuple[str, ...]:
    path, _, query = path_and_query.partition("?")
    found = [segment for segment in path.split("/") if not _PLAIN_WORD.fullmatch(segment)]
    found += [pair.partition("=")[2] or pair for pair in query.split("&")]
    found += [decoded for text in found for decoded in (unquote(text), unquote_plus(text))]
    found += [part for value in header_values for part in _parts(value)]
    return tuple(dict.fromkeys(text for text in found if len(text) >= _SHORTEST))[:_MOST]


def _parts(value: str) -> Iterator[str]:
    yield value
    yield from (part for part in re.split(r'[\s;,="]+', value)[:_MOST] if not _PLAIN_WORD.fullmatch(part))
    yield from re.findall(r'="?([^\s;,"]+)', value)[:_MOST]
    scheme, _, token = value.partition(" ")
    yield token
    if scheme.lower() == "basic":
        with suppress(ValueError):
            yield from b64decode(token).decode().split(":", 1)
