"""Measures a result: is it empty, and how many tokens does it take?"""

import re
from string import ascii_letters
from typing import Any

from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.failures.words import words_for
from mcpsight.record.protocol.messages import Json, canonical, object_at, parsed_or_text

_LONGEST_EMPTY = 300
_COUNTS = re.compile(r"total|count|page|limit|offset|took|time|more|next|cursor|incomplete|success|^ok$|status|size")
_HINT_OF_NOTHING = re.compile(r'\[\]|s": ?null|": ?"No ')
_GOES_ON_TO_A_RESULT = re.compile(r"\w+ (?:error|problem|failure)|.*(?:(?:available|found): [1-9]|similar\w*: \w)")
_ABOUT_THE_LIST = ("message", "object", "type", "request_id", "columns", "meta", "metadata")
_LISTS = re.compile(r"result|item|data|row|match|hit|record|entr|value|file|content")
_IN_WORDS = (ascii_letters + " ").encode()
_SAMPLE = 16_000
_BYTES_PER_TOKEN = 3.3


def is_empty(result: Json, texts: list[str], arguments: object) -> bool:
    content = result.get("content")
    if not texts:
        return not content and _holds_nothing(result.get("structuredContent"), arguments)
    if len(texts[0]) > _LONGEST_EMPTY or len(result["content"]) > 1:
        return False
    text = texts[0].strip()
    if not text:
        return _holds_nothing(result.get("structuredContent"), arguments)
    if text[0] in "[{":
        return (text == "{}" or _HINT_OF_NOTHING.search(text) is not None) and _holds_nothing(
            parsed_or_text(text), arguments
        )
    return text in ("null", "None") or says_nothing_found(text)


def says_nothing_found(text: str) -> bool:
    text = text.lower()
    return words_for("nothing").match(text) is not None and not _GOES_ON_TO_A_RESULT.match(text)


def _holds_nothing(value: Any, arguments: object) -> bool:
    if not isinstance(value, dict) or not value:
        return value in (None, "", [], {}, [[]])
    if len(value) == 1 and isinstance(sentence := value.get("result", value.get("message")), str):
        return not sentence or says_nothing_found(sentence)
    given = list(arguments.values()) if isinstance(arguments, dict) else []
    rest = {key: member for key, member in value.items() if member not in given and not _COUNTS.search(key.lower())}
    lists = [key for key, member in rest.items() if _is_an_empty_list(key, member, arguments)]
    if not lists:
        return False
    # Beside an empty list of results may stand a sentence about it, but nothing that is itself a result.
    if any(_LISTS.search(key.lower()) for key in lists):
        return not any(member for key, member in rest.items() if key not in (*lists, *_ABOUT_THE_LIST))
    return not any(rest.values())


def _is_an_empty_list(key: str, member: Any, arguments: object) -> bool:
    if _LISTS.search(key.lower()) and isinstance(member, dict) and member:
        return _holds_nothing(member, arguments)
    return (member in ([], "") or (member is None and key == "results")) and not key.startswith(("err", "warn"))


def tokens_in(ending: Ending, texts: list[str]) -> int:
    """An estimate of what reaches the model as text. `structuredContent` counts only where there is no other."""
    result, size = ending.result or {}, ending.size or 0
    blocks = [object_at(block) for block in result["content"]] if isinstance(result.get("content"), list) else []
    if not ending.whole and not any("data" in block or "blob" in object_at(block, "resource") for block in blocks):
        return round(size / _BYTES_PER_TOKEN / (2 if texts and "structuredContent" in result else 1))
    embedded = [text for block in blocks if isinstance(text := object_at(block, "resource").get("text"), str)]
    if not blocks and "structuredContent" in result:
        embedded = [canonical(result["structuredContent"]).decode()]
    return sum(map(_tokens_of, texts + embedded))


def _tokens_of(text: str) -> int:
    """Words take about four letters to a token; digits, marks and other scripts take two bytes or so."""
    sample = text[:: len(text) // _SAMPLE + 1]
    encoded = sample.encode(errors="replace")
    others = len(encoded.translate(None, _IN_WORDS))
    return round(((len(encoded) - others) / 4 + others / 2) * len(text) / max(1, len(sample)))
