"""Whether a JSON answer is an error, and not a record that holds one."""

import re
from typing import Any

from mcpsight.record.protocol.failures.causes import UNKNOWN, reason_for
from mcpsight.record.protocol.failures.tool_kinds import ToolKind
from mcpsight.record.protocol.failures.values import values_in
from mcpsight.record.protocol.failures.words import words_for
from mcpsight.record.protocol.messages import Json, object_at

_MOST_ITEMS = 100
_FLAGS = ("ok", "success", "successful", "succeeded")
_STATUSES = ("status", "statuscode", "httpstatus", "result", "object")
_SENTENCES: tuple[str, ...] = (
    "error",
    "errors",
    "errormessage",
    "errormessages",
    "errmsg",
    "message",
    "msg",
    "reason",
    "detail",
    "description",
)
_LAST_WORDS = ("details", "cause")
_CODES = ("code", "errorcode", "type", "errortype")
# What may stand beside an error without being a result.
_EXPLAINS = re.compile(
    r"err|detail|suggest|hint|help|available|valid|trace|stack|meta|context|request|param|arg|head|option|instruct"
    r"|step|action|tips|example|support|allowed|trouble|recommend|debug|query|input"
)
_OF_A_PROCESS = {"exitcode", "returncode", "exitstatus", "stdout", "stderr"}
_OF_A_RECORD = {"level", "severity", "createdat", "startedat", "finishedat", "completedat", "updatedat", "conclusion"}
_OF_A_JOB = {"jobid", "taskid", "runid", "buildid", "deploymentid", "executionid", "id", "job", "name"}
# What servers put beside an error to say when and where it happened.
_OF_AN_ENVELOPE = re.compile(r"time|date|ur[il]|path|method|tool|version|kind|title|body|cod|source|retr|instance|stat")
_A_NUMBER = re.compile(r"[-+]?\d*\.\d+(?:e[-+]?\d+)?|\d+e-\d+")
_NO_ERROR = {"", "none", "null", "ok", "success", "no error", "false", "0", "n/a"}


def error_in_json(value: Any, kind: ToolKind, arguments: object) -> str | None:
    """The error's own sentences and codes. The rest of the answer is left out, since it may be a result."""
    if isinstance(value, dict) and (error := _error_of(value, kind, arguments)):
        return error
    items = _batch_in(value)
    if not items or len(items) > _MOST_ITEMS or kind.reports_state or kind.judges:
        return None
    if any(re.match(r"(?is)\s*select\b.*\berror\b", value) for value in values_in(arguments)):
        return None
    asked = set(values_in(arguments)) if not kind.looks_up else set()
    errors = []
    for label, item in items:
        error = _error_of(item, kind, arguments) if isinstance(item, dict) else None
        # A batch answers for each thing that was asked. Other lists are rows, which may be about errors.
        is_only_an_error = error and not kind.relays_raw_text and item.keys() <= {"error", "success", "status"}
        if not error or not (is_only_an_error or asked & {label, *values_in(item)}):
            return None
        errors.append(error)
    return errors[0]


