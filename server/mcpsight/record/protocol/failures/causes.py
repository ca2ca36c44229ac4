"""Why a request failed, and whose fault that is: from codes and exception classes where there are any, else words."""

import re
from functools import lru_cache
from typing import NamedTuple

from mcpsight.events import Blame, Cause
from mcpsight.record.protocol.failures.values import own_words, repeats
from mcpsight.record.protocol.failures.words import Meaning, words_for

_READ = 1500
_MOST_SENTENCES = 8
_ID = re.compile(r"[0-9]{4,}")
_NAMES_THE_TOOL = re.compile(r"(?<=ing tool )[\w.-]+(?=:|$)")
_SECOND_GUESS = re.compile(r"(?<=found|exist),? or [^.\n]*")
# The tool is about such things, so here they are no cause.
_SUBJECT = re.compile(
    r"\b(?:certificate|permission|redirect|quota|timeout)s?(?= +(?:not found|does not exist))"
    r"|(?:(?<=invalid )|(?<=value for ))(?:permission|redirect|quota|timeout)\b"
)
_SENTENCE_END = re.compile(r"(?<!\.)[.!] |\s*\n\s*|。")

# The long patterns here are compiled on first use, which a session without failures never pays for.
# The ends of exception classes' names, and the system's error codes.
_NAMES: dict[Meaning, str] = {
    "rate_limited": r"RateLimit\w*|Throttl\w+|TooManyRequests\w*",
    "credentials": r"Auth(?:entication)?(?:Error|Exception)|Unauthorized(?:Error|Exception)?|NoCredentials\w*"
    r"|[A-Z_]{2,40}_(?:KEY|TOKEN|SECRET)(?= (?:is )?(?:required|missing))|Missing [A-Z_]{2,40}_(?:KEY|TOKEN|SECRET)",
    "timeout": r"Timeout(?:Error|Exception|Expired)|(?:Read|Connect|Write|Pool)Timeout|TIMEDOUT|TIMED_OUT",
    "upstream": r"Connect(?:ion)?(?:Refused|Reset|Aborted)?(?:Error|Exception)|(?:SSL|Proxy|BrokenPipe|Read)Error"
    r"|Unavailable\w*|RemoteProtocolError|UnknownHostException|gaierror|E(?:CONN[A-Z]+|NOTFOUND|AI_AGAIN|HOSTUNREACH|NETUNREACH|PIPE)",
    "denied": r"Permission(?:Denied)?(?:Error|Exception)|(?:AccessDenied|Forbidden|Security)\w+|EACCES|EPERM|EROFS",
    "conflict": r"(?:FileExists|AlreadyExists|Conflict|UniqueViolation)\w*|EEXIST|ENOTEMPTY|EBUSY",
    "bug": r"(?:Attribute|Name|UnboundLocal|Index|ZeroDivision|Assertion|Recursion|Import|ModuleNotFound|Memory"
    r"|NotImplemented|Reference|Overflow)Error|NoSuch(?:Method|Field)Error|ENOSPC|ENOMEM|EMFILE"
    r"|(?:Null(?:Pointer|Reference)|Class(?:Cast|NotFound)|IndexOutOf(?:Bounds|Range)|ConcurrentModification)Exception",
    "not_found": r"NotFound(?:Error|Exception)?|DoesNotExist|NoSuch[A-Z]\w+|NoResultFound|ENOENT",
    "bad_request": r"(?:IsA|NotA)DirectoryError|(?:IllegalArgument|BadRequest)\w*|EISDIR|ENOTDIR|EINVAL|ENAMETOOLONG",
}
_NAME = "|".join(rf"(?P<{meaning}>(?:{names})\b)" for meaning, names in _NAMES.items())
# Programs also raise these on purpose, so they mean a bug only where the message says nothing else.
_LIKELY_BUG = re.compile(
    r"\b(?:Key|Type|Range|Unicode\w+)Error\b|(?i:internal.(?:server.)?error)"
    r"|^(?:Error[^:]*: )?'\w+'$"  # A KeyError's bare message.
)

_PRINTED_EXCEPTION = r"(?m)^[ |]{0,60}(?:\w{1,60}\.){0,8}([A-Z]\w{0,60}(?:Error|Exception|Timeout))(?:: *(.*)|\s*$)"

