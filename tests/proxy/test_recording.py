"""What the recordings say of HTTP traffic."""

import asyncio
import gzip
import json
import zlib

import brotli
import pytest
from aiohttp import web

from conversation import MODERN
from instrument.rig import scraped
from mcpsight.record.taps.http.decompress import zstd
from programs import everything_in
from proxy.rig import SESSION, answer, call, error, event, forever, patched, reply, scripted, stream

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


def notification(name, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params}


async def test_each_kind_of_http_answer_has_its_outcome():
    answers = {
        "ok": (web.json_response(reply()), "ok"),
        "is_error": (web.json_response(reply(isError=True)), "tool_error"),
        "rpc_error": (web.json_response(error(1, "No")), "protocol_error"),
        "null_id": (web.json_response(error(None, "No"), status=400), "protocol_error"),
        "made_up_id": (web.json_response(error("server-error", "No"), status=500), "protocol_error"),
        "bare_502": (web.Response(status=502, text="<h1>canary</h1>"), "transport_error"),
        "a_page": (web.Response(text="<html>canary"), "transport_error"),
        "accepted": (web.Response(status=202), "transport_error"),
        "empty_stream": (web.Response(body=b": bye\n\n", content_type="text/event-stream"), "transport_error"),
    }

    async def server(request):
        return answers[(await request.json())["params"]["name"]][0]

    async with scripted(server, "--capture", "full") as proxy:
        for name in answers:
            await proxy.ask(call(name))
        async with proxy.get("/metrics") as metrics:
            assert "mcp_tool_calls_total" in await metrics.text()
        events = proxy.stop()

    assert events.outcomes() == [(name, outcome) for name, (_, outcome) in answers.items()]
    assert events.ends().where(tool_name="bare_502").only["error_message"].startswith("HTTP 502 Bad Gateway")
    assert events.findings() == []
    assert "canary" not in everything_in(proxy.home)


async def test_a_request_that_is_refused_for_its_token_or_its_session_is_no_call():
    both_came = asyncio.Barrier(2)

    async def server(request):
        if "expired" in request.query:
            await both_came.wait()
        if request.query:
            return web.json_response(error(None, "No"), status=404 if "gone" in request.query else 401)
        return await answer(request)

    async with scripted(server) as proxy:
        await proxy.until(lambda events: events.where(event="heartbeat"))
        await asyncio.gather(*(proxy.ask(call(request_id=n), "/mcp?expired", SESSION) for n in (1, 2)))
        await proxy.ask(call(), "/mcp?gone", SESSION)
        await proxy.ask({"jsonrpc": "2.0", "id": 1, "method": "initialize"}, "/mcp?no")
        await proxy.ask(b"grant_type=client_credentials", "/token?no")
        await proxy.ask(call(), headers={"Mcp-Session-Id": "new"})
        events = proxy.stop()

    assert events.where(event="call").values("direction") == ["request", "response"]
    refusals = events.where(is_error=True)
    assert refusals.values("method") == ["tools/call", "tools/call", "initialize"]
    assert set(refusals.values("event", "error_type", "cause")) == {("rpc", "auth_rejected", "denied")}
    assert events.where(event="heartbeat").values("tap", "phase") == [("proxy", "alive"), ("proxy", "stopped")]


