"""Reads JSON that may have comments and trailing commas."""

import json
import re
from collections.abc import Sequence

from mcpsight.client_configs.document import ANY_KEY, ConfigError, Document, Field, Keys, Span, advice_at, uninterpreted

_DECODER = json.JSONDecoder(parse_int=uninterpreted, parse_float=uninterpreted, parse_constant=uninterpreted)
# No group here or in `toml` repeats possessively: Python before 3.11.5, as in Debian 12, gets that wrong.
_FILLER = re.compile(r"(?:[ \t\r\n\ufeff]+|//[^\r\n]*|/\*.*?\*/)*", re.DOTALL)
# Each runs up to the next thing to blank, its one group. Neither can fail, so neither goes over text twice,
# and each stops after a thousand tokens, which bounds its memory.
_STRING = r'"[^"\\]*(?:\\.?[^"\\]*)*"?'
_CLOSES = r"\s*+[\]}]"
_UP_TO_COMMENT = re.compile(rf'(?s)(?:{_STRING}|[^"/]+|/(?![/*])){{0,1000}}(?:(//[^\r\n]*|/\*.*?\*/)|/\*.*)?')
_UP_TO_TRAILING_COMMA = re.compile(
    rf'(?s)(?:{_STRING}|[^",\[{{]+|[\[{{]\s*,?|,(?!{_CLOSES})){{0,1000}}(,(?={_CLOSES}))?'
)


def parse(text: str, tables: Sequence[Keys]) -> Document:
    """Locates only the entries of `tables`, since the rest of the file can be huge."""
    plain = " " + text[1:] if text.startswith("\ufeff") else text
    for pattern in (_UP_TO_COMMENT, _UP_TO_TRAILING_COMMA):
        plain = pattern.sub(_blanked, plain)
    if not plain.strip():
        return Document(text, {}, _FILLER)
    try:
        data = _DECODER.decode(plain)
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        where, advice = f"line {error.lineno}, column {error.colno}", advice_at(plain, error.pos)
        raise ConfigError(f"It is not valid JSON at {where}: {reason}. {advice}") from None
    if not isinstance(data, dict):
        raise ConfigError("It is not a JSON object. Check that it is the right file.")
    document = Document(text, data, _FILLER, is_plain=plain == text)
    _locate(document, plain, document.skip(0), (), [(*table, ANY_KEY, ANY_KEY) for table in tables])
    return document


def _blanked(match: re.Match[str]) -> str:
    """Positions and line numbers stay as they were."""
    if not match[1]:
        return match[0]
    return match[0][: -len(match[1])] + "\n".join(" " * len(line) for line in match[1].split("\n"))


def _locate(document: Document, plain: str, brace: int, keys: Keys, wanted: list[Keys]) -> int:
    """Notes the wanted fields of one object, and returns its end. Of a repeated key the last counts, as in clients."""
    seen = set()
    position = document.skip(brace + 1)
    while plain[position] != "}":
        key, key_end = _DECODER.raw_decode(plain, position)
        start = document.skip(document.skip(key_end) + 1)
        matching = [pattern[1:] for pattern in wanted if pattern[0] in (key, ANY_KEY)]
        if matching and key in seen:
            document.repeated.append((*keys, key))
        seen.add(key)
        if plain[start] == "{" and any(matching):
            end = _locate(document, plain, start, (*keys, key), [rest for rest in matching if rest])
        else:
            end = _DECODER.raw_decode(plain, start)[1]
        if () in matching:
            items = _items(document, plain, start) if plain[start] == "[" else []
            document.fields[*keys, key] = Field(position, Span(position, key_end), Span(start, end), items, True)
        position = document.after_comma(end)
    return position + 1


def _items(document: Document, plain: str, bracket: int) -> list[Span]:
    items = []
    position = document.skip(bracket + 1)
    while plain[position] != "]":
        items.append(Span(position, _DECODER.raw_decode(plain, position)[1]))
        position = document.after_comma(items[-1].end)
    return items
