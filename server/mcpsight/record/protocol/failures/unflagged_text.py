"""Whether a plain text is an error message, and not content that speaks of errors."""

import re
from functools import cache

from mcpsight.privacy.vocabulary import is_common
from mcpsight.record.protocol.failures.causes import UNKNOWN, reason_for
from mcpsight.record.protocol.failures.tool_kinds import ToolKind
from mcpsight.record.protocol.failures.values import repeats, values_in
from mcpsight.record.protocol.failures.words import alternatives, words_for

_LONGEST = 4000
_LONGEST_SENTENCE = 400
_LONGEST_UNEXPLAINED = 600
_MOST_UNEXPLAINED_LINES = 4
_OPENING = 200
_TRACEBACK = "traceback (most recent call last)"

# Every error's first line has one of these. Nearly every good answer is passed on this test alone.
_HINT = re.compile(
    r"err|fail|fatal|exception|traceback|n[o']t|no |unable|denied|invalid|un(?:auth|known|supp)|missing|must|requir"
    r"|viola|forbid|limit|timed|out of|too many|expired|refused|unavail|bad |[45]\d\d|fehler|impossible"
    r"|please|disabled|panic|wrong|fout|hata|[^\x00-\x7f]"
)
_DECORATION = re.compile(r"(?:#+ result\n|oops\b)?[^\w{]{0,8}")
_GOOD_NEWS = re.compile(
    r"\b(?:no|0|zero|without|any) (?:\w+ )?(?:errors?|failures?|exceptions?)\b|(?<!not )\bsuccess(?!\W{1,3}false)"
    r"|(?<!not )\bsucceeded|(?:\d|tests?|checks?) passed\b|\bpassed\W{1,2}\d"
    r"|^(?!success|ok)\w+\W{1,4}(?:none|null|false|n/a|[\d.]{1,2}\d*%|\d\d?(?:\.\d+)?)\W*(?:$|,)|\bus(?:ed|ing)\b.*\binstead\b"
    r"|falling back|\bskipp|nothing to do|[.,;] (?:so )?(?:created|creating|added) "
    r"|error: [-+±]?(?:\d*\.\d+(?:e-?\d+)?|\d+e-\d+|\d\d?) ?(?:%|°|[a-z]{1,2}$|$)"
    r"|^(?!error).*\b\d+ (?:out )?of \d+\b"
)
_LOG_LINE = re.compile(r"^\W{0,3}(?:(?:error|fatal|warn|warning|info|debug)\b|\d{4}-\d\d-\d\d).*", re.MULTILINE)
_STACK = re.compile(r"\n\s+(?:at |File \")|\nLINE \d|validation errors? for |\nCall log:")
_EXIT_STATUS = re.compile(r"(?:exit|return)(?:ed with)?[ _]?(?:code|status)")
# A tool that relays text says in one of these ways that it could not get it.
_COULD_NOT_READ = re.compile(
    r"(?:error: )?(?:error (?:while )?|(?:failed|unable) to |could ?n.t |cannot )"
    r"(?:read|fetch|retriev|get|extract|search|list|download|access|scrap|quer|look|executing tool|calling tool)"
)
_NOTHING_TO_READ = re.compile(
    r"(?:error: )?(?:(?:file|path|page|note|issue|ticket|message) (?:not found|does not exist)|.*outside .{0,8}allowed)"
)
# How a program tells of its own request. People who write about errors seldom open like this.
_OF_A_REQUEST = re.compile(
    r"(?:error: )?(?:an? (?:\w+ )?error (?:has )?occurred|(?:[\w-]+ ){0,2}(?:api|http|mcp|request) (?:error|failed)"
    r"(?! when)|error \(\w+\):|error \w+ing[ :]|success: false|(?:search|query|translation) (?:error|failed)"
    r"|fetch failed$|(?:connect|getaddrinfo|read) e[a-z_]{4,12}\b|timeout of \d+ms|socket hang up$"
    r"|request timed out|net::err_)"
)
_HEADED_ERROR = re.compile(rf"\w+ failed\n+{_COULD_NOT_READ.pattern}")
_REFUSED_TO_RUN = re.compile(
    r"(?:error: )?(?:security (?:violation|error)|(?:command|execution) (?:timed out|.{0,60}(?:not allowed|blocked)))"
)
_WHAT_FAILED = re.compile(r"(?:unable to|could ?n.t|can.?n.t|can't) ([a-z]+)|([a-z ]+) failed (?:after|for|due)")
_VERDICT = re.compile(r"(?:syntax|grammar|spelling|validation|parse|type|lint|compil\w+) ?error: ")
_TITLE = re.compile(r"Can(?:not|'t) [A-Z][a-z]+ [A-Za-z]+(?: [^:]*)?$")
_NAMES_ITS_SOURCE = re.compile(r"\b(?:file|page|url|content|data|text|document|response)s?\b")
_NO_LETTERS = re.compile(r"[\W_]+")
_HEADING = re.compile(r"(?:Error )?(\d+)\b|(\w+):")
_LOOKED_UP = ("code", "status", "status_code", "word", "term")
_AFTER_A_CODE = r"(?! (?!bad |unauth|forbidden|not found|too many|internal|service|from|whi|when|for|on|at|\w+ing\b)\w)"
_NOT_ABOUT_A_CALL = r"(?!handling|tracking|monitoring|reporting|logging|correcting|checking (?:is|in))"


