"""Reads a result that says `isError: false`: is it an error all the same, is it empty, and how large is it?"""

import re
from contextlib import suppress
from string import ascii_letters
from typing import Any

import msgspec

from mcpsight.record.protocol.errors import Ending, texts_in
from mcpsight.record.protocol.failures.tool_kinds import ToolKind, in_view_of
from mcpsight.record.protocol.failures.unflagged_json import error_in_json
from mcpsight.record.protocol.failures.unflagged_text import (
    is_about_the_request,
    is_error_text,
    is_what_was_sent,
    may_be_error_text,
)
from mcpsight.record.protocol.failures.values import values_in
from mcpsight.record.protocol.failures.words import words_for
from mcpsight.record.protocol.messages import Json, canonical, object_at

LONGEST_READ = 16_000
"""Errors and empty answers are short, so a longer text is never looked into."""

_LONGEST_EMPTY = 300
_MOST_BLOCKS_OF_AN_ERROR = 3
_DEEPEST_GATEWAY = 2
_LONGEST_HEADING = 24
_ENDS = 400
_HOLD_JSON = (".json", ".jsonl", ".ndjson", ".log")
_JSON_HINT = re.compile(
    r'rror|k": ?false|succe|"[fF]ail|(?:tatus|ode|"cod)": ?"?[45]|msg"|^{\s*"(?:detail|message|code)"'
)
_ONLY_A_SENTENCE = {"result", "message", "detail"}
_COUNTS = re.compile(r"total|count|page|limit|offset|took|time|more|next|cursor|incomplete|success|^ok$|status|size")
_HINT_OF_NOTHING = re.compile(r'\[\]|s": ?null|": ?"No ')
_GOES_ON_TO_A_RESULT = re.compile(r"\w+ (?:error|problem|failure)|.*(?:(?:available|found): [1-9]|similar\w*: \w)")
_ABOUT_THE_LIST = ("message", "object", "type", "request_id", "columns", "meta", "metadata")
_LISTS = re.compile(r"result|item|data|row|match|hit|record|entr|value|file|content")
_IN_WORDS = (ascii_letters + " ").encode()
_SAMPLE = 16_000
_BYTES_PER_TOKEN = 3.3


def error_in(result: Json, texts: list[str], kind: ToolKind, arguments: object, depth: int = 0) -> str | None:
    """The error's text, if the whole result is plainly one."""
    structured = result.get("structuredContent")
    if not texts:
        return error_in_json(structured, kind, arguments) if structured and not result.get("content") else None
    text = texts[0]
    if text.lstrip()[:2].rstrip() in ("{", '{"', "[", "[{"):
        if not _may_be_an_error(text) or is_what_was_sent(text, arguments):
            return None
        kind = in_view_of(arguments, kind)
        error = _error_in_json_texts(texts, kind, arguments, depth)
        if error and _may_be_stored_json(kind, arguments) and not is_about_the_request(error, kind, arguments):
            return None
    elif len(texts) <= _MOST_BLOCKS_OF_AN_ERROR and may_be_error_text(text):
        kind = in_view_of(arguments, kind)
        error = _first_paragraph(text) if is_error_text(text, kind, arguments) else None
    else:
        return None
    if kind.relays_raw_text and _is_a_files_content(text, structured):
        return None
    return error if len(texts) == len(result["content"]) else None


def _may_be_stored_json(kind: ToolKind, arguments: object) -> bool:
    is_reader = kind.relays_raw_text or kind.relays_writing or kind.may_relay
    return is_reader and any(value.lower().endswith(_HOLD_JSON) for value in values_in(arguments))


def _may_be_an_error(json_text: str) -> bool:
    """An error shows near the start or the end of its JSON, so most answers are never parsed."""
    ends = json_text if len(json_text) < 2 * _ENDS else json_text[:_ENDS] + json_text[-_ENDS:]
    return _JSON_HINT.search(ends) is not None


def _first_paragraph(text: str) -> str:
    """With its heading, if it has one. What follows an error may be a result, such as the state of a page."""
    end = text.find("\n\n", _LONGEST_HEADING)
    return text if end < 0 else text[:end]


def _is_a_files_content(text: str, structured: Any) -> bool:
    return text.endswith("\n") or object_at(structured).get("content") == text


def _error_in_json_texts(texts: list[str], kind: ToolKind, arguments: object, depth: int) -> str | None:
    values = [_parsed(text) for text in texts]
    inner = object_at(values[0])
    if len(values) == 1 and isinstance(inner.get("content"), list) and "isError" in inner:
        # A gateway has passed on another server's whole result.
        if inner["isError"] is True:
            return "\n".join(texts_in(inner)) or "The result says that it failed."
        return error_in(inner, texts_in(inner), kind, arguments, depth + 1) if depth < _DEEPEST_GATEWAY else None
    text, keys = None, [key for key in inner if key != "documentation_url"]
    if len(values) == 1 and len(keys) == 1 and keys[0].lower() in _ONLY_A_SENTENCE:
        text = inner[keys[0]]
    if isinstance(text, str):
        return _first_paragraph(text) if is_error_text(text, kind, arguments) else None
    # The Python SDKs send a list as one block for each item.
    return error_in_json(values[0] if len(values) == 1 else values, kind, arguments)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    return text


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
        return (text == "{}" or _HINT_OF_NOTHING.search(text) is not None) and _holds_nothing(_parsed(text), arguments)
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
