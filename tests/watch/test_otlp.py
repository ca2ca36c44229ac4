import gzip
import os
import signal
import subprocess
import time

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from conversation import tool
from mcpsight.settings import Settings, SettingsError
from mcpsight.watch.base import Reader
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.otlp.endpoint import endpoints
from mcpsight.watch.otlp.export import Export
from programs import free_port, is_listening, program, until
from recordings import Session
from services import catch_up, service, watching

START = 1_800_000_000


@pytest.fixture
def receiver():
    with service(b"") as server:
        yield server


def bodies(receiver, kind):
    sent = [request for request in receiver.accepted if request.path == f"/v1/{kind}"]
    return [gzip.decompress(each.body) if each.headers["Content-Encoding"] else each.body for each in sent]


def spans(receiver):
    resources = (
        each
        for body in bodies(receiver, "traces")
        for each in ExportTraceServiceRequest.FromString(body).resource_spans
    )
    return [span for resource in resources for span in resource.scope_spans[0].spans]


def logs(receiver):
    resources = (
        each for body in bodies(receiver, "logs") for each in ExportLogsServiceRequest.FromString(body).resource_logs
    )
    return [record for resource in resources for record in resource.scope_logs[0].log_records]


def attributes(record):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in record.attributes}


def export(home, receiver, at=100, complain=pytest.fail):
    for kind, endpoint in endpoints(receiver.url, {}).items():
        sink = Reader(Export(Settings(home), kind, endpoint, START + at, {}, complain))
        catch_up(sink, START + at)
        sink.finish()


def test_a_call_is_a_span_under_its_chain_and_a_finding_joins_it(home, receiver):
    session = Session(home, START, capture="full")
    session.handshake()
    session.lists(tool("query_db", "PRIVATE description"))
    call = session.call("query_db", sql="PRIVATE value")
    session.wait(1.5)
    call.error(-32603, "PRIVATE words")
    session.loops().save()

    export(home, receiver)

    end, (first, *others, root), (*_, finding) = session.events.ends()[0], spans(receiver), logs(receiver)
    assert (first.name, first.kind, first.status.code) == ("tools/call query_db", first.SPAN_KIND_SERVER, 2)
    assert (first.trace_id.hex(), first.span_id.hex()) == (end["trace_id"], end["span_id"])
    assert (first.start_time_unix_nano, first.end_time_unix_nano) == (START * 10**9, START * 10**9 + 1_500_000_000)
    assert (
        attributes(first).items()
        >= {
            "mcp.method.name": "tools/call",
            "mcp.protocol.version": "2025-11-25",
            "mcp.session.id": end["session_id"],
            "jsonrpc.request.id": end["request_id"],
            "gen_ai.tool.name": "query_db",
            "gen_ai.operation.name": "execute_tool",
            "network.transport": "pipe",
            "rpc.status_code": "-32603",
            "error.type": "-32603",
        }.items()
    )
    assert [attributes(span)["error.type"] for span in others] == ["tool_error"] * 3
    assert {(span.trace_id, span.parent_span_id) for span in [first, *others]} == {(root.trace_id, root.span_id)}
    assert (root.parent_span_id, root.start_time_unix_nano) == (b"", first.start_time_unix_nano)
    assert (finding.trace_id, finding.severity_text) == (root.trace_id, "WARN")
    assert finding.span_id.hex() == session.events.findings()[-1]["span_id"] in {span.span_id.hex() for span in others}
    assert finding.body.string_value == session.events.findings()[-1]["summary"]
    assert not any(b"PRIVATE" in request.body for request in receiver.tried)


def test_a_call_with_a_traceparent_goes_under_its_caller(home, receiver):
    session = Session(home, START)
    session.ask("tools/call", {"name": "a", "_meta": {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}}).returns()
    session.save()

    export(home, receiver)

    assert [(span.trace_id.hex(), span.parent_span_id.hex()) for span in spans(receiver)] == [("ab" * 16, "cd" * 8)]


