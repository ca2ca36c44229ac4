"""Whether a JSON answer is an error, and not a record that holds one."""

import re
from typing import Any

import msgspec

from mcpsight.privacy.json_errors import flattened
from mcpsight.record.protocol.failures.tool_kinds import ToolKind
from mcpsight.record.protocol.failures.unflagged_text import reading_of
from mcpsight.record.protocol.failures.values import values_in
from mcpsight.record.protocol.messages import Json, object_at

_MOST_ITEMS = 100
_DEEPEST = 3
_FLAGS = ("ok", "success", "successful", "succeeded")
_STATUSES = ("status", "statuscode", "httpstatus", "result", "object", "state")
_CODES = ("code", "errorcode", "type", "errortype")
_ERRORS = ("error", "errors", "errormessage", "errormessages", "errmsg")
_SENTENCES = (*_ERRORS, "message", "msg", "reason", "detail", "summary", "statustext")
_PAYLOADS = ("data", "result", "response")
_GOOD_STATES = {"ok", "success", "partial", "partial_success", "completed", "running", "pending", "degraded", "200"}
_NO_ERROR = re.compile(r"(?i)|none|null|ok|success|no error|false|n/a|[-+.\de]+")
# What may stand beside an error without being a result.
_EXPLAINS = re.compile(
    r"err|detail|suggest|hint|help|available|valid|trace|stack|meta|context|request|param|arg|head|option|instruct"
    r"|step|action|tips|example|support|allowed|trouble|recommend|debug|query|input|documentation"
)
# The keys of a program's output, of a log record, and of a job that has run.
_OF_A_RECORD = {"exitcode", "returncode", "exitstatus", "stdout", "stderr", "level", "severity", "conclusion"}
_OF_A_RECORD |= {"createdat", "startedat", "finishedat", "completedat", "updatedat"}
_OF_A_JOB = {"jobid", "taskid", "runid", "buildid", "deploymentid", "executionid", "id", "job", "name"}
_ACHIEVED = re.compile("succe|created|updated|imported|processed|sent")


def error_in_json(value: Any, arguments: object, kind: ToolKind) -> str | None:
    """The error's own sentences and codes. The rest of the answer is left out, since it may be a result."""
    if isinstance(value, dict) and (error := _error_of(value, arguments, kind)):
        return error
    items = _batch_in(value)
    if not 0 < len(items) <= _MOST_ITEMS:
        return None
    asked = values_in(arguments)
    errors = []
    for label, item in items:
        error = _error_of(item, arguments, kind) if isinstance(item, dict) else None
        if not error or any(re.match(r"(?is)\s*select\b.*\berror\b", value) for value in asked):
            return None
        # A batch answers for each thing that was asked. Other lists are rows, which may be about errors.
        if not (
            item.keys() <= {"error", "success", "status"}
            or (not kind.searches and {label, *values_in(item)} & set(asked))
        ):
            return None
        errors.append(error)
    return errors[0]


def _batch_in(value: Any) -> list[tuple[str, Any]]:
    items = value.get("results", value.get("result")) if isinstance(value, dict) else value
    return [("", item) for item in items] if isinstance(items, list) else list(object_at(value).items())


def _fields_of(answer: Json) -> Json:
    return {key.lower().replace("_", "").replace(" ", ""): value for key, value in answer.items()}