def _batch_in(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [("", item) for item in value]
    if not isinstance(value, dict):
        return []
    if isinstance(results := value.get("results", value.get("result")), list):
        return _batch_in(results)
    return list(value.items())


def _error_of(answer: Json, kind: ToolKind, arguments: object) -> str | None:
    fields = {key.lower().replace("_", "").replace(" ", ""): value for key, value in answer.items()}
    if fields.keys() & _OF_A_PROCESS or fields.keys() & _OF_A_RECORD or any(fields.get(f) is True for f in _FLAGS):
        return None
    states = {str(fields.get(key)).lower() for key in (*_STATUSES, "state") if isinstance(fields.get(key), str | int)}
    sentence = _sentence_in(fields)
    statuses = [fields.get("status"), fields.get("statuscode"), fields.get("httpstatus")]
    # An area or an account has a code too.
    if sentence and ("description" not in fields or _tells_of_trouble(fields)):
        statuses += [fields.get("code", fields.get("cod")), object_at(fields, "data").get("status")]
    http_status = next((str(code) for code in statuses if isinstance(code, str | int) and _is_bad_status(code)), None)
    is_denied = any(fields.get(flag) is False for flag in _FLAGS) or fields.get("iserror") is True
    has_error = _is_error(fields.get("error")) or _is_error(fields.get("errormessage"))
    has_error = has_error or _has_an_error_code(fields, arguments)
    has_errors = _lists_errors(fields.get("errors")) or _lists_errors(fields.get("errormessages"))
    says_failed = "error" in states or (bool(sentence) and bool(states & {"failed", "fail", "failure"}))
    if not (is_denied or has_error or has_errors or says_failed or http_status):
        return None
    is_declared = bool(sentence) and (is_denied or fields.get("status") == "error")
    is_explicit = is_declared or has_errors or (has_error and not _may_be_a_fact(fields))
    if not (is_explicit or _is_refusal(states)) and _is_a_record(fields, states, kind, arguments):
        return None
    is_certain = http_status is not None or (has_error and "error" in states)
    if _is_a_report(fields, states, kind, has_error) or _has_a_result(fields, arguments, is_certain):
        return None
    return (
        ": ".join(filter(None, [http_status and f"status {http_status}", sentence]))
        or "The result says that it failed."
    )


def _has_an_error_code(fields: Json, arguments: object) -> bool:
    """Many APIs answer with a number of their own, which is 0 for a success, and a message."""
    if fields.get("errcode") not in (None, 0, "0"):
        return _is_error(fields.get("errmsg"))
    code = fields.get("code")
    if type(code) is not int or code == 0 or 200 <= code < 400 or str(code) in values_in(arguments):
        return False
    is_bare = {key for key, value in fields.items() if value} <= {"code", "msg", "message"}
    return is_bare and words_for("refusal").search(_sentence_in(fields).lower()) is not None


def _may_be_a_fact(fields: Json) -> bool:
    """As the `error` of a count, a palette or a list of log files is."""
    error = fields.get("error")
    return type(error) is int or (
        isinstance(error, str) and not re.search("[ _]", error) and not _tells_of_trouble(fields)
    )


def _tells_of_trouble(fields: Json) -> bool:
    sentence = _sentence_in({key: fields[key] for key in _SENTENCES if key in fields})
    return reason_for(sentence, []) is not UNKNOWN or words_for("error").search(sentence.lower()) is not None


def _is_a_record(fields: Json, states: set[str], kind: ToolKind, arguments: object) -> bool:
    """Whether it is a payment, a delivery or the like that has a bad status among its other facts."""
    given = values_in(arguments)
    facts = [
        key
        for key, value in fields.items()
        if value and isinstance(value, str | int | float) and str(value) not in given
        if key not in (*_SENTENCES, *_STATUSES, *_CODES, "state", "error")
        if not (_EXPLAINS.search(key) or _OF_AN_ENVELOPE.search(key))
    ]
    return kind.only_reads and len(facts) > (
        0 if (kind.reads and "failed" in states) or type(fields.get("error")) is int else 1
    )


def _is_bad_status(code: str | int) -> bool:
    return re.fullmatch(r"[45]\d\d", str(code)) is not None


def _lists_errors(errors: Any) -> bool:
    """Numbers would be a count of errors."""
    members = errors.values() if isinstance(errors, dict) else errors if isinstance(errors, list) else ()
    return any(member and isinstance(member, str | list | dict) for member in members)


def _is_error(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() not in _NO_ERROR and not _A_NUMBER.fullmatch(value)
    if isinstance(value, dict):
        return any(value.values()) and value.get("code") not in (0, "0", "ok")
    return value is True or (type(value) is int and 400 <= value < 600)


def _is_a_report(fields: Json, states: set[str], kind: ToolKind, has_error: bool) -> bool:
    """Whether the answer rightly tells of something else that failed: a job, a check, a stored record."""
    if states & {"ok", "success", "partial", "partial_success", "completed", "running", "pending", "200"}:
        return True
    is_about_a_job = bool(fields.keys() & _OF_A_JOB)
    if states & {"failed", "failure"} and (kind.reports_state or is_about_a_job):
        return True
    if kind.reports_state and "not found" not in _sentence_in(fields).lower():
        return (is_about_a_job and bool(states)) or not (has_error or "error" in states or _is_refusal(states))
    if kind.judges or fields.keys() & {"valid", "isvalid"}:
        return not (has_error or _is_refusal(states)) or bool(fields.keys() & {"valid", "isvalid"})
    if kind.runs_code:
        return not _is_refusal(states)
    is_a_record = kind.reads and "id" in fields and len(fields.keys() - {"jsonrpc", "success", *_SENTENCES}) > 1
    return is_a_record or (kind.relays_raw_text and "errors" in fields)


def _is_refusal(states: set[str]) -> bool:
    return bool(states & {"401", "403", "429"})


def _has_a_result(fields: Json, arguments: object, is_certain: bool) -> bool:
    """Whether something was achieved as well, which makes it a partial success."""
    if any(type(count) is int and count > 0 and re.search("succe|created|updated|imported|processed|sent", key)
           for key, count in fields.items()):  # fmt: skip
        return True
    if is_certain:
        return False
    given = list(arguments.values()) if isinstance(arguments, dict) else []
    return any(
        isinstance(value, list | dict) and value not in given and not _EXPLAINS.search(key) and _holds_data(value)
        for key, value in fields.items()
    )


def _holds_data(value: Any) -> bool:
    members = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict) and (_is_error(value.get("error")) or value.get("success") is False):
        return False
    return any(_holds_data(member) if isinstance(member, dict | list) else member for member in members)


def _sentence_in(fields: Json, depth: int = 0) -> str:
    parts = [fields[key] for key in _CODES if isinstance(fields.get(key), str)][:1]
    if depth and type(code := fields.get("code", fields.get("status"))) is int:
        parts.append(f"code {code}")
    for key in _SENTENCES:
        value = fields.get(key)
        value = value[0] if isinstance(value, list) and value else value
        if isinstance(value, dict) and depth < 2:
            value = _sentence_in(value, depth + 1)
        if isinstance(value, str) and value:
            parts.append(value)
    if parts:
        parts += [fields[key] for key in _LAST_WORDS if isinstance(fields.get(key), str) and fields[key]]
    return ": ".join(dict.fromkeys(parts))
