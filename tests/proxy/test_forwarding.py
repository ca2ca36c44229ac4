"""What the client and the server see of each other."""

import asyncio
import gzip
import io
import json
import re
import socket
import ssl
import sys
from contextlib import suppress

import aiohttp
import pytest
import trustme
from aiohttp import web
from yarl import URL

from conversation import MODERN
from programs import free_port
from proxy.rig import SESSION, answer, call, event, forever, patched, reply, scripted, stream

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_status_body_and_end_to_end_headers_pass_and_hop_by_hop_ones_do_not():
    seen = []

    async def server(request):
        seen.append((request.method, request.raw_path, request.headers, await request.read()))
        headers = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Connection", "X-Hop"), ("X-Hop", "1")]
        return web.Response(status=418, reason="Short and stout", body=b"\xff\x00", headers=headers)

    body, path = gzip.compress(json.dumps(call()).encode()), "//other.invalid/a%2Fb/../%0A?x=%2f+&&y"
    sent = {"Authorization": "Bearer " + "t" * 20_000, "Content-Encoding": "gzip", "X-Name": "안녕"}
    async with scripted(server) as proxy:
        for _ in range(2):
            url, hop = URL(proxy.url + path, encoded=True), {"Connection": "X-Hop", "X-Hop": "1", "TE": "trailers"}
            async with proxy.client.post(url, data=body, headers=sent | hop, expect100=True) as got:
                assert (got.status, got.reason, await got.read()) == (418, "Short and stout", b"\xff\x00")
                assert got.headers.getall("Set-Cookie") == ["a=1", "b=2"]
                assert "X-Hop" not in got.headers
        assert proxy.stop().outcomes() == [("work", "transport_error")] * 2

    method, raw_path, headers, received = seen[1]
    assert (method, raw_path, received) == ("POST", path, body)
    assert {name: headers[name] for name in sent} == sent
    assert set(headers) == {*sent, "Host", "Via", "Accept", "Content-Length", "Content-Type"}
    assert f"http://{headers['Host']}" == proxy.origin


async def test_unusual_headers_pass_byte_for_byte_and_none_is_added_to_a_response():
    unusual, seen = b"Date: now\r\nX-Latin: caf\xe9\r\nX-Twice: 1\r\nx-twice: 2\r\n", []

    async def server(request):
        seen.extend(value for _, value in request.raw_headers)
        request.transport.write(b"HTTP/1.1 202 Accepted\r\n" + unusual + b"\r\nto the end")
        request.transport.close()
        return web.Response()

    async with scripted(server) as proxy:
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        writer.write(b"GET /mcp HTTP/1.0\r\nHost: localhost\r\n" + unusual + b"\r\n")
        got = await reader.read()
        writer.close()

    assert seen[1:5] == [b"now", b"caf\xe9", b"1", b"2"]
    assert got == b"HTTP/1.0 202 Accepted\r\n" + unusual + b"\r\nto the end"


async def test_requests_sent_without_waiting_are_answered_in_order_over_one_connection_to_the_server():
    ports = set()

    async def server(request):
        ports.add(request.transport.get_extra_info("peername"))
        request.transport.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
        return web.Response(status=int(request.query["status"]), body=await request.read() or b"none")

    async with scripted(server) as proxy:
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        writer.write(
            b"HEAD /?status=200 HTTP/1.1\r\nHost: localhost\r\n\r\n"
            b"POST /?status=201 HTTP/1.1\r\nHost: evil.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"
            b"PUT /?status=204 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\nb\r\n"
            b"PUT /?status=202 HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 4\r\n\r\nlast"
        )
        got = await reader.read()
        writer.close()

    assert re.findall(rb"HTTP/1.1 (\d+)", got) == [b"200", b"421", b"204", b"202"]
    assert (got.endswith(b"\r\n\r\nlast"), b"none" in got, len(ports)) == (True, False, 1)


