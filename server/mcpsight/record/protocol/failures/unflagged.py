"""Reads a result that says `isError: false`: is it an error all the same?"""

import re
from typing import Any, NamedTuple

from mcpsight.record.protocol.errors import texts_in
from mcpsight.record.protocol.failures.causes import reason_for
from mcpsight.record.protocol.failures.tool_kinds import ToolKind, kind_of, kind_of_call
from mcpsight.record.protocol.failures.unflagged_json import error_in_json
from mcpsight.record.protocol.failures.unflagged_text import may_be_error_text, reading_of, tells_of_own_failure
from mcpsight.record.protocol.failures.values import repeats, values_in
from mcpsight.record.protocol.messages import Json, object_at, parsed_or_text

_MOST_BLOCKS_OF_AN_ERROR = 3
_DEEPEST_GATEWAY = 2
_LONGEST_HEADING = 24
_ENDS = 400
_JSON_HINT = re.compile(
    r'rror|(?:k|ess|ful|ded)": ?false|"[fF]ail|(?:tatus|ode|"cod)": ?"?[45]|msg"|[nN]ot (?:[fF]ound|exist)'
    r'|^{\s*"(?:detail|message|code|result|summary)": ?"'
)
_TEXT_FILE = re.compile(r"(?i)(?!http).*\.(?:txt|md|log|out|err|json|jsonl|ndjson)")
_FAILED_JOB = re.compile(r'(?i)\A[\w ]{0,40}\bfailed\b(?! to)|"stat(?:us|e)": ?"fail|"job_?id"')
_REFUSALS = ("not_found", "denied", "bad_request", "rate_limited")
_NO_LETTERS = re.compile(r"[\W_]+")


class Suspect(NamedTuple):
    error: str
    is_doubtful: bool
    """It may be content, such as a file or a program's output. The same text for other arguments proves it an error."""


def suspect_in(result: Json, texts: list[str], tool: str | None, arguments: object, depth: int = 0) -> Suspect | None:
    """What makes the whole result look like an error, if anything does."""
    structured = result.get("structuredContent")
    if not texts:
        return _in_json(structured, tool, arguments) if structured and not result.get("content") else None
    text = texts[0]
    if text.lstrip()[:2].rstrip() in ("{", '{"', "[", "[{", '["'):
        # An error shows near the start or the end of its JSON, so most answers are never parsed.
        if not _JSON_HINT.search(text if len(text) < 2 * _ENDS else text[:_ENDS] + text[-_ENDS:]):
            return None
        suspect = _in_json_texts(texts, tool, arguments, depth)
    elif len(texts) <= _MOST_BLOCKS_OF_AN_ERROR and may_be_error_text(text):
        reading = reading_of(text, kind_of_call(tool, arguments))
        suspect = None if reading == "content" else Suspect(_first_paragraph(text), reading == "doubtful")
    else:
        return None
    if suspect is None or len(texts) != len(result["content"]) or object_at(structured).get("content") == text:
        return None
    values = values_in(arguments)
    if _is_what_was_sent(text, values):
        return None
    return Suspect(suspect.error, True) if _may_be_quoted(text, suspect.error, values, kind_of(tool)) else suspect


def _in_json_texts(texts: list[str], tool: str | None, arguments: object, depth: int) -> Suspect | None:
    values = [parsed_or_text(text) for text in texts]
    inner = object_at(values[0])
    if len(values) == 1 and isinstance(inner.get("content"), list) and "isError" in inner:
        # A gateway has passed on another server's whole result.
        if inner["isError"] is True:
            return Suspect("\n".join(texts_in(inner)) or "The result says that it failed.", False)
        return suspect_in(inner, texts_in(inner), tool, arguments, depth + 1) if depth < _DEEPEST_GATEWAY else None
    # The Python SDKs send a list as one block for each item.
    return _in_json(values[0] if len(values) == 1 else values, tool, arguments)


def _in_json(value: Any, tool: str | None, arguments: object) -> Suspect | None:
    kind = kind_of_call(tool, arguments)
    error = error_in_json(value, arguments, kind)
    return Suspect(_first_paragraph(error), kind.runs_code) if error else None


def _first_paragraph(text: str) -> str:
    """With its heading, if it has one. What follows an error may be a result, such as the state of a page."""
    end = text.find("\n\n", _LONGEST_HEADING)
    return text if end < 0 else text[:end]


def _is_what_was_sent(text: str, values: list[str]) -> bool:
    long_enough = [value for value in values if 2 * len(value) >= len(text)]
    plain = _NO_LETTERS.sub("", text.lower()) if long_enough else ""
    return any(plain in _NO_LETTERS.sub("", value.lower()) for value in long_enough)


def _may_be_quoted(text: str, error: str, values: list[str], kind: ToolKind) -> bool:
    """The call reads a file, a document, a log or a job's state, and the answer says nothing about reading it."""
    if kind.reports_state and _FAILED_JOB.search(text[:_ENDS]):
        return not tells_of_own_failure(text)
    words = [value for value in values if not value.isdigit()]
    reads_a_file = any(map(_TEXT_FILE.fullmatch, words)) and (kind.reads or len(words) == 1)
    if not (reads_a_file or (kind.quotes and not text.startswith("{"))):
        return False
    if reads_a_file and text.endswith("\n"):
        return True
    if tells_of_own_failure(error) or (
        not kind.searches and any(repeats(error, word) for word in words if len(word) > 2)
    ):
        return False
    # An outage will come again for the next arguments, and be known then. A refusal may not.
    cause = reason_for(error, values).cause
    return cause != "not_found" if reads_a_file else cause not in _REFUSALS or "\n" in text
