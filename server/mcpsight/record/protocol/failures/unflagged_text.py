"""Whether a plain text is an error message, and not content that speaks of errors."""

import re
from functools import cache

from mcpsight.record.protocol.failures.tool_kinds import ToolKind
from mcpsight.record.protocol.failures.values import repeats, values_in
from mcpsight.record.protocol.failures.words import alternatives, words_for

_LONGEST = 4000
_LONGEST_SENTENCE = 400
_OPENING = 200
_TRACEBACK = "traceback (most recent call last)"

# Every error's first line has one of these. Nearly every good answer is passed on this test alone.
_HINT = re.compile(
    r"err|fail|fatal|exception|traceback|n[o']t|no |unable|denied|invalid|un(?:auth|known|supp)|missing|must|requir"
    r"|viola|forbid|limit|timed|out of|too many|expired|refused|unavail|bad |[45]\d\d|fehler|impossible|[^\x00-\x7f]"
)
_DECORATION = re.compile(r"(?:#+ result\n)?[^\w{]{0,8}")
_GOOD_NEWS = re.compile(
    r"\b(?:no|0|zero|without|any) (?:\w+ )?(?:errors?|failures?|exceptions?)\b|\bsuccess(?!\W{1,3}false)"
    r"|\bsucceeded|\bpassed\b"
    r"|^(?!success|ok)\w+\W{1,4}(?:none|null|false|n/a|[\d.]{1,2}\d*%|\d\d?(?:\.\d+)?)\W*(?:$|,)|\binstead\b"
    r"|falling back|\bskipp"
    r"|\b\d+ (?:out )?of \d+\b"
)
_LOG_LINE = re.compile(r"^\W{0,3}(?:error|fatal|warn|warning|info|debug)\b|^\W?\d{4}-\d\d-\d\d", re.MULTILINE)
_EXIT_STATUS = re.compile(r"(?:exit|return)(?:ed with)?[ _]?(?:code|status)")
# A tool that relays text says in one of these ways that it could not get it.
_COULD_NOT_READ = re.compile(
    r"(?:error: )?(?:error (?:while )?|(?:failed|unable) to |could ?n.t |cannot )"
    r"(?:read|fetch|retriev|get|extract|search|list|download|executing tool|calling tool)"
)
_NOTHING_TO_READ = re.compile(r"error: (?:file|path|page|note|issue|ticket|message) (?:not found|does not exist)")
_HEADED_ERROR = re.compile(rf"\w+ failed\n+{_COULD_NOT_READ.pattern}")
_REFUSED_TO_RUN = re.compile(
    r"(?:error: )?(?:security (?:violation|error)|(?:command|execution) (?:timed out|.{0,60}(?:not allowed|blocked)))"
)
_NOT_ABOUT_A_CALL = r"(?!handling|tracking|monitoring|reporting|logging|correcting|checking (?:is|in))"


@cache
def _labelled() -> re.Pattern[str]:
    """Openings that name themselves an error."""
    error = alternatives("error")
    forms = (
        rf"{error}\**(?: ?[:!\]\n\uff1a]| - |$| ?\(?(?:code:? )?-?\d{{3,5}}\b(?![-/:]\d))",
        r"error (?:while |when |during |from |occurred|in \S+ ?(?:tool)?:)",
        rf"error (?:{_NOT_ABOUT_A_CALL}\w+ing\b[^\n]{{0,150}}(?::|$))",
        r"(?:an? )?(?:\w+ )?(?:error|exception) (?:has )?occurred|something went wrong|there was an error",
        # "Database error:", "HTTP Error 404", "sqlite3.OperationalError:", "MCP error -32602".
        r"(?!(?:last|latest|standard|std|mean|max|total|expected|common|known|relative|absolute|margin|training)\b)"
        r"(?:[\w.-]{1,30} ){0,3}[\w.]{0,60}(?:error|exception)\**(?:: (?![\d.]+%?$|0\.)| ?\(?\[?-?\d{3,5}\b)",
        r"[\w ]{0,24}?(?:错误|失败|异常|出错|失敗|エラー|오류|실패)(?:しました)?(?: ?[:,\uff1a\uff0c。]|$)",
        r"(?:access|permission) denied|security violation|e[a-z]{4,12}: [a-z ]+, \w+ '|\[errno -?\d",
        r"\{'(?:error': ['\"{]|(?:success|ok)': false|status': 'error')",
        r"(?:success|ok): false\nerror: ",
        re.escape(_TRACEBACK),
    )
    return re.compile("|".join(forms))