def _error_of(answer: Json, arguments: object, kind: ToolKind, depth: int = 0) -> str | None:
    fields = _fields_of(answer)
    states = {str(value).lower() for key in _STATUSES if type(value := fields.get(key)) in (str, int)}
    if any(fields.get(flag) is True for flag in _FLAGS) or states & _GOOD_STATES:
        # A wrapper may say that it succeeded in fetching a service's refusal.
        payload: Json = next((fields[key] for key in _PAYLOADS if isinstance(fields.get(key), dict)), {})
        is_refusal = depth < _DEEPEST and (_http_status(_fields_of(payload)) or payload.get("success") is False)
        return _error_of(payload, arguments, kind, depth + 1) if is_refusal else None
    if fields.keys() & _OF_A_RECORD or (states & {"failed", "failure"} and fields.keys() & _OF_A_JOB):
        return None
    status = _http_status(fields)
    is_explained = any(
        fields.get(key) or object_at(fields, "data").get(key) for key in (*_SENTENCES, "details", "body")
    )
    sentence = _sentence_in(answer) if is_explained else ""
    has_error = any(_is_error(fields.get(key)) for key in _ERRORS)
    if fields.keys() & {"valid", "isvalid"}:  # A check's verdict lists `errors`. With one `error`, the check failed.
        has_error = _is_error(fields.get("error"))
        return sentence if has_error and sentence else None
    is_declared = (
        any(fields.get(flag) is False for flag in _FLAGS) or fields.get("iserror") is True or "error" in states
    )
    if has_error or is_declared or status or (sentence and states & {"failed", "fail", "failure"}):
        if _has_a_result(fields, arguments, is_certain=bool(status and sentence) or (has_error and "error" in states)):
            return None
        # With no sentence, a bad status among other facts describes something else, such as a page or a delivery.
        if not (sentence or is_declared) and fields.keys() - {*_STATUSES, "details", "data", "body", *_ERRORS}:
            return None
        return sentence or (f"status {status}" if status else "The result says that it failed.")
    said = next((text for key in (*_SENTENCES, "result") if isinstance(text := fields.get(key), str) and text), "")
    is_all_it_says = said and not _has_facts(fields, said, arguments)
    # A search that found nothing shows its empty list.
    kind = kind._replace(searches=kind.searches and ([] in fields.values() or "result" in fields))
    return said if is_all_it_says and reading_of(said, kind) == "error" else None


def _http_status(fields: Json) -> str | None:
    codes = [fields.get("status"), fields.get("statuscode"), fields.get("httpstatus")]
    if "message" in fields or "msg" in fields:  # An area or an account has a code too.
        codes += [fields.get("code", fields.get("cod")), object_at(fields, "data").get("status")]
    return next(
        (str(code) for code in codes if type(code) in (str, int) and re.fullmatch(r"[45]\d\d", str(code))), None
    )


def _is_error(value: Any) -> bool:
    """A number is a count or a measurement."""
    if isinstance(value, str):
        return not _NO_ERROR.fullmatch(value.strip())
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        is_said = any(member and isinstance(member, str | list | dict) for member in members)
        is_a_finding = isinstance(value, list) and is_said and "line" in object_at(value[0])  # As a linter lists them.
        return is_said and not is_a_finding and object_at(value).get("code") not in (0, "0", "ok")
    return value is True


def _has_facts(fields: Json, sentence: str, arguments: object) -> bool:
    given = list(object_at(arguments).values())
    others = (value for key, value in fields.items() if key not in _CODES and not _EXPLAINS.search(key))
    return any(value != sentence and value not in given and _holds_data([value]) for value in others)


def _has_a_result(fields: Json, arguments: object, is_certain: bool) -> bool:
    """Whether something was achieved as well, which makes it a partial success."""
    if any(type(count) is int and count > 0 and _ACHIEVED.search(key) for key, count in fields.items()):
        return True
    given = list(object_at(arguments).values())
    return not is_certain and any(
        isinstance(value, list | dict) and value not in given and not _EXPLAINS.search(key) and _holds_data(value)
        for key, value in fields.items()
    )


def _holds_data(value: Any) -> bool:
    if isinstance(value, dict):
        fields = _fields_of(value)
        if any(_is_error(fields.get(key)) for key in _ERRORS) or fields.get("success") is False or _http_status(fields):
            return False
    members = value.values() if isinstance(value, dict) else value
    return any(_holds_data(member) if isinstance(member, dict | list) else member for member in members)


def _sentence_in(answer: Json) -> str:
    text = msgspec.json.encode(answer).decode()
    return "" if (sentence := flattened(text)) is text else sentence
