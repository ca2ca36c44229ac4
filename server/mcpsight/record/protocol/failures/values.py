"""Tells a message's own words from the values that it repeats."""

import re
from typing import Any

_MOST_VISITED = 200
_LONGEST_VALUE = 2000
_URL_OR_PATH = r"(?<![\w/\\.~-])(?:\w{2,12}://|[A-Za-z]:\\|[\w.~-]{0,100}/(?=[\w.*]))[^\s\"'<>,;)]*+"
_QUOTED = (
    r"(?<![A-Za-z])'[^'\n]{0,300}'(?![A-Za-z])|\\?\"[^\"\n]{0,300}\"|`[^`\n]{0,300}`|[“‘「«][^\n”’」»]{0,300}[”’」»]"  # noqa: RUF001
)
_VALUE = re.compile(f"{_QUOTED}|{_URL_OR_PATH}")
# In JSON, and in a printed Python dict, the sentence itself stands in quotes.
_SENTENCE_IN_QUOTES = re.compile(
    r"""(["'])(\w{0,12}(?:message|msg|errors?|details?|reason|code|status|description|title|type))\1: ?\[?\s*"""
    r"""(?:"((?:[^"\\]|\\.)*+)"?|'([^']*+)'|(\d+))|": ?\[\s*"([^"]{1,200}\.)\""""
    r"""|\(\d{3,4}, b?(?:"([^"]*+)"|'([^']*+)')""",
    re.IGNORECASE,
)


def values_in(arguments: Any) -> list[str]:
    """The first strings and numbers among the arguments, as text."""
    pending, found = [arguments], []
    for value in pending:
        if isinstance(value, dict | list):
            members = value.values() if isinstance(value, dict) else value
            pending += [member for member, _ in zip(members, range(_MOST_VISITED - len(pending)), strict=False)]
        elif value is not None and not isinstance(value, bool) and value != "":
            found.append(str(value)[:_LONGEST_VALUE])
    return found


def repeats(text: str, value: str) -> bool:
    """Whether `value` stands in `text`, other than as a part of a word."""
    return _without(text, value) != text


def own_words(text: str, values: list[str], gap: str = " ") -> str:
    """`text` without the given values, and without what is quoted or looks like a path or a URL."""
    text = _SENTENCE_IN_QUOTES.sub(lambda found: f" {found[2] or ''}: {found[found.lastindex or 0]} ", text)
    text = _VALUE.sub(gap, text)
    for value in sorted(values, key=len, reverse=True):
        text = _without(text, value, gap)
    return text


def _without(text: str, value: str, gap: str = " ") -> str:
    if value not in text:
        return text
    first, *others = text.split(value)
    pieces = [first]
    for after in others:
        within_a_word = _joins(pieces[-1][-1:], value[0]) or _joins(value[-1], after[:1])
        pieces.append((value if within_a_word else gap) + after)
    return "".join(pieces)


def _joins(before: str, after: str) -> bool:
    pair = before + after
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
