"""Picks, from the events of one imported file, those that the home does not hold yet."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from mcpsight.events import AboutCall, CallEvent, Event, FindingEvent, RpcEvent, SessionEvent, ToolsEvent
from mcpsight.importers.happenings import LONGEST_CALL, TimeRange
from mcpsight.importers.playing import EventBatch
from mcpsight.importers.recorded import KnownEvent, KnownEvents, time_of

_REQUESTS_KEPT = frozenset({"resources/read", "prompts/get"})
_KEPT_UNLESS_OK = frozenset({"initialize", "tools/list"})


class ImportCounts(msgspec.Struct):
    files: int = 0
    calls: int = 0
    failed: int = 0
    already_recorded: int = 0


class NewEvents:
    def __init__(self, recorded: KnownEvents, counts: ImportCounts, now: float) -> None:
        self.is_incomplete = False
        """Whether a later import may add more, even if the file stays as it is."""
        self._recorded, self._counts, self._now = recorded, counts, now
        self._new_calls: dict[str | None, KnownEvent] = {}
        """The open calls, by span id."""
        self._just_ended: dict[str | None, KnownEvent] = {}
        self._context: defaultdict[str | None, list[Event]] = defaultdict(list)
        """By session: its identity and tools events, which are written only along with a new call or finding."""
        self._live: dict[str, KnownEvent] = {}
        """By server: the last call that a tap recorded too."""

    def among(self, step: EventBatch) -> Iterator[Event]:
        self._just_ended.clear()
        for event in step.events:
            if isinstance(event, ToolsEvent) or (isinstance(event, SessionEvent) and event.phase == "identity"):
                self._context[event.session_id].append(event)
            elif self._is_new(event, step):
                for earlier in self._context.pop(event.session_id, ()):
                    if self._is_unknown(self._with_taps_names(earlier)):
                        yield earlier
                yield self._with_taps_names(event)

    def _is_new(self, event: Event, step: EventBatch) -> bool:
        if isinstance(event, CallEvent):
            return self._is_new_start(event, step.span) if event.direction == "request" else self._is_new_end(event)
        if isinstance(event, FindingEvent) and event.span_id:
            known = self._new_calls.get(event.span_id) or self._just_ended.get(event.span_id)
            if known:
                _join(event, known.start)
            return known is not None
        if isinstance(event, RpcEvent) and (
            event.method in _REQUESTS_KEPT or (event.method in _KEPT_UNLESS_OK and event.outcome != "ok")
        ):
            return self._is_unknown(self._with_taps_names(event), step.span)
        return isinstance(event, FindingEvent) and self._is_unknown(self._with_taps_names(event))

    def _is_new_start(self, start: CallEvent, span: TimeRange) -> bool:
        if span.is_unended:
            # The call may be waiting for permission, and a tap may yet record it.
            if self._now - span.latest < LONGEST_CALL:
                self.is_incomplete = True
                return False
            span = msgspec.structs.replace(span, latest=span.latest + LONGEST_CALL)
        known = self._recorded.claim_call(start, span, self)
        if known is None:
            self._new_calls[start.span_id] = known = self._recorded.add(time_of(start), start, self)
            known.start = start
            return True
        if known.source is None:
            self._live[start.server] = known
        if known.start:
            self._new_calls[start.span_id] = known
        else:
            self._counts.already_recorded += 1
        return False

    def _is_new_end(self, end: CallEvent) -> bool:
        known = self._new_calls.pop(end.span_id, None)
        if known is None:
            return False
        self._just_ended[end.span_id] = msgspec.structs.replace(known)
        _join(end, known.start)
        known.start = None
        self._counts.calls += 1
        self._counts.failed += bool(end.is_error)
        return True

    def _is_unknown(self, event: Event, span: TimeRange | None = None) -> bool:
        time = time_of(event)
        if self._recorded.claim(event, span or TimeRange(time, time), self):
            return False
        self._recorded.add(time, event, self)
        return True

    def _with_taps_names(self, event: Event) -> Event:
        """Gives an event that only the client saw the server name and agent id of the calls that a tap recorded."""
        if live := self._live.get(event.server):
            event.server = live.server
            if isinstance(event, AboutCall | SessionEvent):
                event.agent_id = live.agent_id or event.agent_id
        return event


def _join(event: AboutCall, start: CallEvent | None) -> None:
    """An earlier import may have written the start, when the call had another place in its chain."""
    if start:
        event.trace_id, event.span_id = start.trace_id, start.span_id
        event.chain_id, event.step = start.chain_id, start.step
