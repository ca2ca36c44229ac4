"""Gives a call the trace id of the server's own OpenTelemetry span. This never imports OpenTelemetry."""

import sys
from typing import Any
from weakref import WeakSet

from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.running import Running, running_request

_watched_providers: WeakSet[Any] = WeakSet()


def join_current_span(running: Running) -> None:
    if trace := sys.modules.get("opentelemetry.trace"):
        _join(running, trace.get_current_span())


def join_next_span() -> None:
    """For mcp 1.x, where a call's span begins somewhere inside its handler."""
    if (sdk := sys.modules.get("opentelemetry.sdk.trace")) is None:
        return
    provider = sys.modules["opentelemetry.trace"].get_tracer_provider()
    if provider in _watched_providers or not hasattr(provider, "add_span_processor"):
        return
    _watched_providers.add(provider)

    class FirstSpanOfCall(sdk.SpanProcessor):  # type: ignore[misc,name-defined]
        def on_start(self, span: Any, parent_context: object = None) -> None:
            with harmless:
                if running := running_request():
                    _join(running, span)

        def force_flush(self, timeout_millis: int = 0) -> bool:
            return True

    provider.add_span_processor(FirstSpanOfCall())


def _join(running: Running, span: Any) -> None:
    # A span that is not recording has ended or is not sampled, so the team's viewer would not show this call.
    if span.is_recording() and running.is_call and running.trace_id is None and not running.connection.wrapper:
        running.trace_id = f"{span.get_span_context().trace_id:032x}"
        running.tap.join_trace(running)
