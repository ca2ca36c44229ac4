"""Reads TOML. tomli has judged the text before it is walked, so the walk only has to tell tokens apart."""

import re
from collections.abc import Sequence

import tomli  # Unlike tomllib before Python 3.15, it reads TOML 1.1, whose inline tables may span lines.

from mcpsight.client_configs.document import ConfigError, Document, Field, Keys, Span, advice_at, uninterpreted

_FILLER = re.compile(r"(?:[ \t\r\n\ufeff]++|#[^\r\n]*+)*")
_ONE_LINE_STRING = r""""(?:[^"\\]++|\\.)*"|'[^']*+'"""
_KEY = re.compile(rf"{_ONE_LINE_STRING}|[\w-]++")
_SCALAR = re.compile(
    rf'"""(?:[^"\\]++|\\.|"(?!""))*"{{3,5}}|\'\'\'.*?\'{{3,5}}|{_ONE_LINE_STRING}|[^,\]}}#\r\n]++', re.DOTALL
)


def parse(text: str, tables: Sequence[Keys]) -> Document:
    try:
        data = tomli.loads(text.removeprefix("\ufeff"), parse_float=uninterpreted)
    except tomli.TOMLDecodeError as error:
        raise ConfigError(f"It is not valid TOML: {error}. {advice_at(error.doc, error.pos)}") from None
    except ValueError:
        raise ConfigError("It has a number with thousands of digits. Put that in quotes.") from None
    document = Document(text, data, _FILLER)
    walk = _Walk(document, depth=max(map(len, tables)) + 2)
    table: Keys = ()
    position = document.skip(0)
    while position < len(text):
        if text[position] == "[":
            brackets = 2 if text.startswith("[[", position) else 1
            table, last_key = walk.keys(document.skip(position + brackets))
            position = document.skip(last_key.end) + brackets
        else:
            position = walk.pair(position, table, is_in_braces=False)
        position = document.skip(position)
    return document


class _Walk:
    def __init__(self, document: Document, depth: int) -> None:
        self._document, self._text, self._depth = document, document.text, depth

    def keys(self, position: int) -> tuple[Keys, Span]:
        keys = []
        while True:
            span = self._token(_KEY, position)
            key = self._document[span]
            keys.append(tomli.loads(f"key = {key}")["key"] if key[0] in "\"'" else key)
            position = self._document.skip(span.end)
            if self._text[position] != ".":
                return tuple(keys), span
            position = self._document.skip(position + 1)

    def pair(self, position: int, table: Keys, is_in_braces: bool) -> int:
        keys, last_key = self.keys(position)
        keys = (*table[: self._depth], *keys)
        start = self._document.skip(self._document.skip(last_key.end) + 1)
        end, items = self._value(start, keys)
        if len(keys) <= self._depth:
            self._document.fields[keys] = Field(position, last_key, Span(start, end), items, is_in_braces)
        return end

    def _value(self, start: int, keys: Keys) -> tuple[int, list[Span]]:
        opening = self._text[start]
        if opening not in "[{":
            return self._token(_SCALAR, start).end, []
        items = []
        position = self._document.skip(start + 1)
        while self._text[position] not in "]}":
            end = self.pair(position, keys, is_in_braces=True) if opening == "{" else self._value(position, keys)[0]
            items.append(Span(position, end))
            position = self._document.after_comma(end)
        return position + 1, items

    def _token(self, pattern: re.Pattern[str], position: int) -> Span:
        match = pattern.match(self._text, position)
        if not match:
            raise ConfigError("It has TOML that mcpsight cannot edit. Put `mcpsight wrap` in by hand.")
        return Span(*match.span())