@cache
def _labelled() -> re.Pattern[str]:
    """Openings that name themselves an error."""
    error = alternatives("error")
    forms = (
        rf"{error}\**(?: ?[:!>\]\n\uff1a]| - |$| ?[(\[][\w .-]{{1,40}}[)\]]:)",
        rf"{error}\** ?\(?(?:code:? )?-?\d{{3,5}}\b(?![-/:]\d){_AFTER_A_CODE}",
        r"error (?:while |when |during |from |occurred|(?:in|on|for|with) (?:\S+ ){0,4}\S+:)",
        rf"error (?:{_NOT_ABOUT_A_CALL}\w+ing\b[^\n]{{0,150}}(?::|$))",
        r"(?:an? )?(?:\w+ )?(?:error|exception) (?:has )?occurred|something went wrong|there was an error",
        # "Database error:", "HTTP Error 404", "sqlite3.OperationalError:", "MCP error -32602".
        r"(?!(?:last|latest|standard|std|mean|max|total|expected|common|known|relative|absolute|margin|training)\b)"
        r"(?!error \d)(?:[\w.-]{1,30} ){0,3}[\w.]{0,60}(?:error|exception)\**"
        r"(?:: (?![\d.]+%?$|0\.)|: [45]\d\d$| ?\(?\[?-?\d{3,5}\b)",
        r"[\w ]{0,24}?(?:错误|失败|异常|出错|失敗|エラー|오류|실패)(?:しました)?(?: ?[:,\uff1a\uff0c。]|$)",
        r"(?:access|permission) denied|operation not (?:permitted|allowed)|security violation",
        r"e[a-z]{4,12}: [a-z ]+, \w+ '|\[errno -?\d|panic: |exception in thread |(?:\w+\.){2,}\w+exception$",
        r"\d+ validation errors? for ",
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
        r"invalid (?![^:\n]*found)|missing (?:required|param|arg)|(?:unknown|unsupported) (?:\w+ ){0,2}\w+: ",
        r"no such (?!\w+ are)",
        r"(?:unauthorized|forbidden|bad request|internal server error|service unavailable|too many requests)\b(?! \w)",
        r"(?:api )?rate limit(?:ed| exceeded| reached)|authentication required|not (?:authenticated|authorized)",
        r"not (?:connected to|logged in)|you (?:do not|don't) have (?:permission|access)|bad credentials",
        r"(?:http )?[45]\d\d:? (?:client error|server error|bad |unauth|forbidden|not found|too many|internal|service)",
        r"(?:\S+ ){1,4}(?:is|are) required\.?$|no \w+ (?:provided|specified)\.?$|connection refused",
        r"(?:\S+ ){1,6}(?:parameters?|arguments?) (?:is|are) (?:\w+ )?(?:required|missing|invalid)\b",
        r"please (?:provide|specify) (?:an? valid|at least|either)",
        r"\w+_\w+ (?:\S+ ){0,4}(?:is|are) (?:invalid|required)",
        r"(?:\S+ ){0,3}(?:tool|integration) (?:\S+ )?is (?:disabled|not (?:enabled|configured))",
        r"(?:\S+ ){1,2}(?:(?:must not|cannot) be empty|out of range)|\w+_\w+ must (?:be|contain|have) ",
        r"\w+ must be (?:greater|less|between|one of|a valid|positive|at (?:least|most))",
        r"(?:\S+ ){0,3}\S*(?:key|token|credentials) (?:is |are )?(?:not set|not configured|missing|invalid|expired)",
    )
    return re.compile("|".join(forms))


