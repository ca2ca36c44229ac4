"""Recorded text, made ready to be read. The templates escape it afterwards."""

import json
import operator
import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Literal

from mcpsight.privacy import printable

# Between letters or emoji a joiner is part of the writing. Anywhere else it could hide something.
_UNUSUAL = re.compile(r"(?P<joiner>(?<=[^\x00-\x7f\u200c\u200d])[\u200c\u200d](?=[^\x00-\x7f\u200c\u200d]))|[^ -~\n\t]")
_EMOJI = range(0x1F000, 0x1FB00)
# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = re.compile(r"\s+|[^\W\u2e80-\U0010ffff]+|[!-/:-@\[-`{-~]+|.")
_LAYOUT = {"n": "\n", "t": "\t", "r\\n": "\n"}

Piece = tuple[Literal["same", "removed", "added"], str]


def readable(text: str) -> str:
    """With invisible characters and direction marks spelled out. Line breaks and joined emoji stay."""

    def shown(match: re.Match[str]) -> str:
        char = match[0]
        is_seen = match["joiner"] or ord(char) in _EMOJI or unicodedata.category(char) == "Zs"
        return char if is_seen else printable(char)

    return text if text.isprintable() else _UNUSUAL.sub(shown, text.replace("\r\n", "\n"))


def laid_out(value: object) -> str:
    """As indented JSON, in which the line breaks of strings are real ones."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return re.sub(r"\\(r\\n|.)", lambda escape: _LAYOUT.get(escape[1], escape[0]), text)


def changed_words(old: str, new: str) -> list[Piece]:
    before, after = _WORD.findall(old), _WORD.findall(new)
    # Most changes are small, and matching takes quadratic time.
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    ending = "".join(after[len(after) - tail :])
    middle = _matched(before[head : len(before) - tail], after[head : len(after) - tail])
    pieces: list[Piece] = [("same", "".join(after[:head])), *middle, ("same", ending)]
    return [(kind, text) for kind, text in pieces if text]


def _shared_start(one: list[str], other: list[str]) -> int:
    return len(list(takewhile(bool, map(operator.eq, one, other))))


def _matched(before: list[str], after: list[str]) -> Iterator[Piece]:
    for change, start, end, new_start, new_end in SequenceMatcher(str.isspace, before, after).get_opcodes():
        was, now = "".join(before[start:end]), "".join(after[new_start:new_end])
        if change == "equal":
            yield "same", now
        else:
            yield "removed", was
            yield "added", now