_STATUS = (
    r"(?im)\b(?:status|status.?code|code|http(?:/[\d.]+)?|\w*error|returned|responded with|response|failed|failed with)"
    r"\W{1,4}([45]\d\d)(?![\w-]|\.\d| ?(?:ms|bytes|rows|char|sec))|\(([45]\d\d)\)|(?:^|: )([45]\d\d)(?:$|:| [-{])"
    r"|\b([45]\d\d):? (?:client error|server error|bad |unauth|forbidden|not found|conflict|unproc|too many|internal"
    r"|service un|gateway|payment|method not|gone|http)"
)
_BY_STATUS: dict[int, Meaning] = {
    401: "credentials",
    402: "credentials",
    403: "denied",
    404: "not_found",
    407: "credentials",
    408: "timeout",
    409: "conflict",
    410: "not_found",
    412: "conflict",
    423: "conflict",
    429: "rate_limited",
    451: "denied",
    504: "timeout",
}
# Services use these statuses for several things, which only their words tell apart.
_REFINED_BY: dict[Meaning, tuple[Meaning, ...]] = {
    "denied": ("rate_limited", "credentials"),
    "bad_request": ("rate_limited", "credentials", "conflict"),
}
_BY_RPC_CODE: dict[int | None, Meaning] = {-32002: "not_found", -32601: "not_found"}
# Servers send these for anything that they refuse, so the words come first.
_BY_VAGUE_RPC_CODE: dict[int | None, Meaning] = {-32600: "bad_request", -32602: "bad_request", -32700: "bad_request"}
_IN_ORDER: tuple[Meaning, ...] = (
    "rate_limited", "bug", "timeout", "upstream", "credentials", "denied", "conflict", "malformed", "not_found",
    "bad_request",
)  # fmt: skip

_MISSING_THING = re.compile(
    r"(?:no such (?:table|column): |(?:relation|column|table|database) [\"']|(?:or|a) directory(?::|, \w+) ')"
    r"([^\"'\n]{1,500})|\b(?:open|stat) (\S{1,500}): no such file",
    re.IGNORECASE,
)
_MISSING_EQUIPMENT = re.compile(
    r"(?i)NoSuchBucket|\b(?:bucket|queue|database|config\w*(?: file)?) (?:\S+ )?(?:not found|does not exist)"
)
_MISSING_PROGRAM = re.compile(r"(?:sh: (?:line )?(?:\d+: )?|Command ')([\w.-]+)[:'] (?:command )?not found")
_UNREADABLE_JSON = re.compile(r"in JSON at position|JSONDecodeError|: line \d+ column \d+ \(char")
_DATABASE = re.compile(r"(?i)(?:database|sql\w*|query) error: ")
_STATEMENT = re.compile(r"(?i)\s*(?:select|with|insert|update|delete|create|alter|drop)\s")
_BY_POLICY = re.compile(
    r"outside|not (?:allowed|permitted|within|in )|escapes|beyond|disallow|\bonly|violation|traversal|robots|不允许"
)


class Reason(NamedTuple):
    cause: Cause
    blame: Blame
    status: int | None = None
    """The HTTP status that the failure names."""


UNKNOWN = Reason("unknown", "server")


def reason_for(text: str, values: list[str], code: int | None = None, exception: str = "") -> Reason:
    """`values` are the request's own, which the message may repeat."""
    # Python prints a KeyError's message in quotes, even where it is a sentence.
    text = re.sub(r": '([^']* [^']*)'$", r": \1", text) if exception == "KeyError" else _telling_part(text)
    text = _NAMES_THE_TOOL.sub("", text)
    if (program := _MISSING_PROGRAM.search(text)) and not any(program[1] in value for value in values):
        return Reason("bug", "server")
    # Without their ids, a tool's messages are mostly the same few, whose readings are cached.
    words = _ID.sub("0000", own_words(text, [value for value in values if not value.isdigit()]))
    # An HTTP library quotes the status, as in "Client error '404 Not Found'".
    status = code if code and 400 <= code < 600 else _status_in(words) or _status_in(_ID.sub("0000", text))
    meaning = _named_by(exception) or _BY_RPC_CODE.get(code) or _of_status(status, words.lower()) or _named_by(words)
    meaning = meaning or _of_first_sentence(words.lower()) or _BY_VAGUE_RPC_CODE.get(code)
    if meaning is None and (_LIKELY_BUG.match(exception) or _LIKELY_BUG.search(text)):
        meaning = "bug"
    match meaning:
        case "credentials":
            return Reason("denied", "server", status)
        case "denied":
            return Reason("denied", "caller" if _was_denied_for(values, text) else "server", status)
        case "not_found":
            return Reason("not_found", "server" if _misses_its_own(values, text) else "caller", status)
        case "bad_request" | "malformed":
            return Reason("bad_request", "server" if _reads_its_own(values, text) else "caller", status)
        case "conflict":
            return Reason("conflict", "caller", status)
        case "rate_limited" | "timeout" | "upstream" | "bug":
            return Reason(meaning, "server", status)
    # What a database holds against the caller's statement has many wordings.
    return (
        Reason("bad_request", "caller") if _DATABASE.search(words) and any(map(_STATEMENT.match, values)) else UNKNOWN
    )