_MISSING = re.compile(r"(?:[^\s:]+ ){0,8}(?:not found|does not exist|doesn't exist)(?:[.:!]|$| (?:in|on|at|for|or) )")


def may_be_error_text(text: str) -> bool:
    return _HINT.search(text[:_OPENING].lower()) is not None


def _opening_of(text: str) -> str:
    return _DECORATION.sub("", text[:_OPENING].lower().lstrip(), count=1).rstrip()


def is_error_text(text: str, kind: ToolKind, arguments: object) -> bool:
    opening = _opening_of(text)
    first_line = opening.partition("\n")[0]
    is_labelled = _labelled().match(opening) is not None
    if not (is_labelled or _is_error_sentence(text, first_line, kind)) or _GOOD_NEWS.search(first_line):
        return False
    if len(text) > _LONGEST and not opening.startswith(_TRACEBACK):
        return False
    values = values_in(arguments)
    if is_what_was_sent(text, arguments) or len(set(_LOG_LINE.findall(text.lower()))) > 2:
        return False
    if not is_labelled and (kind.only_reads or kind.composes) and _is_everyday_speech(first_line, kind, values):
        return False
    if kind.runs_code:
        return _REFUSED_TO_RUN.match(opening) is not None and not _EXIT_STATUS.search(text.lower())
    is_relayed = kind.relays_raw_text or kind.relays_writing or (kind.may_relay and not kind.searches)
    if is_relayed and not (
        _HEADED_ERROR.match(opening) or _may_be_the_tools_own(first_line, is_labelled, kind, values)
    ):
        return False
    if kind.relays_raw_text or kind.relays_writing:
        return is_about_the_request(text, kind, arguments)
    if kind.may_relay and _may_be_what_was_asked_for(text, opening, kind, values):
        return False
    if kind.only_reads and _is_a_document(text, opening):
        return False
    if kind.reports_state and not (_COULD_NOT_READ.match(opening) or _MISSING.match(opening)):
        return is_labelled and not re.match(r"[\w ]{0,40}(?:failed|failure|失败|失敗)", opening)
    if kind.judges and _VERDICT.match(opening):
        return False
    return is_labelled or not kind.judges or _COULD_NOT_READ.match(opening) is not None


def is_what_was_sent(text: str, arguments: object) -> bool:
    """Whether the answer is an argument in another form, or the entry for the word or status that was looked up."""
    if isinstance(arguments, dict):
        codes = [str(value).lower() for name, value in arguments.items() if name.lower() in _LOOKED_UP]
        if (heading := _HEADING.match(text)) and heading[heading.lastindex or 0].lower() in codes:
            return True
    plain = _NO_LETTERS.sub("", text.lower())
    return any(
        len(plain) <= len(value) and plain in _NO_LETTERS.sub("", value.lower()) for value in values_in(arguments)
    )


def _is_everyday_speech(line: str, kind: ToolKind, values: list[str]) -> bool:
    """Such as "Cannot eat gluten" or "Peace talks failed after a day", which tell of nothing that software does."""
    if kind.composes:
        return "failed" not in line and not (_COULD_NOT_READ.match(line) and ":" in line)
    what = _WHAT_FAILED.match(line)
    words = (what[1] or what[2]).split() if what else []
    known = " ".join([*kind.subjects, *values]).lower()
    return not all(is_common(word) or word[:5] in known for word in words)


