"""Stretches of a text, and the text without them."""

import re
from collections.abc import Iterable
from functools import cache

MASK = "***"
Span = tuple[int, int]


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compiled at first use, since most servers' errors need only a few of the patterns."""
    return re.compile(source)


def spans_of(source: str, text: str) -> list[Span]:
    """Where a pattern has groups, the span is that of the last group that took part."""
    return [match.span(match.lastindex or 0) for match in pattern(source).finditer(text)]


def cued_spans(cued_patterns: Iterable[tuple[tuple[str, ...], str]], text: str) -> list[Span]:
    """Runs a pattern only if the text has one of its cues, in any letter case. Looking for a cue costs far less."""
    lowered, spans = text.lower(), []
    for cues, source in cued_patterns:
        for cue in cues:
            if cue in lowered:
                spans += spans_of(source, text)
                break
    return spans


def occurrences_in(text: str, values: Iterable[str]) -> list[Span]:
    spans = []
    for value in values:
        start = text.find(value) if value else -1
        while start >= 0:
            spans.append((start, start + len(value)))
            start = text.find(value, start + len(value))
    return spans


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
