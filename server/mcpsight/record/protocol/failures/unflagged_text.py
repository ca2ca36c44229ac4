"""Whether a plain text is an error message, and not content that speaks of errors."""

import re
from functools import cache, lru_cache
from typing import Literal

from mcpsight.record.protocol.failures.tool_kinds import ToolKind
from mcpsight.record.protocol.failures.words import alternatives, words_for

Reading = Literal["error", "doubtful", "content"]

_LONGEST = 4000
_LONGEST_SENTENCE = 400
_LONGEST_UNEXPLAINED = 600
_OPENING = 200
_TRACEBACK = "traceback (most recent call last)"

# Every error's first line has one of these. Nearly every good answer is passed on this test alone.
_HINT = re.compile(
    r"err|fail|fatal|exception|traceback|n[o']t|no |unable|denied|invalid|un(?:auth|known|supp)|missing|must|requir"
    r"|viola|forbid|limit|exceeded|need to|timed|out of|too many|expired|refused|unavail|bad |^\W*(?:http )?[45]\d\d\b."
    r"|fehler|impossible|please|disabled|panic|wrong|fout|hata|[^\x00-\x7f]"
)
_DECORATION = re.compile(r"(?:#+ result\n|oops\b)?[^\w{]{0,8}")
_GOOD_NEWS = re.compile(
    r"\b(?:no|0|zero|without|any) (?:\w+ )?(?:errors?|failures?|exceptions?)\b|(?<!not )\bsuccess(?!\W{1,3}false)"
    r"|(?<!not )\bsucceeded|(?:\d|tests?|checks?) passed\b|\bpassed\W{1,2}\d|\bus(?:ed|ing)\b.*\binstead\b"
    r"|falling back|\bskipp|nothing to do|[.,;] (?:so )?(?:created|creating|added) |^(?!error).*\b\d+ (?:out )?of \d+\b"
    # A figure, such as "Errors: 0" or "Mean error: 0.03".
    r"|^(?!success|ok)[\w ]+: (?:none|null|false|n/a|[-+]?(?:\d*\.\d+|\d\d?)(?:e-?\d+)? ?%?)\W*(?:$|,)"
)
_LOG_LINE = re.compile(r"^\W{0,3}(?:(?:error|fatal|warn|warning|info|debug)\b|\d{4}-\d\d-\d\d).*", re.MULTILINE)
_STACK = re.compile(r"\n\s+(?:at |File \")|\nLINE \d|validation errors? for |\nCall log:")
# A tool says in these ways that it could not do its own work. People who write about errors seldom open like this.
_OWN_FAILURE = re.compile(
    r"(?:\w+ failed\n+)?(?:error: )?(?:(?:error (?:while )?|(?:failed|unable) to |could ?n.t |cannot )"
    r"(?:read|fetch|retriev|get|extract|search|list|download|access|scrap|quer|look|execut|call|open|pars|find)"
    r"|(?:[\w-]+ ){0,2}(?:api|http|mcp|request) (?:error|failed)|success: false)"
)
_REFUSED_TO_RUN = re.compile(
    r"(?:error: )?(?:security (?:violation|error)|(?:command|execution) (?:timed out|.{0,60}(?:not allowed|blocked)))"
)
_FROM_A_PROGRAM = re.compile(r"(?i)(?:exit|return)(?:ed with)?[ _]?(?:code|status)|traceback|\n\s+at |^\w+Error: ")
# Words of a failure, wherever they stand in a short answer.
_TROUBLE = re.compile(
    r"connection (?:\w+ )?(?:refused|reset|closed|failed|lost)|(?:service|server|database|temporarily|currently) "
    r"(?:is )?(?:unavailable|down)|timed out|(?:failed|unable|need) to (?:connect|authenticate)"
    r"|not (?:configured|initiali[sz]ed|supported|allowed|authorized|enabled)"
    r"|(?:quota|limit|deadline) exceeded|[.,] please (?:see|run|install|try|check)|\bmust (?:be|have)"
)


@cache
def _labelled() -> re.Pattern[str]:
    """Openings that name themselves an error."""
    error = alternatives("error")
    forms = (
        rf"{error}\**(?: ?[:!>\]\n\uff1a]| - |$| ?[(\[][\w .-]{{1,40}}[)\]]:)",
        rf"{error}\** ?\(?(?:code:? )?-?\d{{3,5}}\b(?![-/:]\d)",
        r"error (?:while |when |during |from |occurred)|(?:\w+ )?error (?:in|on|for|with) (?:\S+ ){0,4}\S+:",
        r"error (?!handling in)\w+ing\b[^\n]{0,150}(?::|$)",
        r"(?:an? )?(?:\w+ )?(?:error|exception) (?:has )?occurred|something went wrong|there was an error",
        # "Database error:", "HTTP Error 404", "sqlite3.OperationalError:", "MCP error -32602".
        r"(?!last |latest )(?:[\w.-]{1,30} ){0,3}[\w.]{0,60}(?:error|exception)\**"
        r"(?:(?: \([\w.]+\))?: |(?<=\*)\n| ?\(?\[?-?\d{3,5}\b)",
        r"[\w ]{0,24}?(?:错误|失败|异常|出错|失敗|エラー|오류|실패)(?:しました)?(?: ?[:,\uff1a\uff0c。]|$)",
        r"(?:access|permission) denied|operation not (?:permitted|allowed)|security violation",
        r"e[a-z]{4,12}: [a-z ]+, \w+ '|\[errno -?\d|panic: |exception in thread |(?:\w+\.){2,}\w+exception$",
        r"(?:connect|getaddrinfo) e[a-z_]{4,12}\b|\d+ validation errors? for ",
        r"\{'(?:error': ['\"{]|(?:success|ok)': false|status': 'error')|(?:success|ok): false\nerror: ",
        re.escape(_TRACEBACK),
    )
    return re.compile("|".join(forms))


