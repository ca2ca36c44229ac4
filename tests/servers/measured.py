"""The server that the benchmarks call, observed in one way: measured.py plain|mcpsight|OpenTelemetry|Sentry [PORT]."""

import asyncio
import sys
import time

import uvicorn
from mcp.server import MCPServer

observer, port = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else None

if observer == "OpenTelemetry":  # Its spans are encoded for export, and then thrown away.
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Discard(SpanExporter):
        def export(self, spans):
            encode_spans(spans).SerializeToString()
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard()))
    trace.set_tracer_provider(provider)
elif observer == "Sentry":
    import sentry_sdk
    from sentry_sdk.integrations.mcp import MCPIntegration

    class Discard(sentry_sdk.Transport):
        def capture_envelope(self, envelope):
            envelope.serialize()

    sentry_sdk.init("http://key@127.0.0.1/1", transport=Discard, traces_sample_rate=1, integrations=[MCPIntegration()])

server = MCPServer("app", version="1", log_level="CRITICAL")
meetings = {}


@server.tool()
async def double(n: int) -> str:
    return str(2 * n)


@server.tool()
async def echo(text: str) -> str:
    return text


@server.tool()
async def find(customer: str) -> str:
    raise LookupError(f"No customer named {customer!r} in this region")


@server.tool()
async def meet(parties: int) -> str:
    """Answers once that many calls are open."""
    await meetings.setdefault(parties, asyncio.Barrier(parties)).wait()
    return "met"


@server.tool()
async def cpu_seconds() -> str:
    """Of all threads, once the work that they put off is done."""
    if observer == "OpenTelemetry":
        provider.force_flush()
    before = -1
    while time.process_time() - before > 0.002:
        before = time.process_time()
        await asyncio.sleep(0.06)
    return f"cpu={time.process_time()};"


if observer == "mcpsight":
    import mcpsight

    mcpsight.instrument(server)
if port is None:
    server.run()
else:
    uvicorn.run(
        server.streamable_http_app(),
        port=port,
        log_level="critical",
        timeout_graceful_shutdown=1,
        timeout_keep_alive=600,
    )
