"""Tells one chain step by step, from its events. `chains`, `ui`, `mcp` and the files in chains/ all show this."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from mcpsight.events import CallEvent, DiagnosisEvent, FindingEvent, LogEvent, Moment
from mcpsight.log.lines import TimedEvent
from mcpsight.query.database import Row
from mcpsight.query.old_report import NEARBY_SECONDS, described

_OF_CALL = (
    "step server tool_name chain_id span_id trace_id request_id duration_ms content_length waited args_shape args_hash "
    "arguments result error_type error_code error_message invalid_fields nearest_tool"
)
_MOST_SHOWN = 200
_MOST_NOTES = 5
_OF_LOG = ("timestamp", "level", "logger", "message", "error_type", "error_message")


def story(chain_id: str, entries: Sequence[TimedEvent]) -> Row | None:
    """`entries` are in order of time, and may include the same agent's other chains. None without a call."""
    calls = _calls(entries)
    steps = sorted((call for call in calls if call["chain_id"] == chain_id), key=lambda call: call["step"] or 0)
    if not steps:
        return None
    start, end = min(step["start"] for step in steps), max(step["end"] for step in steps)
    others = [call for call in calls if call["chain_id"] != chain_id and call["start"] <= end and call["end"] >= start]
    first = next(event for _, event in entries if isinstance(event, CallEvent) and event.chain_id == chain_id)
    for call in calls:
        call["offset_ms"] = round((call.pop("start") - start) * 1000, 3)
        del call["end"]
    _mark_retries(steps)
    failed = [step["step"] for step in steps if step["is_error"]]
    return {
        "chain_id": chain_id,
        "server": first.server,
        "session_id": first.session_id,
        "agent_id": first.agent_id,
        "summary": {
            "started": Moment(start, 0).timestamp,
            "ended": Moment(end, 0).timestamp,
            "total_ms": round((end - start) * 1000, 3),
            "steps": len(steps),
            "tools_used": list(dict.fromkeys(step["tool_name"] for step in steps)),
            "failed_steps": failed,
            "first_failed_step": failed[0] if failed else None,
            "unended": sum(step["outcome"] == "unended" for step in steps),
            "notes": list(islice(_notes(steps), _MOST_NOTES)),
        },
        "steps": steps,
        "other_calls": sorted(others, key=lambda call: call["offset_ms"]),
        "findings": _attach(entries, steps, first.session_id, start, end),
    }


