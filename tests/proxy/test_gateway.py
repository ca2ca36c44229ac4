"""A target that is reached through the network's own proxy."""

import asyncio
import os
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import trustme

from mcpsight.record.taps.http.target import ProxyTarget
from mcpsight.record.taps.http.upstream import gateway_for
from programs import everything_in, free_port, mcpsight
from proxy.rig import answer, call, scripted

pytestmark = pytest.mark.slow

LOGIN = b"Proxy-Authorization: Basic bWU6Y2FuYXJ5\r\n"


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@asynccontextmanager
async def gateway(heads, port_behind):
    """Whichever host is asked for, it connects to that port of this machine."""

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        try:
            heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        except asyncio.IncompleteReadError:  # The proxy's check that it can connect.
            writer.close()
            return
        if LOGIN not in head:
            writer.write(b"HTTP/1.1 407 Who are you\r\n\r\n")
            writer.close()
            return
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port_behind())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if head.startswith(b"CONNECT") else to_server.write(head)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, to_server), copy(from_server, writer))
        writer.close()
        to_server.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("scheme", "login", "first_line", "status"),
    [
        ("https", "me:canary@", b"CONNECT tools.test:443 HTTP/1.1", 200),
        ("https", "", b"CONNECT tools.test:443 HTTP/1.1", 502),
        ("http", "me:canary@", b"POST http://tools.test/mcp HTTP/1.1", 200),
    ],
)
async def test_calls_go_through_the_proxy_that_the_environment_names(
    scheme, login, first_line, status, tmp_path, monkeypatch
):
    authority, tls, heads = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("tools.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    async with gateway(heads, lambda: int(proxy.origin.rpartition(":")[2])) as address:
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"http://{login}{address}")
        target = f"{scheme}://tools.test/mcp"
        async with scripted(answer, target=target, tls=tls if scheme == "https" else None) as proxy:
            got, body = await proxy.ask(call())
            events = await asyncio.to_thread(proxy.stop)

            assert "canary" not in proxy.stderr + everything_in(proxy.home)
    assert (got, {head.splitlines()[0] for head in heads}) == (status, {first_line})
    assert (b"refused to connect to it (HTTP 407)" in body) == (status == 502)
    assert events.outcomes() == [("work", "ok" if status == 200 else "transport_error")]


@pytest.mark.anyio
async def test_a_proxy_that_is_down_is_named_and_not_bypassed(monkeypatch):
    monkeypatch.setenv("https_proxy", address := f"127.0.0.1:{free_port()}")
    async with scripted(answer, target="https://{}/mcp") as proxy:
        status, body = await proxy.ask(call())

    assert (status, f"the proxy at {address} cannot be reached" in body.decode()) == (502, True)


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_used"),
    [
        ("https://api.corp.test/mcp", "", True),
        ("https://api.corp.test/mcp", "other.test, .corp.test", False),
        ("https://api.corp.test/mcp", "CORP.test", False),
        ("https://api.corp.test/mcp", "api.corp.test:443", False),
        ("https://api.corp.test/mcp", "api.corp.test:8443", True),
        ("https://api.notcorp.test/mcp", "corp.test", True),
        ("https://api.corp.test/mcp", "*", False),
        ("https://192.0.2.7/mcp", "localhost,192.0.2.0/24", False),
        ("https://[2001:db8::1]/mcp", "2001:db8::1", False),
        ("https://localhost:8443/mcp", "", False),
        ("http://127.0.0.1:8000/mcp", "", False),
    ],
)
def test_which_targets_go_direct(url, no_proxy, is_used, monkeypatch):
    for name, value in {"HTTPS_PROXY": "gate.test:3128", "HTTP_PROXY": "gate.test:3128", "NO_PROXY": no_proxy}.items():
        monkeypatch.setenv(name, value)

    assert (gateway_for(ProxyTarget(url)) is not None) == is_used


def test_a_proxy_of_another_kind_gets_one_line(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:canary@127.0.0.1:1")
    done = mcpsight("proxy", "--target", "https://tools.test/mcp", timeout=60)

    assert (done.returncode, "HTTPS_PROXY must be" in done.stderr, "canary" in done.stderr) == (2, True, False)