async def test_a_client_that_does_not_read_holds_the_server_back():
    sent, stalled, most = 0, asyncio.Event(), 2**28

    async def server(request):
        nonlocal sent
        response = await stream(request)
        with suppress(TimeoutError):
            while sent < most:
                await asyncio.wait_for(response.write(b": " + b"x" * 2**20 + b"\n"), 1)
                sent += 2**20
        stalled.set()
        await forever()

    async with scripted(server) as proxy, proxy.get():
        await stalled.wait()

    assert sent < most / 4


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.1 200 OK\r\nX-Folded: one\r\n two\r\nContent-Length: 2\r\n\r\nhi",
        b"\r\nHTTP/2.0  200\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nhi",
        b"HTTP/1.1 200 OK\r\n" + b"Transfer-Encoding: chunked\r\n" * 2 + b"\r\n%016x\r\nhi\r\n0\r\n\r\n" % 2,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\n\r\nhi",
    ],
)
async def test_an_untidy_response_that_clients_accept_is_passed_on(response):
    async def server(request):
        request.transport.write(response)
        request.transport.close()
        return web.Response()

    async with scripted(server) as proxy:
        assert await proxy.ask(call()) == (200, b"hi")


async def test_a_kept_connection_that_the_server_drops_costs_no_get_and_runs_no_tool_twice():
    used, methods = set(), []

    async def server(request):
        methods.append(request.method)
        if request.transport in used:
            request.transport.close()
        used.add(request.transport)
        return web.Response()

    async with scripted(server) as proxy:
        await proxy.ask(call())
        async with proxy.get() as response:
            assert response.status == 200
        assert (await proxy.ask(call()))[0] == 502

    assert methods == ["POST", "GET", "GET", "POST"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what the server has acknowledged")
async def test_a_call_that_crosses_the_servers_close_of_an_idle_connection_is_sent_again():
    transports = []

    async def server(request):
        transports.append(request.transport)
        return await answer(request)

    # Having taken a kept connection, the proxy waits for the close before it writes.
    slow = """import select; from mcpsight.record.taps.http.upstream import Pool
def take(pool, take=Pool.take):
    if kept := take(pool):
        print("taken", file=__import__("sys").stderr, flush=True)
        select.select([kept.transport.get_extra_info("socket")], [], [])
    return kept
Pool.take = take"""
    async with scripted(server, command=patched(slow)) as proxy:
        await proxy.ask(call())
        second = asyncio.create_task(proxy.ask(call(request_id=2)))
        await proxy.until(lambda _: "taken" in proxy.stderr)
        transports[0].close()

        assert (await second)[0] == 200
        assert (proxy.stop().outcomes(), len(transports)) == ([("work", "ok")] * 2, 2)


async def test_a_server_that_refuses_a_large_upload_and_closes_is_heard():
    async def server(request):
        request.transport.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        request.transport.close()
        return web.Response()

    async with scripted(server) as proxy:
        assert [(await proxy.ask(io.BytesIO(bytes(2**23))))[0] for _ in range(5)] == [413] * 5


async def test_a_server_that_does_not_speak_http_is_named():
    async def server(request):
        request.transport.write(b"-ERR unknown command\r\n")
        await forever()

    async with scripted(server) as proxy:
        status, body = await proxy.ask(call())

    assert (status, b"sent something that is not HTTP" in body) == (502, True)


async def test_an_upload_that_the_server_refuses_early_gets_its_answer_and_a_gap():
    async def server(_):
        return web.Response(status=413)

    async def unfinished():
        yield b'{"jsonrpc": "2.0", '
        await forever()

    async with scripted(server) as proxy:
        assert await proxy.ask(unfinished()) == (413, b"")
        assert proxy.stop().where(event="gap").values("reason") == ["could not read a request that was cut short"]


@pytest.mark.parametrize("method", ["POST", "GET"])
async def test_an_event_arrives_while_the_server_waits_and_a_disconnect_reaches_the_server(method):
    disconnected = asyncio.Event()
    first = event({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info"}})

    async def server(request):
        try:
            await stream(request, b": hello\n", first)
            await forever()
        finally:
            disconnected.set()

    async with scripted(server) as proxy:
        async with proxy.post(call(_meta=MODERN)) if method == "POST" else proxy.get() as got:
            assert await got.content.readuntil(b"\n\n") == b": hello\n" + first
        await disconnected.wait()
        events = proxy.stop()

    assert events.where(event="notification").values("level") == ["info"]
    assert events.outcomes() == ([("work", "cancelled")] if method == "POST" else [])


async def test_a_stream_that_breaks_breaks_for_the_client_too():
    async def server(request):
        response = await stream(request, b"data: {")
        request.transport.close()
        return response

    async with scripted(server) as proxy:
        with pytest.raises(aiohttp.ClientPayloadError):
            await proxy.ask(call())
        end = proxy.stop().ends().only

    assert (end["outcome"], end["error_message"][:34]) == ("transport_error", "The connection to the server broke")


@pytest.mark.parametrize("form", ["json", "events"])
async def test_20_mib_each_way_arrive_whole_and_end_normally(form):
    question, text = json.dumps(call(arguments={"text": "q" * 20 * 2**20})).encode(), "a" * 20 * 2**20
    body = (
        event(reply(text=text, isError=True)) if form == "events" else json.dumps(reply(1, text, isError=True)).encode()
    )

    async def server(request):
        assert (await request.content.read(), request.content_length) == (question, len(question))
        return await stream(request, body) if form == "events" else web.Response(body=body)

    async with scripted(server) as proxy:
        assert await proxy.ask(io.BytesIO(question)) == (200, body)
        end = proxy.stop().ends().only

    assert (end["outcome"], end["content_length"]) == ("tool_error", len(body.removeprefix(b"data: ").strip()))


async def test_a_chunked_request_is_recorded():
    async def pieces():
        for byte in json.dumps(call("안녕😀"), ensure_ascii=False).encode():
            yield bytes([byte])

    async with scripted(answer) as proxy:
        assert (await proxy.ask(pieces()))[0] == 200
        assert proxy.stop().outcomes() == [("안녕😀", "ok")]


async def test_an_unreachable_target_gets_the_client_a_clear_answer():
    target = f"127.0.0.1:{free_port()}"
    async with scripted(answer, target=f"http://{target}/mcp") as proxy:
        status, body = await proxy.ask(call(request_id="a"))
        await proxy.ask(io.BytesIO(json.dumps(call("large", arguments={"text": "x" * 2**21})).encode()))
        events = proxy.stop()
        advice = f"the server at {target} cannot be reached (Connection refused). Start it, or check --target."
        assert proxy.stderr.count(advice) == 1

    assert (status, json.loads(body)["id"]) == (502, "a")
    assert json.loads(body)["error"]["message"] == f"mcpsight proxy: {advice}"
    assert events.outcomes() == [("work", "transport_error"), ("large", "transport_error")]


@pytest.mark.parametrize(
    ("trusted", "name", "status"), [(1, "127.0.0.1", 200), (0, "127.0.0.1", 502), (1, "a.test", 502)]
)
async def test_tls_is_verified(trusted, name, status, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    async with scripted(answer, target="https://{}/mcp", tls=tls) as proxy:
        got, body = await proxy.ask(call())

    assert (got, b"certificate that is not trusted" in body) == (status, status == 502)


@pytest.mark.parametrize("location", ["{origin}/mcp/?a=%2f", "http://localhost:{port}/mcp/?a=%2f", "/mcp/?a=%2f"])
async def test_a_redirect_stays_on_the_proxy_and_makes_one_call(location):
    async def server(request):
        assert "Via" in request.headers
        if request.path == "/mcp":
            there = location.format(origin=proxy.origin, port=request.url.port)
            return web.Response(status=307, headers={"Location": there})
        return await answer(request)

    async with scripted(server) as proxy:
        async with proxy.post(call()) as got:
            assert (got.status, got.url.port, got.history[0].headers["Location"]) == (200, proxy.port, "/mcp/?a=%2f")
        assert (await proxy.ask(call("stays"), allow_redirects=False))[0] == 307
        events = proxy.stop()

    assert events.outcomes() == [("work", "ok"), ("stays", "transport_error")]
    assert len(events.where(direction="request")) == 2


async def test_a_redirect_elsewhere_is_refused_to_an_mcp_client_and_passed_to_a_browser():
    there = f"http://127.0.0.1:{free_port()}/canary"

    async def server(_):
        return web.Response(status=307, headers={"Location": there})

    async with scripted(server) as proxy:
        status, body = await proxy.ask(call(), allow_redirects=False)
        async with proxy.get("/authorize", {"Accept": "text/html"}, allow_redirects=False) as login:
            assert (login.status, login.headers["Location"]) == (307, there)
        assert proxy.stop().outcomes() == [("work", "transport_error")]

    assert (status, b"Give that URL as --target" in body, b"canary" in body) == (502, True, False)


async def test_an_absolute_endpoint_leads_to_the_proxy():
    replies = asyncio.Queue()

    async def server(request):
        if request.method == "POST":
            replies.put_nowait(await request.json())
            return web.Response(status=202 if "lost" not in await request.text() else 500)
        assert request.headers["Accept-Encoding"] == "identity"
        response = await stream(request, f"event: endpoint\r\ndata: {proxy.origin}/in?s=a%20b\r\n\r\n".encode())
        await response.write(event(reply((await replies.get())["id"])))
        await replies.get(), await replies.get()
        await proxy.until(lambda events: len(events.ends()) == 2)
        return response

    async with scripted(server, target="http://{}/sse") as proxy:
        async with proxy.get("/sse", {"Accept-Encoding": "gzip"}) as got:
            assert await got.content.readuntil(b"\r\n\r\n") == b"event: endpoint\r\ndata: /in?s=a%20b\r\n\r\n"
            await proxy.ask(call("answered", 1), "/in?s=a%20b")
            await got.content.readuntil(b"\n\n")
            await proxy.ask(call("cut", 2), "/in?s=a%20b")
            await proxy.ask(call("lost", 3), "/in?s=a%20b")
            await got.read()
        events = await proxy.until(lambda events: events.where(phase="end") and events)

    assert events.outcomes() == [("answered", "ok"), ("lost", "transport_error"), ("cut", "transport_error")]
    assert events.where(event="session").values("phase", "transport") == [("start", "sse"), ("end", "sse")]


@pytest.mark.posix
async def test_a_thousand_streams_stay_open_at_once():
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    everyone = asyncio.Barrier(1000)

    async def server(request):
        response = await stream(request)
        await everyone.wait()
        await response.write(event(reply()))
        return response

    with_few_files = ("sh", "-c", 'ulimit -Sn 256; exec "$@"', "-", sys.executable, "-m", "mcpsight")
    async with scripted(server, "--hung-after", "5m", command=with_few_files) as proxy:
        got = await asyncio.gather(*(proxy.ask(call(), headers={"Mcp-Session-Id": f"s{n}"}) for n in range(1000)))
        events = proxy.stop()

    assert got == [(200, event(reply()))] * 1000
    assert events.outcomes() == [("work", "ok")] * 1000
    assert len(set(events.ends().values("session_id"))) == 1000


@pytest.mark.parametrize(
    "fault",
    [
        "exchange.Exchange.__init__ = None",
        "exchange.Exchange.on_response = None",
        "tap.HttpTap.submit = None",
        "recorder.Recorder.flush = lambda _: time.sleep(600); worker.LIMIT_BYTES = 20_000",
    ],
)
async def test_no_fault_in_recording_touches_the_traffic(fault):
    async with scripted(answer, command=patched(fault)) as proxy:
        for n in range(50):
            assert await proxy.ask(call(request_id=n)) == (200, json.dumps(reply(n)).encode())


async def test_what_a_full_backlog_drops_is_a_gap_and_no_false_error():
    async def server(request):
        return web.json_response(reply(text="x" * 4_000_000)) if "large" in request.query else await answer(request)

    async with scripted(server, command=patched("worker.LIMIT_BYTES = 100_000")) as proxy:
        assert len((await proxy.ask(call("large"), "/mcp?large", SESSION))[1]) > 4_000_000
        await proxy.until(lambda events: events.where(event="gap"))
        await proxy.ask(call("next"), headers=SESSION)
        events = proxy.stop()

    assert events.outcomes() == [("next", "ok")]
    assert events.findings() == []


async def test_an_unwritable_home_costs_one_warning(home):
    home.mkdir()
    (home / "logs").write_text("in the way")
    async with scripted(answer) as proxy:
        assert [(await proxy.ask(call()))[0] for _ in range(3)] == [200] * 3
        proxy.stop()
        assert proxy.stderr.count("cannot write to") == 1


async def test_bytes_that_are_not_http_are_refused_and_not_logged():
    async with scripted(answer) as proxy:
        with socket.create_connection(("127.0.0.1", proxy.port)) as raw:
            raw.sendall(b"GET /canary HTTP/1.1\r\nAuthorization\x01: canary\r\n\r\n")
            assert b" 400 " in raw.recv(100)
        proxy.stop()
        assert "canary" not in proxy.stderr
        assert "Traceback" not in proxy.stderr