def test_a_call_that_the_server_traces_gets_no_second_span_and_no_root(home, receiver):
    alone, mixed = Session(home, START).calls(2), Session(home, START).calls(1, "plain").calls(1)
    for end in (*alone.events.ends(), mixed.events.ends()[1]):
        end |= {"traced": True, "trace_id": "ab" * 16}
    alone.save()
    mixed.save()

    export(home, receiver)

    call, root = spans(receiver)
    assert (call.name, call.trace_id, call.parent_span_id) == ("tools/call plain", root.trace_id, root.span_id)


def test_new_outcomes_and_findings_are_sent_with_their_place_and_without_the_caller(home, receiver):
    session = Session(home, START, tags={"env": "PRIVATE"}).by("PRIVATE user", "PRIVATE tenant")
    session.calls(1, seconds=2, slow_at="shop:rate:52", slow_in="httpx")
    session.events.ends()[0].update(outcome="invalid_result", direction="error", is_error=True)
    session.call("sum").blocks_loop(2.5, "shop:total:7").returns()
    session.loops().save()

    export(home, receiver)

    invalid = spans(receiver)[0]
    assert (invalid.status.code, attributes(invalid)["error.type"]) == (2, "invalid_result")
    assert (attributes(invalid)["mcpsight.slow.at"], attributes(invalid)["mcpsight.slow.in"]) == (
        "shop:rate:52",
        "httpx",
    )
    (blocked,) = (each for each in map(attributes, logs(receiver)) if each["mcpsight.anomaly"] == "blocked_loop")
    assert (blocked["mcpsight.slow.at"], blocked["mcpsight.duration_ms"]) == ("shop:total:7", 2500)
    assert not any(b"PRIVATE" in request.body for request in receiver.tried)


def test_a_first_start_reaches_back_one_day_and_a_restart_repeats_nothing(home, receiver):
    for ago in (90_000, 3600):
        Session(home, START - ago).calls(2).save()

    export(home, receiver)
    export(home, receiver)

    assert [span.name for span in spans(receiver)] == ["tools/call query_db"] * 2 + ["mcp chain"]


def test_a_request_that_is_too_large_is_split_and_bad_data_is_not_sent_again(home, receiver):
    Session(home, START).calls(99).save()
    receiver.answers += [(413, {}, b""), (400, {}, b"")]
    complaints = []

    export(home, receiver, complain=complaints.append)

    assert (len(spans(receiver)), len(complaints)) == (51, 1)


@pytest.mark.slow
def test_an_outage_loses_nothing_even_with_a_kill_in_it(home, tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url + "/")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "signoz-ingestion-key=a%20b")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test")
    session = Session(home, time.time()).calls(3000).loops().save()
    receiver.answers += [(200, {}, b"")]
    receiver.usually = 503, {}, b""
    with watching(tmp_path) as watch:
        until(lambda: len(receiver.tried) > 2)
        watch.kill()
    assert (home / "watch/otlp-logs.json").exists()
    receiver.usually = 200, {}, b""

    with watching(tmp_path):
        wanted = set(session.events.ends().values("span_id"))
        until(lambda: {span.span_id.hex() for span in spans(receiver)} >= wanted and logs(receiver))

    assert {request.headers["signoz-ingestion-key"] for request in receiver.tried} == {"a b"}
    resource = ExportTraceServiceRequest.FromString(bodies(receiver, "traces")[0]).resource_spans[0].resource
    assert attributes(resource) == {"deployment.environment.name": "test", "service.name": "shop"}


