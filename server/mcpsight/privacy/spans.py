"""Stretches of a text, and the text without them."""

import re
from collections.abc import Iterable

MASK = "***"
Span = tuple[int, int]


def matches(patterns: Iterable[re.Pattern[str]], text: str) -> list[Span]:
    """Where a pattern has groups, the span is that of the last group that took part."""
    return [match.span(match.lastindex or 0) for pattern in patterns for match in pattern.finditer(text)]


def occurrences_in(text: str, values: Iterable[str]) -> list[Span]:
    return [match.span() for value in values if value in text for match in re.finditer(re.escape(value), text)]


def hide(text: str, spans: Iterable[Span], limit: int) -> str:
    """`text` up to `limit`, without the spans. Cutting after the search leaves no half of a secret."""
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start >= limit:
            break
        if start == end:
            continue
        if not pieces or text[position:start].strip(" "):
            pieces += [text[position:start], MASK]
        position = max(position, end)
    pieces.append(text[position:limit])
    return "".join(pieces) + ("…" if len(text) > max(limit, position) else "")
