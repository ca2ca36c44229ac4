"""A server's own log lines and spans lead to its calls."""

import json
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest

from instrument.rig import HttpClient, after, environments_with, over_http, over_stdio
from programs import recorded

pytestmark = [pytest.mark.slow, pytest.mark.posix]

IDS = "span_id", "trace_id", "tool_name"


def ids_in(path):
    lines = [json.loads(line) for line in path.read_text().splitlines() if line.startswith("{")]
    return sorted(tuple(map(line.get, IDS)) for line in lines if line["message"] == "working")


@pytest.mark.parametrize(("python", "sdk"), environments_with("mcp", "fastmcp"))
def test_each_json_line_has_its_calls_ids_in_a_burst_too(python, sdk, home, tmp_path):
    with open(tmp_path / "log", "w") as log, over_stdio(f"{sdk} json", python, stderr=log) as (server, client):
        for turn in range(30):
            for tool in ("logs", "logs_in_thread") * 2:
                client.write(client.request("tools/call", {"name": tool, "arguments": {"n": turn}}))
            for _ in range(4):
                server.stdout.readline()
        server.stdin.close()
        server.wait()

    assert len(ids_in(tmp_path / "log")) == 120
    assert ids_in(tmp_path / "log") == sorted(recorded(home).ends().values(*IDS))


def test_outside_a_call_it_is_python_json_logger_and_mcpsight_stays_light():
    script = """
import logging, sys, mcpsight
assert "pythonjsonlogger" not in sys.modules
formatter = mcpsight.JsonFormatter("{levelname}{message}", style="{", rename_fields={"levelname": "level"})
print(formatter.format(logging.makeLogRecord({"msg": "ready", "levelname": "INFO", "port": 80})))
assert not {"mcp", "starlette", "mcpsight.record.recorder"} & set(sys.modules)
"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == {
        "level": "INFO",
        "message": "ready",
        "port": 80,
    }


TRACING = f"""
import sys
sys.path.append({sysconfig.get_path("purelib")!r})  # The other environments have no OpenTelemetry SDK.
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
trace.set_tracer_provider(provider := TracerProvider())
as_line = lambda span: f"{{span.context.trace_id:032x}} {{span.name}}\\n"
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=sys.stdout, formatter=as_line)))
"""


@pytest.mark.parametrize("words", ["", "stateless", "fastmcp"])
def test_a_call_and_its_log_lines_have_the_trace_id_of_the_servers_span(words, home, tmp_path):
    with (
        open(tmp_path / "log", "w") as log,
        over_http(f"{words} json", after(TRACING), stdout=subprocess.PIPE, stderr=log) as (server, url),
        ThreadPoolExecutor(4) as pool,
    ):
        client = HttpClient(f"{url}/mcp").greet()
        client.call("logs", n=0)
        list(pool.map(lambda n: client.call("logs_in_thread", n=n), range(12)))
        server.terminate()
        traces = sorted(line.split()[0] for line in server.stdout if "tools/call" in line)

    ends = recorded(home).ends()
    assert (sorted(ends.values("trace_id")), set(ends.values("traced"))) == (traces, {True})
    assert len(set(recorded(home).where(tool_name="logs").values("trace_id"))) == 1
    assert ids_in(tmp_path / "log") == sorted(ends.values(*IDS))


@pytest.mark.parametrize(("python", "sdk"), [each for each in environments_with("fastmcp") if "fastmcp-3" in each.id])
def test_on_mcp_1_a_span_that_begins_inside_the_handler_is_joined(python, sdk, home):
    with over_http(sdk, (python, *after(TRACING)[1:]), stdout=subprocess.PIPE) as (server, url):
        HttpClient(f"{url}/mcp").greet().call("double", n=1)
        server.terminate()
        traces = [line.split()[0] for line in server.stdout if "tools/call" in line]

    assert recorded(home).ends().values("trace_id", "traced") == [(traces[0], True)]


def test_with_no_tracer_a_call_is_not_traced(home):
    with over_stdio() as (_, client):
        client.call("double", n=1)

    assert recorded(home).ends().values("traced") == [None]
