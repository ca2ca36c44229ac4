"""Exports one signal. Its position is saved only when the receiver has all that lies before it."""

from collections import defaultdict
from collections.abc import Mapping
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
from mcpsight.log.lines import TimedEvent
from mcpsight.settings import Settings
from mcpsight.watch.base import Progress, Sink
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.open_chains import OpenChains
from mcpsight.watch.otlp import records
from mcpsight.watch.otlp.endpoint import Endpoint, Signal, pairs
from mcpsight.watch.state import Complain

_FIRST_START_REACHES_BACK = 86400
_MOST_AT_ONCE = 1000
_MOST_SESSIONS = 10_000


class _State(Progress):
    chains: OpenChains = msgspec.field(default_factory=OpenChains)
    sessions: dict[str, dict[str, str]] = msgspec.field(default_factory=dict)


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
        self._signal, self._endpoint = signal, endpoint
        self._resource = pairs("OTEL_RESOURCE_ATTRIBUTES", environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))
        self._unsent: list[tuple[str, Any]] = []
        self._at_once = _MOST_AT_ONCE

    def step(self, now: float) -> bool:
        if not self._unsent:
            return super().step(now) or bool(self._unsent)
        self._send_some()
        self.save()
        return True

    def save(self) -> None:
        if not self._unsent:
            super().save()

    def take(self, batch: list[TimedEvent], now: float) -> None:
        for time, event in batch:
            recent = time >= (self.state.since or 0)
            if self._signal == "logs":
                if recent and isinstance(event, FindingEvent | DiagnosisEvent):
                    self._unsent.append((event.server, records.log_record(event, time)))
                continue
            start = self.state.chains.see(time, event)
            if isinstance(event, SessionEvent):
                self._note_session(event)
            elif recent and isinstance(event, CallEvent) and start is not None:
                session = self.state.sessions.get(event.session_id or "", {})
                self._unsent.append((event.server, records.call_span(event, start, time, session)))
        self.caught_up(min(batch[-1].time, now) if batch else 0)

    def caught_up(self, now: float) -> None:
        self.state.chains.time_passed(now, self.settings.chain_gap)
        for chain in self.state.chains.take_finished():
            if chain.own_trace and chain.from_its_start and chain.end >= (self.state.since or 0):
                self._unsent.append((chain.server, records.chain_span(chain, chain.own_trace)))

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
            # Any other refusal may end, such as a wrong key or path once it is put right.
            if not too_large and failure.status != HTTPStatus.BAD_REQUEST:
                raise
            self.complain(f"{self.name}: the receiver refused records as bad data ({failure}), so they are dropped.")
        else:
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
