"""Exports one signal. Its position is saved only when the receiver has all that lies before it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from mcpsight.events import CallEvent, DiagnosisEvent, FindingEvent, SessionEvent
from mcpsight.model.assembly import Assembler
from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.model.open_chains import OpenChains
from mcpsight.rules.sendable import summary_of
from mcpsight.settings import Settings
from mcpsight.watch.base import Progress, Seen, Sink
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.otlp import records
from mcpsight.watch.otlp.endpoint import Endpoint, Signal, pairs
from mcpsight.watch.state import Complain

_FIRST_START_REACHES_BACK = 86400
_MOST_AT_ONCE = 1000
_MOST_SESSIONS = 10_000
# OTLP forbids a retry after any other status.
_WORTH_RETRYING = {
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
}
_WRONG_KEY_OR_PATH = {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND}


class _State(Progress):
    chains: OpenChains = msgspec.field(default_factory=OpenChains)
    sessions: dict[str, dict[str, str]] = msgspec.field(default_factory=dict)
    roots: dict[str, str] | None = None
    """The trace of each open chain that is the parent of an exported span. 0.2's state has none."""


class Export(Sink[_State]):
    def __init__(
        self,
        settings: Settings,
        signal: Signal,
        endpoint: Endpoint,
        began: float,
        environ: Mapping[str, str],
        complain: Complain,
    ) -> None:
        self.name = f"otlp-{signal}"
        super().__init__(settings, _State(since=began - _FIRST_START_REACHES_BACK), complain)
        if self.state.roots is None:
            chains = self.state.chains.by_session.values()
            self.state.roots = {chain.id: chain.own_trace for chain in chains if chain.own_trace}
        self._roots = self.state.roots
        self._signal, self._endpoint = signal, endpoint
        self._resource = pairs("OTEL_RESOURCE_ATTRIBUTES", environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))
        self._unsent: list[tuple[str, Any]] = []
        self._at_once = _MOST_AT_ONCE
        self._is_misconfigured = False
        """The key or the path is wrong. The position is not saved meanwhile, so a corrected start loses nothing."""

    def deliver(self, now: float) -> bool:
        if not self._unsent:
            return False
        self._send_some()
        self.save()
        return True

    def save(self) -> None:
        if not (self._unsent or self._is_misconfigured):
            super().save()

    def take(self, events: Iterator[Seen], now: float) -> None:
        time = 0.0
        for (time, event), seen in events:
            is_start = isinstance(event, CallEvent) and event.direction == "request"
            if seen is None and not is_start:
                continue
            recent = time >= (self.state.since or 0)
            if self._signal == "logs":
                if recent and isinstance(seen, DiagnosisEvent):
                    self._unsent.append((event.server, records.log_record(seen, time)))
                elif recent and isinstance(seen, Finding) and isinstance(event, FindingEvent):
                    as_sent = msgspec.structs.replace(event, summary=summary_of(seen))
                    self._unsent.append((event.server, records.log_record(as_sent, time)))
                continue
            start = self.state.chains.see(time, event)
            if isinstance(event, SessionEvent):
                self._note_session(event)
            elif recent and isinstance(seen, Call) and start is not None and not seen.traced:
                self._add_span(seen, start)
        self._close_chains(min(time, now))

    def caught_up(self, now: float, assembler: Assembler) -> None:
        self._close_chains(now)

    def _add_span(self, call: Call, start: float) -> None:
        session = self.state.sessions.get(call.session_id or "", {})
        self._unsent.append((call.server, records.call_span(call, start, session)))
        if call.chain_id and call.trace_id and not call.parent_span_id:
            self._roots[call.chain_id] = call.trace_id

    def _close_chains(self, clock: float) -> None:
        self.state.chains.time_passed(clock, self.settings.chain_gap)
        for chain in self.state.chains.take_finished():
            if (trace_id := self._roots.pop(chain.id, None)) and chain.from_its_start:
                self._unsent.append((chain.server, records.chain_span(chain, trace_id)))

    def _note_session(self, event: SessionEvent) -> None:
        sessions = self.state.sessions
        sessions.pop(event.session_id or "", None)
        if event.session_id and event.phase != "end":
            transport = {"stdio": "pipe", "memory": None}.get(event.transport, "tcp")
            known = {"mcp.protocol.version": event.protocol, "network.transport": transport}
            sessions[event.session_id] = {name: value for name, value in known.items() if value}
            if len(sessions) > _MOST_SESSIONS:
                del sessions[next(iter(sessions))]

    def _send_some(self) -> None:
        some = self._unsent[: self._at_once]
        try:
            answer = self._endpoint.send(self._request(some))
        except UndeliveredError as failure:
            too_large = failure.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            if too_large and some[1:]:
                self._at_once = len(some) // 2
                return
            if failure.status is None or failure.status in _WORTH_RETRYING:
                raise
            self._is_misconfigured |= failure.status in _WRONG_KEY_OR_PATH
            advice = "Check the endpoint and its key, and restart" if self._is_misconfigured else "They are dropped"
            self.complain(f"{self.name}: the receiver refused records ({failure}). {advice}.")
        else:
            self._is_misconfigured = False
            # The answers for both signals have the same form.
            with suppress(DecodeError):
                if ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans:
                    self.complain(f"{self.name}: the receiver rejected some records. Its own log says why.")
        del self._unsent[: len(some)]

    def _request(self, some: list[tuple[str, Any]]) -> bytes:
        by_server = defaultdict(list)
        for server, record in some:
            by_server[server].append(record)
        traces, logs = ExportTraceServiceRequest(), ExportLogsServiceRequest()
        for server, its in by_server.items():
            resource: Any = {"attributes": records.attributes(self._resource | {"service.name": server})}
            scope: Any = {"name": "mcpsight"}
            if self._signal == "traces":
                traces.resource_spans.add(resource=resource).scope_spans.add(scope=scope, spans=its)
            else:
                logs.resource_logs.add(resource=resource).scope_logs.add(scope=scope, log_records=its)
        return (traces if self._signal == "traces" else logs).SerializeToString()
