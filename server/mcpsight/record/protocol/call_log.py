"""Writes the `call` events of one session: one when a call starts, and exactly one when it ends."""

from itertools import islice
from typing import Any

from msgspec.structs import replace

from mcpsight.events import ERROR_OUTCOMES, CallEvent, Moment
from mcpsight.record.protocol.calls import CallIds, LiveCall
from mcpsight.record.protocol.catalog import ToolLists
from mcpsight.record.protocol.chains import Chains, parse_traceparent
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.failures.dispatch import tool_called
from mcpsight.record.protocol.failures.judge import Judge
from mcpsight.record.protocol.identity import Identity, client_call_id, conversation_key
from mcpsight.record.protocol.messages import canonical, json_type
from mcpsight.record.protocol.observer import Observer, Origin
from mcpsight.record.protocol.pairing import Request
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.values import SessionValues

_MAX_SHAPE_NAMES = 64


def milliseconds(start: Moment, end: Moment) -> float:
    return round(max(0.0, end.mono - start.mono) * 1000, 3)


class CallLog:
    def __init__(
        self,
        server: RecordedServer,
        origin: Origin,
        identity: Identity,
        lists: ToolLists,
        values: SessionValues,
        judge: Judge,
        observer: Observer,
    ) -> None:
        self.open: dict[LiveCall, None] = {}
        self.values = values
        self._server = server
        self._session_id = origin.session_id
        self._agent_id = origin.agent_id
        self._identity = identity
        self._lists = lists
        self._observer = observer
        self._chains = Chains(origin.session_id, server.settings.chain_gap, origin.nonce)
        self._judge = judge
        self._last: LiveCall | None = None

    def start(self, request: Request, traceparent: str | None) -> LiveCall:
        server, at = self._server, request.started
        called, arguments = tool_called(request.params)
        name, label = server.labels.name_and_label(called, self._lists.current)
        meta = request.meta
        own_trace_id, span_id, chain_id, step = self._chains.place(request.id_text, at, bool(self.open))
        header = meta.get("traceparent", traceparent)
        trace_id, parent = parse_traceparent(header) if header else (None, None)
        ids = CallIds(name, label, request.id_text, trace_id or own_trace_id, span_id, chain_id, step, self._agent_id)
        encoded = canonical({} if arguments is None else arguments)
        catalog = self._lists.latest or server.catalog
        event = CallEvent(
            *server.stamp(at, self._session_id),
            direction="request",
            parent_span_id=parent,
            args_hash=server.privacy.digest(encoded) if encoded and request.whole else None,
            args_shape=self._shape(arguments),
            client_call_id=client_call_id(meta) if meta else None,
        )
        request.attribution.put_on(ids.put_on(event))
        call = LiveCall(
            tool_name=name,
            session_id=self._session_id,
            ids=ids,
            attribution=request.attribution,
            started=at,
            last_heard=at.mono,
            thresholds=server.settings.for_tool(server.name, name),
            arguments=arguments,
            args_hash=event.args_hash,
            args_shape=event.args_shape,
            start_event=event,
            whole=request.whole,
            is_listed=server.labels.is_listed(called),
            after=(self._last.public_name, self._last.outcome) if self._last and step > 1 else None,
            is_from_app=bool(catalog and name in catalog.app_only),
            conversation=hash(canonical(chat)) if meta and (chat := conversation_key(request.params)) else 0,
        )
        beside = next(reversed(self.open)) if self.open else None
        self.open[call] = None
        self._last = call
        if called != name:
            call.hide(called)
        self.values.call_started(call, encoded)
        event.arguments = call.captured
        server.record(event)
        self._observer.call_started(call, beside)
        return call

    def end(self, call: LiveCall, ending: Ending, at: Moment, finished: Moment | None = None) -> None:
        """`finished` is when the work ended, if we learn only at `at` that nothing more will follow."""
        if call.outcome is not None:
            return
        self.open.pop(call, None)
        self._chains.call_ended(finished or at)
        call.outcome, call.ended = ending.outcome, finished or at
        privacy = self._server.privacy
        call.verdict = verdict = self._judge.of_call(call, ending)
        call.outcome = verdict.outcome
        failed = verdict.outcome in ERROR_OUTCOMES
        result = ending.result or {}
        if "_meta" in result or "requestState" in result:
            result = result.copy()
            result.pop("_meta", None)
            result.pop("requestState", None)
        if verdict.outcome == "ok":
            encoded = canonical(result)
            call.answer = hash(encoded) if ending.whole else None
            self.values.remember_result(result, encoded)
        elif failed and call.tool_name:
            is_unknown = verdict.error_type == "unknown_tool"
            call.ids.tool_label = self._server.labels.after_failure(
                call.tool_name, call.ids.tool_label, is_unknown=is_unknown
            )
            # An unknown tool is refused at once, so its start is mostly still unwritten.
            if not call.is_listed:
                call.start_event.tool_label = call.ids.tool_label
        event = replace(
            call.start_event,
            timestamp=at.timestamp,
            direction="error" if failed else "response",
            tool_label=call.ids.tool_label,
        )
        event.outcome, event.is_error, event.empty = verdict.outcome, failed, verdict.empty
        event.changed_arguments, event.unknown_arguments = verdict.changed_arguments, verdict.unknown_arguments
        event.duration_ms = milliseconds(call.started, finished or at)
        event.content_length, event.waited, event.progress = ending.size, call.waited, call.progress
        event.server_version = self._identity.peers.server_version or self._server.version
        if call.thresholds.capture == "full":
            event.result = privacy.content(result, call.context) or None
        event.tokens, event.error_code = verdict.tokens, ending.code
        if failed:
            event.error_type, event.repeats_argument = verdict.error_type, verdict.repeats_argument
            event.error_message, event.error_group = verdict.error_message, verdict.error_group
            event.cause, event.blame = verdict.cause, verdict.blame
            event.invalid_fields, event.nearest_tool = verdict.invalid_fields, verdict.nearest_tool
            if call.raised:
                event.raised_at, event.stack = call.raised.where, call.raised.stack
        event.slow_at, event.slow_in, event.blocked_ms = call.slow_at, call.slow_in, call.blocked_ms
        event.traced = call.traced
        self._server.record(event)
        self._observer.call_ended(call, at)
        self.values.release(call)

    def stop_tracking(self, call: LiveCall) -> None:
        """The call's reply may have been missed. A later reply still ends the call, but it is never called hung."""
        self.open.pop(call, None)
        self.values.release(call)

    def _shape(self, arguments: Any) -> dict[str, str] | None:
        if not (arguments and isinstance(arguments, dict)):
            return None
        masked, members = self._server.privacy.argument_name, islice(arguments.items(), _MAX_SHAPE_NAMES)
        return {masked(name): json_type(value) for name, value in members}