@pytest.mark.slow
@pytest.mark.posix
def test_a_real_receiver_takes_spans_and_logs_and_joins_them(home, tmp_path):
    def tmux(*arguments):
        command = [program("tmux"), "-S", tmp_path / "tmux", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def screen_with(*texts):
        until(lambda: all(text in tmux("capture-pane", "-p") for text in texts))

    port, session = free_port(), Session(home).loops()
    session.leave()
    finding = session.save().events.findings().only
    viewer = f"{program('otel-tui')} --host 127.0.0.1 --http {port} --grpc {free_port()} --disable-internal-metrics"
    pid = int(tmux("new-session", "-d", "-x", "200", "-y", "60", "-P", "-F", "#{pane_pid}", f"exec {viewer}"))
    try:
        until(lambda: is_listening(port))
        with watching(tmp_path, f"--otlp-endpoint=http://127.0.0.1:{port}"):
            screen_with("mcp chain")
            tmux("send-keys", "Tab", "Tab")
            screen_with(finding["trace_id"], finding["span_id"], "query_db was called 3 times")
            tmux("send-keys", "Tab", "Tab", "Enter")
            screen_with("tools/call query_db")
            tmux("send-keys", "A")  # The logs of the whole trace, not only of the root span.
            screen_with("1 logs found")
    finally:
        os.kill(pid, signal.SIGKILL)  # It would outlive its terminal. tmux ends with it.


def test_each_signal_can_be_sent_elsewhere_or_not_at_all():
    assert endpoints(None, {}) == {}
    assert list(endpoints(None, {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "http://localhost:1/x"})) == ["logs"]
    assert list(endpoints("http://localhost:1", {"OTEL_LOGS_EXPORTER": "none"})) == ["traces"]


@pytest.mark.parametrize(
    ("url", "variables", "advice"),
    [
        ("localhost:4318", {}, "must be a URL"),
        ("http://localhost:4317", {}, "not gRPC"),
        ("http://localhost:4318", {"HEADERS": "s3cr3t"}, "name=value"),
        ("http://localhost:4318", {"TIMEOUT": "10s"}, "milliseconds"),
        ("http://localhost:4318", {"CERTIFICATE": "absent.pem"}, "PEM file"),
    ],
)
def test_a_bad_setting_is_explained(url, variables, advice):
    with pytest.raises(SettingsError, match=advice) as error:
        endpoints(url, {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()})

    assert "s3cr3t" not in str(error.value)


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_a_passing_refusal_is_tried_again(home, receiver, status):
    Session(home, START).calls(2).save()
    receiver.answers.append((status, {}, b""))

    with pytest.raises(UndeliveredError):
        export(home, receiver)
    export(home, receiver)

    assert len(spans(receiver)) == 3


@pytest.mark.parametrize("status", [422, 500])
def test_any_other_refusal_holds_up_no_later_batch(home, receiver, status):
    Session(home, START).calls(2).save()
    receiver.answers.append((status, {}, b""))
    complaints = []

    for _ in range(2):
        export(home, receiver, complain=complaints.append)

    assert ([span.name for span in spans(receiver)], len(complaints)) == (["mcp chain"], 1)


def test_a_start_with_the_right_key_sends_what_the_wrong_one_could_not(home, receiver):
    Session(home, START).calls(2).save()
    receiver.usually = 401, {}, b""
    export(home, receiver, complain=lambda _: None)
    assert len({request.body for request in receiver.tried}) == len(receiver.tried)
    receiver.usually = 200, {}, b""

    export(home, receiver)

    assert len(spans(receiver)) == 3


@pytest.mark.parametrize("code", [-32700, -32600, -32601, -32602, -32002])
def test_a_clients_fault_is_no_error_of_the_servers_span(home, receiver, code):
    session = Session(home, START)
    session.call("query_db").error(code)
    session.save()

    export(home, receiver)

    span = spans(receiver)[0]
    assert (span.status.code, attributes(span)["rpc.status_code"]) == (0, str(code))
    assert "error.type" not in attributes(span)


def test_a_name_that_the_model_made_up_is_not_sent(home, receiver):
    session = Session(home, START)
    session.lists()
    session.loops('get_patient(name="PRIVATE")').save()

    export(home, receiver)

    assert attributes(logs(receiver)[-1])["gen_ai.tool.name"] == "_other"
    assert not any(b"PRIVATE" in request.body for request in receiver.tried)
