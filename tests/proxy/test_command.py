"""The command's flags, and whom it lets in."""

import socket

import pytest
from aiohttp import web

from programs import free_port, mcpsight
from proxy.rig import answer, call, scripted

pytestmark = pytest.mark.slow

TARGET = ["--target", "http://127.0.0.1:1/mcp"]


@pytest.mark.anyio
async def test_a_foreign_host_or_origin_never_reaches_the_server():
    reached = []

    async def server(request):
        reached.append(request)
        return await answer(request)

    expected = [
        ("Host", "evil.test", 421),
        ("Host", "localhost.evil.test", 421),
        ("Host", "evil.test@localhost", 421),
        ("Origin", "http://evil.test", 403),
        ("Origin", "http://127.0.0.1.evil.test", 403),
        ("Origin", "null", 403),
        ("Host", "LOCALHOST:1", 200),
        ("Host", "[::1]:8788", 200),
        ("Host", "mine.test", 200),
        ("Origin", "http://localhost:6274", 200),
        ("Origin", "https://mine.test", 200),
    ]
    async with scripted(server, "--allow-host", "Mine.test") as proxy:
        got = [(name, value, (await proxy.ask(call(), headers={name: value}))[0]) for name, value, _ in expected]
        async with proxy.get("/metrics", {"Host": "evil.test"}) as metrics:
            assert metrics.status == 421
        async with proxy.client.get(proxy.origin + "/mcp", proxy=proxy.url) as as_general_proxy:
            assert as_general_proxy.status == 421

    assert got == expected
    assert len(reached) == 5


@pytest.mark.anyio
async def test_a_target_that_leads_back_to_the_proxy_is_no_endless_loop():
    async def gateway(request):
        status, body = await proxy.ask(await request.read(), headers={"Via": request.headers["Via"]})
        return web.Response(status=status, body=body)

    async with scripted(gateway) as proxy:
        status, body = await proxy.ask(call())

    assert (status, b"leads back to this proxy" in body) == (508, True)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "--target must be an http:// or https:// URL"),
        (["--target", "localhost:8000/canary"], "--target must be an http:// or https:// URL"),
        (["--target", "http://a:canary@host:port/"], "--target must be an http:// or https:// URL"),
        (["--target", "http://localhost:{port}/mcp", "--listen", "127.0.0.1:{port}"], "the proxy's own address"),
        ([*TARGET, "--listen", "8000"], "--listen must be HOST:PORT"),
        ([*TARGET, "--listen", "127.0.0.1:{taken}"], "Choose another with --listen"),
        ([*TARGET, "--allow-host", "https://a.test/"], "--allow-host must be a host's name"),
    ],
)
def test_bad_input_gets_one_line(arguments, advice):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"port": free_port(), "taken": taken.getsockname()[1]}
        done = mcpsight("proxy", *(argument.format(**ports) for argument in arguments), timeout=60)

    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert advice in done.stderr
    assert "canary" not in done.stderr