def _may_be_the_tools_own(line: str, is_labelled: bool, kind: ToolKind, values: list[str]) -> bool:
    """A note or a title can open as an error does. A reader's own error names what it read, or says why it failed."""
    if _OF_A_REQUEST.match(line) or (_COULD_NOT_READ.match(line) and (":" in line or is_labelled)):
        return True
    if any(subject in line for subject in kind.subjects) or any(repeats(line, v.lower()) for v in values if len(v) > 2):
        return True
    if not (is_labelled or all(map(is_common, re.findall("[a-z]+", line)))):
        return False
    is_about_a_source = (is_labelled or line.startswith("failed")) and _NAMES_ITS_SOURCE.search(line) is not None
    return is_about_a_source or reason_for(line, values) is not UNKNOWN


def _is_error_sentence(text: str, first_line: str, kind: ToolKind) -> bool:
    if len(text) > _LONGEST_SENTENCE and not (first_line.startswith("failed to ") or text.startswith("#")):
        return False
    if _TITLE.match(text):
        return False
    if _worded().match(first_line):
        return not words_for("nothing").match(first_line)
    # For a search, "not found" is an answer.
    return not kind.looks_up and "\n" not in text.strip() and _MISSING.match(first_line) is not None


def _may_be_what_was_asked_for(text: str, opening: str, kind: ToolKind, values: list[str]) -> bool:
    """A document has several lines, and a hit has the words that were looked for."""
    first_line = opening.partition("\n")[0]
    if _is_in_a_programs_voice(opening):
        return kind.searches and any(opening.startswith(value.lower()) for value in values if len(value) > 4)
    if any(re.match(r"(?:select|with|insert|update|delete|create|alter)\s", value.lower()) for value in values):
        return False
    if kind.searches:
        asked = [value.lower() for value in values if len(value) > 3 and not value.startswith("/")]
        if any(re.search(rf"(?<![\w'\"`]){re.escape(value)}", first_line) for value in asked):
            return True
    elif any(len(value) > 2 and repeats(text.partition("\n")[0], value) for value in values):
        return "\n" in text and not _tells_why_not(first_line)
    return "\n" in text


def _is_a_document(text: str, opening: str) -> bool:
    if "\n" not in text or _HEADED_ERROR.match(opening) or _STACK.search(text):
        return False
    is_long = text.endswith("\n") or len(text) > _LONGEST_UNEXPLAINED or text.count("\n") > _MOST_UNEXPLAINED_LINES
    return "```" in text or (is_long and not _is_in_a_programs_voice(opening))


def _is_in_a_programs_voice(opening: str) -> bool:
    return any(form.match(opening) for form in (_COULD_NOT_READ, _OF_A_REQUEST, _HEADED_ERROR))


def _tells_why_not(words: str) -> bool:
    return any(words_for(meaning).search(words) for meaning in ("not_found", "denied", "malformed"))


def is_about_the_request(text: str, kind: ToolKind, arguments: object) -> bool:
    """Stored text ends in a line break or has several lines, and knows nothing of the call that reads it."""
    opening, values = _opening_of(text), values_in(arguments)
    if not kind.relays_raw_text and not kind.searches and _OF_A_REQUEST.match(opening) and "\n\n" not in text:
        return not text.endswith("\n")
    if "\n" in text:
        is_brief = text.count("\n") == 1 and not text.endswith("\n") and _COULD_NOT_READ.match(opening) is not None
        return not kind.relays_raw_text and (is_brief or _HEADED_ERROR.match(opening) is not None)
    if _COULD_NOT_READ.match(opening) and not (kind.relays_raw_text and kind.looks_up):
        return True
    if _NOTHING_TO_READ.match(opening) and not kind.looks_up:
        return True
    # What a search finds repeats the words that were looked for.
    subjects = [value for value in values if len(value) > 2 and (value.startswith("/") or not kind.looks_up)]
    if any(repeats(text, subject) for subject in subjects):
        return _tells_why_not(opening)
    if kind.relays_raw_text or not _labelled().match(opening) or opening.startswith("access denied"):
        return False
    return any(words_for(meaning).search(opening) for meaning in ("credentials", "rate_limited", "malformed"))
