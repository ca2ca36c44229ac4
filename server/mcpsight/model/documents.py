"""A call, chain or task as JSON: what `calls` and `chains` print, and what the files in chains/ hold."""

import msgspec

from mcpsight.events import FORMAT, Moment
from mcpsight.model.calls import UNENDED, Call
from mcpsight.model.chains import Chain, Step, Task
from mcpsight.model.findings import Finding
from mcpsight.model.notes import notes_on
from mcpsight.settings import Settings
from mcpsight.wording import trace_link

Document = dict[str, object]
"""Only to be written out. Code reads the typed object that it came from."""

_OF_LOG = ("timestamp", "level", "logger", "message", "error_type", "error_message")
_OF_GAP = ("timestamp", "dropped", "reason")
_OF_REQUEST = ("method", "outcome", "duration_ms", "error_type", "error_code", "error_message", "cause", "blame")
_NOT_OF_EVENT = ("started", "time", "start_is_inferred", "method")
_NOT_OF_STEP = ("time", "start_is_inferred", "method", "session_id", "agent_id", "history")


def timestamp(time: float) -> str:
    return Moment(time, 0).timestamp


def call_document(call: Call, settings: Settings | None = None) -> Document:
    """The call's end event as it was recorded, or its start event if it has no end."""
    fields = msgspec.to_builtins(call)
    direction = "request" if call.outcome == UNENDED else "error" if call.is_error else "response"
    for name in (*_NOT_OF_EVENT, *(("outcome", "is_error") if direction == "request" else ())):
        del fields[name]
    heading: Document = {"event": "call", "v": FORMAT, "timestamp": timestamp(call.time), "direction": direction}
    return heading | dict(fields) | _link(call, settings)


def _link(call: Call, settings: Settings | None) -> Document:
    link = settings and trace_link(settings.for_server(call.server).trace_url, call.trace_id)
    return {"trace_url": link} if link else {}


def chain_document(chain: Chain, from_step: int | None = None, settings: Settings | None = None) -> Document:
    """`from_step` leaves out earlier steps. The summary covers them still. `settings` give each step its link."""
    start, failed = chain.started, [call.step for call in chain.failures]
    return {
        "chain_id": chain.chain_id,
        "server": chain.server,
        "session_id": chain.session_id,
        "agent_id": chain.agent_id,
        "summary": {
            "started": timestamp(start),
            "ended": timestamp(chain.ended),
            "total_ms": chain.total_ms,
            "steps": len(chain.steps),
            "tools_used": list(dict.fromkeys(step.call.tool_name for step in chain.steps)),
            "failed_steps": failed,
            "first_failed_step": failed[0] if failed else None,
            "unended": chain.unended,
            "notes": notes_on(chain, str),
        },
        "steps": [
            _step(step, start) | _link(step.call, settings)
            for step in chain.steps
            if from_step is None or (step.call.step or 0) >= from_step
        ],
        "other_calls": [_step(Step(call), start) for call in chain.other_calls],
        "findings": [finding_document(finding) for finding in chain.findings],
        "failed_requests": [_request(request) for request in chain.failed_requests],
        "gaps": [{name: getattr(gap, name) for name in _OF_GAP} for gap in chain.gaps],
    }


def task_document(task: Task, settings: Settings | None = None) -> Document:
    return {
        "task_id": task.task_id,
        "servers": task.servers,
        "summary": {
            "started": timestamp(task.started),
            "total_ms": task.total_ms,
            "steps": len(task.steps),
            "errors": len(task.failures),
        },
        "chains": [chain_document(chain, settings=settings) for chain in task.chains],
    }


def finding_document(finding: Finding) -> Document:
    return {name: value for name, value in msgspec.to_builtins(finding).items() if name != "time"}


def _request(request: Call) -> Document:
    return {"started": timestamp(request.started)} | {name: getattr(request, name) for name in _OF_REQUEST}


def _step(step: Step, start: float) -> Document:
    fields = {name: value for name, value in msgspec.structs.asdict(step.call).items() if name not in _NOT_OF_STEP}
    return fields | {
        "started": timestamp(step.call.started),
        "offset_ms": round((step.call.started - start) * 1000, 3),
        "retry_of": step.retry_of,
        "logged_exception": step.logged_exception,
        "findings": [finding_document(finding) for finding in step.findings],
        "logs": [{name: getattr(log, name) for name in _OF_LOG} for log in step.logs],
    }
