"""Picks, from the events of one imported file, those that the home does not hold yet."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from mcpsight.events import AboutCall, CallEvent, Event, FindingEvent, RpcEvent, SessionEvent, ToolsEvent
from mcpsight.importers.happenings import LONGEST_CALL, Span
from mcpsight.importers.playing import Step
from mcpsight.importers.recorded import Recorded, Sighting, time_of

_REQUESTS_KEPT = frozenset({"resources/read", "prompts/get"})
_KEPT_UNLESS_OK = frozenset({"initialize", "tools/list"})


class ImportCounts(msgspec.Struct):
    files: int = 0
    calls: int = 0
    failed: int = 0
    already_recorded: int = 0


class News:
    def __init__(self, recorded: Recorded, counts: ImportCounts, now: float) -> None:
        self.has_left_some = False
        """Whether a later import may add more, even if the file stays as it is."""
        self._recorded, self._counts, self._now = recorded, counts, now
        self._new_calls: dict[str | None, Sighting] = {}
        """By span, while they are open."""
        self._just_ended: dict[str | None, Sighting] = {}
        self._context: defaultdict[str | None, list[Event]] = defaultdict(list)
        """By session: who took part, and the tools. They are worth writing only beside something new."""
        self._live: dict[str, Sighting] = {}
        """By server: the last of its calls that a tap recorded."""

    def among(self, step: Step) -> Iterator[Event]:
        self._just_ended.clear()
        for event in step.events:
            if isinstance(event, ToolsEvent) or (isinstance(event, SessionEvent) and event.phase == "identity"):
                self._context[event.session_id].append(event)
            elif self._is_new(event, step):
                for earlier in self._context.pop(event.session_id, ()):
                    if self._is_first_sighting(self._beside_live(earlier)):
                        yield earlier
                yield self._beside_live(event)

    def _is_new(self, event: Event, step: Step) -> bool:
        if isinstance(event, CallEvent):
            return self._starts_anew(event, step.span) if event.direction == "request" else self._ends_anew(event)
        if isinstance(event, FindingEvent) and event.span_id:
            sighting = self._new_calls.get(event.span_id) or self._just_ended.get(event.span_id)
            if sighting:
                _join(event, sighting.start)
            return sighting is not None
        if isinstance(event, RpcEvent) and (
            event.method in _REQUESTS_KEPT or (event.method in _KEPT_UNLESS_OK and event.outcome != "ok")
        ):
            return self._is_first_sighting(self._beside_live(event), step.span)
        return isinstance(event, FindingEvent) and self._is_first_sighting(self._beside_live(event))

    def _starts_anew(self, start: CallEvent, span: Span) -> bool:
        if span.is_unended:
            # It may be waiting for permission, and a tap may yet record it.
            if self._now - span.latest < LONGEST_CALL:
                self.has_left_some = True
                return False
            span = msgspec.structs.replace(span, latest=span.latest + LONGEST_CALL)
        sighting = self._recorded.claim_call(start, span, self)
        if sighting is None:
            self._new_calls[start.span_id] = sighting = self._recorded.add(time_of(start), start, self)
            sighting.start = start
            return True
        if sighting.source is None:
            self._live[start.server] = sighting
        if sighting.start:
            self._new_calls[start.span_id] = sighting
        else:
            self._counts.already_recorded += 1
        return False

    def _ends_anew(self, end: CallEvent) -> bool:
        sighting = self._new_calls.pop(end.span_id, None)
        if sighting is None:
            return False
        self._just_ended[end.span_id] = msgspec.structs.replace(sighting)
        _join(end, sighting.start)
        sighting.start = None
        self._counts.calls += 1
        self._counts.failed += bool(end.is_error)
        return True

    def _is_first_sighting(self, event: Event, span: Span | None = None) -> bool:
        time = time_of(event)
        if self._recorded.claim(event, span or Span(time, time), self):
            return False
        self._recorded.add(time, event, self)
        return True

    def _beside_live(self, event: Event) -> Event:
        """What only the client saw belongs with the calls around it that a tap recorded."""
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