@cache
def _worded() -> re.Pattern[str]:
    """Openings that only a tool's own short sentence may be taken by."""
    forms = (
        alternatives("could_not"),
        r"(?:[\w-]{1,30} ){1,3}(?:failed|timed out)(?:[:.!]|$| with | after | for | due to )",
        r"invalid (?![^:\n]*found)|missing (?:required|param|arg)|(?:unknown|unsupported) (?:\w+ ){0,2}\w+: |no such ",
        r"(?:unauthorized|forbidden|bad request|internal server error|service unavailable|too many requests)\b(?! \w)",
        r"(?:api )?rate limit(?:ed| exceeded| reached)|authentication required|not (?:authenticated|authorized)",
        r"(?:http )?[45]\d\d:? (?:client error|server error|bad |unauth|forbidden|not found|too many|internal|service)",
        r"(?:\S+ ){1,4}(?:is|are) required\.?$|no \w+ (?:provided|specified)\.?$|connection refused",
        r"(?:\S+ ){1,2}(?:(?:must not|cannot) be empty|out of range)|\w+_\w+ must (?:be|contain|have) ",
        r"(?:\S+ ){0,3}\S*(?:key|token|credentials) (?:is |are )?(?:not set|not configured|missing|invalid|expired)",
    )
    return re.compile("|".join(forms))


_MISSING = re.compile(r"(?:[^\s:]+ ){1,8}(?:not found|does not exist|doesn't exist)(?:[.:!]|$| (?:in|on|at|for) )")


def is_error_text(text: str, kind: ToolKind, arguments: object) -> bool:
    opening = text[:_OPENING].lower()
    if not _HINT.search(opening):
        return False
    opening = _DECORATION.sub("", opening.lstrip(), count=1).rstrip()
    first_line = opening.partition("\n")[0]
    is_labelled = _labelled().match(opening) is not None
    if not (is_labelled or _is_error_sentence(text, first_line, kind)) or _GOOD_NEWS.search(first_line):
        return False
    if len(text) > _LONGEST and not opening.startswith(_TRACEBACK):
        return False
    values = values_in(arguments)
    if any(text.strip() in value for value in values) or len(_LOG_LINE.findall(text.lower())) > 2:
        return False
    if kind.runs_code:
        return _REFUSED_TO_RUN.match(opening) is not None and not _EXIT_STATUS.search(text.lower())
    if kind.relays_raw_text or kind.relays_writing:
        return _is_about_the_request(text, opening, kind, values)
    if kind.reports_state and not (_COULD_NOT_READ.match(opening) or _MISSING.match(opening)):
        return is_labelled and not re.match(r"[\w ]{0,40}(?:failed|failure|失败|失敗)", opening)
    return is_labelled or not kind.judges or _COULD_NOT_READ.match(opening) is not None


def _is_error_sentence(text: str, first_line: str, kind: ToolKind) -> bool:
    if len(text) > _LONGEST_SENTENCE and not (first_line.startswith("failed to ") or text.startswith("#")):
        return False
    if _worded().match(first_line):
        return not words_for("nothing").match(first_line)
    # For a search, "not found" is an answer.
    return not kind.looks_up and "\n" not in text.strip() and _MISSING.match(first_line) is not None


def _is_about_the_request(text: str, opening: str, kind: ToolKind, values: list[str]) -> bool:
    """Stored text ends in a line break or has several lines, and knows nothing of the call that reads it."""
    if "\n" in text:
        return not kind.relays_raw_text and _HEADED_ERROR.match(opening) is not None
    if _COULD_NOT_READ.match(opening) and not (kind.relays_raw_text and kind.looks_up):
        return True
    if _NOTHING_TO_READ.match(opening) and not kind.looks_up:
        return True
    # What a search finds repeats the words that were looked for.
    subjects = [value for value in values if len(value) > 2 and (value.startswith("/") or not kind.looks_up)]
    if any(repeats(text, subject) for subject in subjects):
        return words_for("not_found").search(opening) is not None or words_for("denied").search(opening) is not None
    if kind.relays_raw_text or not _labelled().match(opening) or opening.startswith("access denied"):
        return False
    return any(words_for(meaning).search(opening) for meaning in ("credentials", "rate_limited", "malformed"))