@pytest.mark.parametrize(
    ("text", "outcomes"),
    [
        ("Bad Request: No valid session ID provided", []),
        ("Bad Request: Server not initialized", []),
        ("Invalid or missing session ID", []),
        ("Bad Request: Unsupported protocol version", [("work", "protocol_error")]),
        ("Parse error " * 1000, [("work", "protocol_error")]),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_400_is_no_call_only_if_it_says_that_the_session_is_gone(text, outcomes):
    async def server(_):
        return web.json_response(error(None, text, -32000), status=400)

    async with scripted(server) as proxy:
        assert (await proxy.ask(call(), headers=SESSION))[0] == 400
        assert proxy.stop().outcomes() == outcomes


async def test_a_reply_that_cannot_be_read_leaves_no_call_in_flight():
    async def server(_):
        return web.Response(body=b"?", content_type="application/json", headers={"Content-Encoding": "novel"})

    async with scripted(server) as proxy:
        await proxy.ask(call())
        await proxy.until(lambda events: events.where(event="gap"))

        assert await asyncio.to_thread(scraped, proxy.url, "mcp_tool_calls_in_flight") == 0


async def test_overlapping_posts_with_one_id_each_get_their_own_reply():
    first_began, second_ended = asyncio.Event(), asyncio.Event()

    async def server(request):
        if (await request.json())["params"]["name"] == "second":
            return web.json_response(reply(isError=True))
        first_began.set()
        await second_ended.wait()
        return web.json_response(reply())

    async with scripted(server) as proxy:
        first = asyncio.create_task(proxy.ask(call("first"), headers=SESSION))
        await first_began.wait()
        await proxy.ask(call("second"), headers=SESSION)
        second_ended.set()
        await first
        events = proxy.stop()

    assert events.outcomes() == [("second", "tool_error"), ("first", "ok")]
    assert events.findings() == []


async def test_a_batch_is_as_many_calls():
    async def server(request):
        return await stream(request, event([reply("0", isError=True), reply(0, "a\u2028b")]))

    async with scripted(server) as proxy:
        await proxy.ask([call("number", 0), call("text", "0"), call("forgotten", "")])
        assert proxy.stop().outcomes() == [("text", "tool_error"), ("number", "ok"), ("forgotten", "transport_error")]


async def test_compressed_replies_pass_unchanged_and_are_understood():
    plain = event(reply(isError=True))
    bodies = {
        "gzip": gzip.compress(plain),
        "deflate": zlib.compress(plain),
        "br": brotli.compress(plain),
        "zstd": zstd.compress(plain),
        "unheard-of": plain,
        "x-gzip": b"not gzip at all",
    }

    async def server(request):
        coding = (await request.json())["params"]["name"]
        return await stream(request, bodies[coding], **{"Content-Encoding": coding})

    async with scripted(server) as proxy:
        for coding, body in bodies.items():
            assert await proxy.ask(call(coding)) == (200, body)
        events = proxy.stop()

    assert events.outcomes() == [(coding, "tool_error") for coding in ("gzip", "deflate", "br", "zstd")]
    assert events.where(event="gap").values("reason") == [
        "could not read an unknown Content-Encoding",
        "could not read a body that does not decompress",
    ]


async def test_a_resumed_stream_ends_its_own_call_and_replays_count_once():
    progress = event(notification("progress", progressToken=7, progress=1), "a2")

    async def server(request):
        if request.method == "POST":
            is_a = (await request.json())["params"]["name"] == "a"
            return await stream(request, *([event(None, "a1"), progress] if is_a else [event(None, "b1")]))
        if request.headers["Last-Event-ID"] == "b1":
            return await stream(request, event(reply(isError=True), "b2"))
        return await stream(request, progress, event(reply(), "a3"))

    async with scripted(server) as proxy:
        for name in "ab":
            await proxy.ask(call(name, _meta={"progressToken": 7}), headers=SESSION)
        for last in ("b1", "a1", "a1"):
            async with proxy.get(headers=SESSION | {"Last-Event-ID": last}) as got:
                await got.read()
        events = proxy.stop()

    assert events.ends().values("tool_name", "outcome", "progress") == [("b", "tool_error", None), ("a", "ok", 1)]
    assert events.findings() == []


async def test_a_stream_that_cannot_be_resumed_is_a_transport_error():
    async def server(request):
        return await stream(request, event(None, "1")) if request.method == "POST" else web.Response(status=404)

    async with scripted(server) as proxy:
        await proxy.ask(call(), headers=SESSION)
        async with proxy.get(headers=SESSION | {"Last-Event-ID": "1"}):
            assert await proxy.until(lambda events: events.outcomes()) == [("work", "transport_error")]


async def test_before_2026_a_dropped_connection_is_no_cancel_and_no_hang():
    async def server(request):
        if "id" in await request.json():
            await stream(request)
            await forever()
        return web.Response(status=202)

    async with scripted(server, "--hung-after", "2.5s") as proxy:
        for request_id, name in enumerate(["timed_out", "dropped"]):
            async with proxy.post(call(name, request_id), headers=SESSION):
                pass
        await proxy.ask(notification("cancelled", requestId=0), headers=SESSION)
        await proxy.until(lambda events: len(events.ends()) == 2)
        events = proxy.stop()

    assert events.outcomes() == [("timed_out", "cancelled"), ("dropped", "abandoned")]
    assert events.findings() == []


async def test_progress_and_questions_on_the_get_stream_reach_the_call():
    called, answered = asyncio.Event(), asyncio.Event()
    question = {"jsonrpc": "2.0", "id": 1, "method": "elicitation/create", "params": {}}

    async def server(request):
        if request.method == "GET":
            await called.wait()
            return await stream(request, event(notification("progress", progressToken="p")), event(question))
        if "result" in await request.json():
            answered.set()
            return web.Response(status=202)
        called.set()
        await answered.wait()
        return web.json_response(reply())

    async with scripted(server) as proxy:
        calling = asyncio.create_task(proxy.ask(call(_meta={"progressToken": "p"}), headers=SESSION))
        async with proxy.get(headers=SESSION) as got:
            await got.read()
        await proxy.ask({"jsonrpc": "2.0", "id": 1, "result": {"action": "decline"}}, headers=SESSION)
        await calling
        events = proxy.stop()

    assert events.ends().values("outcome", "progress", "waited") == [("ok", 1, True)]
    assert events.where(event="rpc").values("method", "sender", "outcome") == [("elicitation/create", "server", "ok")]


async def test_ending_a_session_abandons_its_calls():
    deleted, cut = asyncio.Event(), asyncio.Event()

    async def server(request):
        if request.method == "DELETE":
            deleted.set()
            await cut.wait()
            return web.Response()
        response = await stream(request)
        await deleted.wait()
        return response

    async with scripted(server) as proxy, proxy.post(call(), headers=SESSION) as calling:
        deleting = asyncio.ensure_future(proxy.client.delete(proxy.url + "/mcp", headers=SESSION))
        await calling.read()
        cut.set()
        (await deleting).close()
        events = await proxy.until(lambda events: events.where(phase="end") and events)

    assert events.outcomes() == [("work", "abandoned")]


@pytest.mark.parametrize("limit", ["threaded._IDLE_SECONDS = 0", "tap._MAX_SESSIONS = 1"])
async def test_a_forgotten_session_ends_but_not_one_with_an_open_stream(limit):
    async def server(request):
        if "listen" in request.query:
            await stream(request)
            await forever()
        return await answer(request)

    listen = {"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen"}
    command = patched(f"threaded._SWEEP_SECONDS = 0.05; {limit}")
    async with scripted(server, command=command) as proxy, proxy.post(listen, "/mcp?listen", SESSION):
        for name in ("older", "newer"):
            await proxy.ask(call(name), headers={"Mcp-Session-Id": name})
        events = await proxy.until(lambda events: events.where(phase="end") and events)

    listening, older, *_ = events.where(phase="start").values("session_id")
    assert older in events.where(phase="end").values("session_id")
    assert listening not in events.where(phase="end").values("session_id")


async def test_a_silent_call_is_hung_a_listener_is_not_and_stopping_ends_both():
    async def server(request):
        await stream(request)
        await forever()

    listen = {"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": {"_meta": MODERN}}
    async with scripted(server, "--hung-after", "200ms") as proxy, proxy.post(listen), proxy.post(call(_meta=MODERN)):
        await proxy.until(lambda events: events.findings())
        events = proxy.stop()

    assert set(events.findings().values("tool_name")) == {"work"}
    assert events.ends().values("outcome", "error_message") == [("transport_error", "The proxy was stopped.")]
    assert events.where(event="rpc").values("method", "duration_ms") == [("subscriptions/listen", None)]


async def test_callers_with_no_session_are_told_apart_and_a_traceparent_is_kept():
    trace = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    async with scripted(answer, "--name", "api") as proxy:
        for token, more in [("ann", {}), ("bob", {}), ("ann", trace)]:
            await proxy.ask(call(_meta=MODERN), headers={"Authorization": f"Bearer {token}", **more})
        ends = proxy.stop().ends()

    assert ends.values("server", "step") == [("api", 1), ("api", 1), ("api", 2)]
    assert ends[0]["session_id"] == ends[2]["session_id"] != ends[1]["session_id"]
    assert (ends[2]["trace_id"], ends[2]["parent_span_id"]) == ("a" * 32, "b" * 16)


@pytest.mark.parametrize("capture", ["shape", "full"])
async def test_no_header_or_part_of_the_url_is_stored_even_when_the_server_repeats_it(capture):
    seen = []

    async def server(request):
        seen.append((request.raw_path, request.headers["Authorization"]))
        values = [*request.headers.values(), *request.query.values(), *request.cookies.values()]
        echo = " ".join(["Refused", request.path, "canary-pass", *(value for value in values if "canary" in value)])
        message = await request.json()
        return web.json_response(reply(text=echo) if message["params"]["name"] == "whoami" else error(1, echo))

    headers = {"X-Key": "canary-key", "Cookie": "a=canaryjar; b=1", "Mcp-Session-Id": "canary-session"}
    target = "http://ann:canary-pass@{}/s/canary-path/mcp?k=canary%2Bquery"
    async with scripted(server, "--capture", capture, target=target) as proxy:
        for message in (call(), call("whoami"), call() | {"method": "prompts/get"}):
            await proxy.ask(message, "/s/canary-path/mcp", headers)
        await proxy.ask(call(), "/s/canary-path/mcp?mine=canary-mine", {"Authorization": "Token canary-token"})
        await proxy.until(lambda events: len(events.ends()) == 3)
        async with proxy.get("/metrics") as got:
            metrics = await got.text()
        events = proxy.stop()
        assert "canary" not in everything_in(proxy.home) + metrics + proxy.stderr

    assert events.ends()[0]["error_message"].startswith("Refused ")
    assert set(events.values("server")) == {proxy.origin.removeprefix("http://")}
    assert seen[0] == ("/s/canary-path/mcp?k=canary%2Bquery", "Basic YW5uOmNhbmFyeS1wYXNz")
    assert seen[3] == ("/s/canary-path/mcp?k=canary%2Bquery&mine=canary-mine", "Token canary-token")


async def test_traffic_that_is_not_mcp_leaves_no_record():
    async def server(_):
        return web.json_response({"access_token": "canary"})

    async with scripted(server, "--capture", "full") as proxy:
        assert json.loads((await proxy.ask(b"grant_type=code", "/token"))[1]) == {"access_token": "canary"}
        assert (await proxy.ask({"client_name": "me"}, "/register"))[0] == 200
        assert set(proxy.stop().values("event")) <= {"heartbeat"}


async def test_retries_against_a_dead_gateway_are_a_loop():
    async def server(_request):
        return web.Response(status=502)

    async with scripted(server) as proxy:
        for number in range(3):
            await proxy.ask(call("read", number))
        events = proxy.stop()

    assert events.findings().values("anomaly", "severity") == [("loop", "warning")]


async def test_clients_of_a_stateless_server_that_each_ask_the_same_are_no_loop():
    async def server(_request):
        return web.json_response(reply())

    async with scripted(server) as proxy:
        for name in "abc":
            await proxy.ask(
                {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"clientInfo": {"name": name}}}
            )
            await proxy.ask(call("whoami"))
        events = proxy.stop()

    assert (len(events.ends()), events.findings()) == (3, [])
