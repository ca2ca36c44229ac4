"""Recorded text, made ready to be read. The templates escape it afterwards."""

import json
import re
import unicodedata
from difflib import SequenceMatcher
from typing import Literal

from mcpsight.privacy import printable

# Between letters or emoji a joiner is part of the writing. Anywhere else it could hide something.
_UNUSUAL = re.compile(r"(?P<joiner>(?<=[^\x00-\x7f\u200c\u200d])[\u200c\u200d](?=[^\x00-\x7f\u200c\u200d]))|[^ -~\n\t]")
_EMOJI = range(0x1F000, 0x1FB00)
_WORD = re.compile(r"\s+|[A-Za-z0-9_À-ɏͰ-ӿ]+|.")
_LAYOUT = {"n": "\n", "t": "\t", "r\\n": "\n"}
_MOST_WORDS_COMPARED = 5000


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


def changed_words(old: str, new: str) -> list[tuple[Literal["same", "removed", "added"], str]]:
    before, after = _WORD.findall(old), _WORD.findall(new)
    if max(len(before), len(after)) > _MOST_WORDS_COMPARED:
        return [("removed", old), ("added", new)]
    pieces: list[tuple[Literal["same", "removed", "added"], str]] = []
    for change, start, end, new_start, new_end in SequenceMatcher(str.isspace, before, after, False).get_opcodes():
        was, now = "".join(before[start:end]), "".join(after[new_start:new_end])
        pieces += [("same", now)] if change == "equal" else [("removed", was), ("added", now)]
    return [(kind, text) for kind, text in pieces if text]
