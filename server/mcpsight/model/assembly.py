"""The one place that decides which lines are one call, and which only repeat another."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import msgspec

from mcpsight.events import CallEvent, DiagnosisEvent, Event, FindingEvent, RpcEvent, SessionEvent
from mcpsight.log.lines import TimedEvent
from mcpsight.model.calls import UNENDED, Call, call_of, request_of
from mcpsight.model.findings import Finding, finding_of

REMEMBERED = 200_000
"""A repeated line is recognised within at least this many calls. As many open calls are kept."""
_REMEMBERED_SESSIONS = 10_000
CallKey = tuple[str, str | None, str | None]


def key_of(call: Call | CallEvent) -> CallKey:
    """What the start and the end of one call share. A hand-written log has no spans, and may reuse a request's id."""
    return call.server, call.tool_name, call.span_id or call.request_id


class Assembler:
    """Takes events one at a time, in the order of the files."""

    def __init__(self) -> None:
        self._open: dict[CallKey, tuple[float, CallEvent]] = {}
        self._seen: set[int] = set()
        self._seen_before: set[int] = set()
        self._clients: dict[str | None, str] = {}
        """By session. Before 0.3, only a session's own events named its client."""

    def see(self, time: float, event: Event) -> Call | Finding | Event | None:
        """A Call for the end of a call or of a request that counts, a Finding for a finding, or any other event itself.

        None for the start of a call, and for a line that was seen before.
        """
        if type(event) is CallEvent:
            key = key_of(event)
            if event.client is None:
                event.client = self._clients.get(event.session_id)
            if event.direction == "request":
                self._open[key] = time, event
                if len(self._open) > 2 * REMEMBERED:
                    self._open = dict(list(self._open.items())[REMEMBERED:])
                return None
            started = self._open.pop(key, None)
            # Lines with no id at all cannot be told from other calls that ended in the same second.
            if key[2] and self._is_repeat((key, time, event.session_id, event.duration_ms)):
                return None
            return call_of(time, event, started[0] if started else None)
        if self._is_repeat(msgspec.json.encode(event)):
            return None
        if isinstance(event, SessionEvent) and event.client and event.session_id:
            self._clients[event.session_id] = event.client
            if len(self._clients) > 2 * _REMEMBERED_SESSIONS:
                self._clients = dict(list(self._clients.items())[_REMEMBERED_SESSIONS:])
        if isinstance(event, RpcEvent):
            return request_of(time, event) or event
        return finding_of(time, event) if isinstance(event, FindingEvent) else event

    def unended(self) -> list[Call]:
        """The calls whose start was seen, and after it no end."""
        return [call_of(time, event, time) for time, event in self._open.values()]

    def _is_repeat(self, identity: Hashable) -> bool:
        number = hash(identity)
        if number in self._seen or number in self._seen_before:
            return True
        if len(self._seen) >= REMEMBERED:
            self._seen_before, self._seen = self._seen, set()
        self._seen.add(number)
        return False


def settled(calls: Iterable[Call]) -> list[Call]:
    """Joins each unended call with its end, where the two were read apart. In order of their starts."""
    done: list[Call] = []
    waiting: dict[CallKey, Call] = {}
    for call in sorted(calls, key=lambda call: (call.time, call.outcome != UNENDED)):
        if call.outcome == UNENDED:
            waiting[key_of(call)] = call
        else:
            if start := waiting.pop(key_of(call), None):
                call.started, call.start_is_inferred = start.started, False
            done.append(call)
    # The clock may have been set back between a call's start and its end.
    spans = {key_of(call) for call in done if call.span_id} if waiting else set()
    done += [call for key, call in waiting.items() if key not in spans]
    return sorted(done, key=lambda call: (call.started, call.step or 0, call.span_id or ""))


class Assembly(msgspec.Struct):
    """The calls, requests and findings that a set of events describes, each in order of time."""

    calls: list[Call]
    """Tool calls, the unended too."""
    requests: list[Call]
    findings: list[Finding]
    others: list[TimedEvent]


def assemble(entries: Iterable[TimedEvent], calls: Iterable[Call] = ()) -> Assembly:
    """`entries` may be in any order. `calls` are those that were put together before."""
    assembler, calls = Assembler(), list(calls)
    findings: list[tuple[float, FindingEvent]] = []
    diagnoses: defaultdict[tuple[str | None, str | None], list[DiagnosisEvent]] = defaultdict(list)
    others = []
    for entry in sorted(entries, key=lambda entry: entry.time):
        time, event = entry
        seen = assembler.see(time, event)
        if isinstance(seen, Call):
            calls.append(seen)
        elif seen and isinstance(event, FindingEvent):
            findings.append((time, event))
        elif isinstance(seen, DiagnosisEvent):
            diagnoses[seen.session_id, seen.span_id].append(seen)
        elif seen:
            others.append(entry)
    return Assembly(
        settled(call for call in calls + assembler.unended() if not call.method),
        [call for call in calls if call.method],
        [finding_of(time, event, diagnoses.get((event.session_id, event.span_id), ())) for time, event in findings],
        others,
    )