def logged_exception(log: str, values: list[str]) -> tuple[str, Reason]:
    """The class and reason of the last exception in a server's log that tells a cause."""
    for name, message in reversed(re.findall(_PRINTED_EXCEPTION, log)[-_MOST_SENTENCES:]):
        if (reason := reason_for(message, values, exception=name)) is not UNKNOWN:
            return name, reason
    return "", UNKNOWN


def _telling_part(text: str) -> str:
    """Without stack frames and the statement that failed, whose words are not about the failure."""
    if "Traceback (most recent call last)" in text:
        return next((line for line in reversed(text[-_READ:].splitlines()) if line[:1].strip()), "")
    return re.split(r"\n\s+at |\n\[SQL: |\nLINE \d|\nCall log:|\n#+ Page", text[:_READ].strip(), maxsplit=1)[0]


@lru_cache(maxsize=32)
def _status_in(text: str) -> int | None:
    found = re.search(_STATUS, text)
    return int(found[found.lastindex or 0]) if found else None


def _of_status(status: int | None, words: str) -> Meaning | None:
    if status is None:
        return None
    meaning = _BY_STATUS.get(status, "upstream" if status >= 500 else "bad_request")
    return _said_by(words, _REFINED_BY.get(meaning, ())) or meaning


@lru_cache(maxsize=32)
def _named_by(text: str) -> Meaning | None:
    found = re.search(_NAME, text)
    # Node says ENOENT also of a program that the server needs and cannot start.
    if found is None or (found[0] == "ENOENT" and "spawn " in text):
        return None
    return next(meaning for meaning in _NAMES if meaning == found.lastgroup)


@lru_cache(maxsize=32)
def _of_first_sentence(words: str) -> Meaning | None:
    """Of the first that tells a cause. Later ones give advice, such as to check the key or raise the timeout."""
    if _said_by(words.partition(": ")[0], _IN_ORDER) == "malformed":  # What a validator found may be about anything.
        return "malformed"
    sentences = _SENTENCE_END.split(_SUBJECT.sub("", _SECOND_GUESS.sub("", words)), maxsplit=_MOST_SENTENCES)
    return next(filter(None, (_said_by(sentence, _IN_ORDER) for sentence in sentences)), None)


def _said_by(words: str, meanings: tuple[Meaning, ...]) -> Meaning | None:
    return next((meaning for meaning in meanings if words_for(meaning).search(words)), None)


def _was_denied_for(values: list[str], text: str) -> bool:
    """Whether it is what was asked for that is off limits, and not the server's own account."""
    if _BY_POLICY.search(text.lower()):
        return True
    named = (value for value in values if len(value) > 3 or value.startswith("/"))
    return any(value.startswith("http") or repeats(text, value) for value in named)


def _reads_its_own(values: list[str], text: str) -> bool:
    """Whether what was malformed is a file or a piece of JSON that the request never gave."""
    if _UNREADABLE_JSON.search(text):
        return not any(value.lstrip().startswith(("{", "[")) or value.endswith(".json") for value in values)
    return _MISSING_THING.search(text) is not None and _misses_its_own(values, text)


def _misses_its_own(values: list[str], text: str) -> bool:
    """Whether the missing thing is a file or table that the request never named."""
    missing = _MISSING_THING.search(text)
    if missing is None:
        return _MISSING_EQUIPMENT.search(text) is not None and not any(repeats(text, value) for value in values)
    asked = " ".join(values).lower()
    last_part = re.split(r"[/\\]", (missing[1] or missing[2]).rstrip("/\\"))[-1]
    return not any(word in asked for word in re.findall(r"[^\W_]+", last_part.lower()))