def around(told: Row, step: Row) -> tuple[list[Row], int]:
    """As many calls as a person can look at, near `step` and in order of time; and how many there are in all."""
    calls = sorted([*told["steps"], *told["other_calls"]], key=lambda call: call["offset_ms"])
    place = next(place for place, call in enumerate(calls) if call is step)
    start = max(0, min(place - _MOST_SHOWN // 2, len(calls) - _MOST_SHOWN))
    return calls[start : start + _MOST_SHOWN], len(calls)


def _calls(entries: Iterable[TimedEvent]) -> list[Row]:
    calls: dict[object, Row] = {}
    for time, event in entries:
        if isinstance(event, CallEvent):
            key = event.chain_id, event.span_id or event.step
            seconds = (event.duration_ms or 0) / 1000
            start = calls[key]["start"] if key in calls else time - seconds
            calls[key] = {name: getattr(event, name) for name in _OF_CALL.split()} | {
                "outcome": event.outcome or "unended",
                "is_error": bool(event.is_error),
                "started": Moment(start, 0).timestamp,
                "start": start,
                "end": start + seconds,
                "retry_of": None,
                "findings": [],
                "logs": [],
            }
    return list(calls.values())


def _attach(
    entries: Sequence[TimedEvent], steps: list[Row], session: str | None, start: float, end: float
) -> list[Row]:
    """Gives each step its findings and logs. Returns the session's findings near that time that name no call."""
    by_span = {step["span_id"]: step for step in steps if step["span_id"]}
    diagnoses = [event for _, event in entries if isinstance(event, DiagnosisEvent)]
    loose = []
    for time, event in entries:
        if isinstance(event, LogEvent) and event.span_id in by_span:
            by_span[event.span_id]["logs"].append({name: getattr(event, name) for name in _OF_LOG})
        elif isinstance(event, FindingEvent):
            finding = {"anomaly": event.anomaly, "severity": event.severity} | described(event, diagnoses)
            if event.span_id in by_span:
                by_span[event.span_id]["findings"].append(finding)
            elif not event.span_id and event.session_id == session and max(start - time, time - end) <= NEARBY_SECONDS:
                loose.append(finding)
    return loose


def _mark_retries(steps: list[Row]) -> None:
    """A retry calls a tool, or the one that was meant, after its last attempt had come to nothing."""
    unsettled: dict[str | None, Row] = {}
    for step in steps:
        before = unsettled.get(step["tool_name"])
        # A call that began while the other was running cannot be an answer to its failure.
        if before and step["offset_ms"] >= before["offset_ms"] + (before["duration_ms"] or 0) - 1:
            step["retry_of"] = before["step"]
            for name in (before["tool_name"], before["nearest_tool"]):
                if unsettled.get(name) is before:
                    del unsettled[name]
        if step["is_error"] or step["outcome"] == "cancelled":
            unsettled[step["tool_name"]] = unsettled[step["nearest_tool"] or step["tool_name"]] = step


def _notes(steps: list[Row]) -> Iterator[str]:
    """What became of the first failures. Notes hold names and figures only."""
    retries = {step["retry_of"]: step for step in steps if step["retry_of"] is not None}
    told: set[int | None] = set()
    for place, step in enumerate(steps):
        if step["is_error"] and step["step"] not in told:
            attempts = [step]
            while attempts[-1]["step"] in retries and len(attempts) < len(steps):
                attempts.append(retries[attempts[-1]["step"]])
            told.update(attempt["step"] for attempt in attempts)
            yield f"Step {step['step']} {_cause(step)}. {_sequel(attempts, steps[place + 1 :])}"


def _cause(step: Row) -> str:
    tool = step["tool_name"] or "no tool"
    if step["error_type"] == "unknown_tool":
        nearest = f"; the nearest real name is {step['nearest_tool']}" if step["nearest_tool"] else ""
        return f"chose {tool}, a tool that the server does not have{nearest}"
    if step["error_type"] == "invalid_arguments":
        return f"sent {tool} wrong arguments" + (f" ({broken})" if (broken := _broken_rules(step)) else "")
    return f"({tool}) failed with {step['error_type'] or step['outcome']}"


def why_it_failed(call: Row) -> str:
    nearest = call["nearest_tool"] and f"(the nearest real name is {call['nearest_tool']})"
    message = _broken_rules(call) or " ".join((call["error_message"] or "").split())
    return " ".join(filter(None, [message, nearest]))


def _broken_rules(call: Row) -> str:
    return "; ".join(f"{name}: {rule}" for name, rule in (call["invalid_fields"] or {}).items())


def _sequel(attempts: list[Row], later: list[Row]) -> str:
    first, last = attempts[0], attempts[-1]
    if last["outcome"] == "ok":
        changed = " with other arguments" * (last["args_hash"] != first["args_hash"])
        return f"A retry{changed} succeeded at step {last['step']}."
    retried = ""
    if attempts[1:]:
        unchanged = first["args_hash"] and all(each["args_hash"] == first["args_hash"] for each in attempts)
        times = "once" if len(attempts) == 2 else f"{len(attempts) - 1} times"
        retried = f"It was retried {times}{' with the same arguments' if unchanged else ''}, with no success. "
    after = [step for step in later if (step["step"] or 0) > (last["step"] or 0)]
    if not after:
        return f"{retried}The chain ends there."
    more = "1 more step" if len(after) == 1 else f"{len(after)} more steps"
    went_on = f"{retried}The agent went on without its result, for {more}."
    # Steps of one task share an id just as often, so this is only a hint.
    if first["args_shape"] and after[0]["outcome"] == "ok" and after[0]["args_hash"] == first["args_hash"]:
        went_on += (
            f" The same arguments worked in {after[0]['tool_name']}: "
            "if that does the same job, the wrong tool was chosen first."
        )
    return went_on