@cache
def _worded() -> re.Pattern[str]:
    """Openings that make an error only of a short answer."""
    forms = (
        alternatives("could_not"),
        r"(?:[\w'`-]{1,60} ){1,3}(?:failed|timed out)(?:[:.!]|$| with | after | for | due to )",
        r"invalid (?![^:\n]*found)|missing (?:required|param|arg)|unknown (?:\w+ ){0,2}\w+: |unsupported |no such ",
        r"(?:unauthorized|forbidden|bad request|internal server error|service unavailable|too many requests)\b(?! \w)",
        r"(?:api )?rate limit(?:ed| exceeded| reached)|authentication required|not (?:authenticated|authorized)",
        r"bad credentials|connection refused|timeout (?:waiting|after)|not allowed|(?:you )?must (?:provide|specify)",
        r"not (?:connected to|logged in)|you (?:do not|don't) have (?:permission|access)",
        r"(?:http )?[45]\d\d:? (?:client error|server error|bad |unauth|forbidden|not found|too many|internal|service)",
        r"no \w+ (?:provided|specified)\.?$|please (?:provide|specify) (?:an? valid|at least|either)",
        r"(?:\S+ ){1,4}(?:is|are) required\.?$|(?:\S+ ){1,2}(?:(?:must not|cannot) be empty|out of range)",
        r"(?:\S+ ){0,6}(?:\w+_\w+|parameters?|arguments?) (?:is|are) (?:\w+ )?(?:required|missing|invalid)",
        r"\w+_\w+ must |\w+ must be (?:greater|less|between|one of|a valid|positive|at (?:least|most))",
        r"(?:\S+ ){0,3}(?:tool|integration) (?:\S+ )?is (?:disabled|not (?:enabled|configured))",
        r"(?:\S+ ){0,3}\S*(?:key|token|credentials) (?:is |are )?(?:not set|not configured|missing|invalid|expired)",
    )
    return re.compile("|".join(forms))


_MISSING = re.compile(
    r"(?:[^\s:]+ ){0,8}(?:not found|does not exist|doesn't exist)(?:[.:!]|$| (?:in|on|at|for|or) )|no .{1,40} found at "
)


def may_be_error_text(text: str) -> bool:
    return not text.isdigit() and _HINT.search(text[:_OPENING].lower()) is not None


def tells_of_own_failure(text: str) -> bool:
    return _OWN_FAILURE.match(_opening_of(text)) is not None


@lru_cache(maxsize=32)
def reading_of(text: str, kind: ToolKind) -> Reading:
    opening = _opening_of(text)
    first_line = opening.partition("\n")[0]
    is_short = len(text) <= _LONGEST_SENTENCE
    is_one_line = is_short and "\n" not in text.strip()
    is_worded = (is_short or first_line.startswith("failed to ") or text.startswith("#")) and _worded().match(
        first_line
    )
    # For a search, "not found" is an answer.
    is_missing = is_one_line and not kind.searches and _MISSING.match(first_line)
    is_labelled = _labelled().match(opening)
    if words_for("nothing").match(first_line) and not (is_labelled or is_missing):
        return "content"
    if _GOOD_NEWS.search(first_line) or (len(text) > _LONGEST and not opening.startswith(_TRACEBACK)):
        return "content"
    if not (is_labelled or is_missing or is_worded):
        return "doubtful" if is_one_line and _TROUBLE.search(first_line) else "content"
    if kind.runs_code:
        return "content" if _FROM_A_PROGRAM.search(text) else "error" if _REFUSED_TO_RUN.match(opening) else "doubtful"
    if len(set(_LOG_LINE.findall(text.lower()))) > 2:
        return "content"
    if _OWN_FAILURE.match(opening) or _STACK.search(text):
        return "error"
    is_a_document = text.endswith("\n") or "```" in text or ("\n" in text and len(text) > _LONGEST_UNEXPLAINED)
    return "doubtful" if is_a_document else "error"


def _opening_of(text: str) -> str:
    return _DECORATION.sub("", text[:_OPENING].lower().lstrip(), count=1).rstrip()
