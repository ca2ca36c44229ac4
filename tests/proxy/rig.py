"""A real `mcpsight proxy` process, in front of a server that a test scripts or starts."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
from aiohttp import web

from programs import MCPSIGHT, free_port, is_listening, recorded, serving, until

HERE = Path(__file__).parent
ACCEPT = {"Accept": "application/json, text/event-stream"}
SESSION = {"Mcp-Session-Id": "session-1"}


class Proxy:
    def __init__(self, process, port, stderr):
        self.process, self.port, self._stderr = process, port, stderr
        self.url = f"http://127.0.0.1:{port}"
        self.home = Path(os.environ["MCPSIGHT_HOME"])
        self.client = self.origin = None

    def stop(self):
        """Returns all that it recorded."""
        self.process.terminate()
        assert self.process.wait() == 0
        events = recorded(self.home)
        assert events.where(reason="a fault in the recorder") == [], self.stderr
        return events

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read()

    def post(self, message, path="/mcp", headers=None, **options):
        headers = ACCEPT | {"Content-Type": "application/json"} | (headers or {})
        body = json.dumps(message).encode() if isinstance(message, dict | list) else message
        return self.client.post(self.url + path, data=body, headers=headers, **options)

    def get(self, path="/mcp", headers=None, **options):
        return self.client.get(self.url + path, headers=ACCEPT | (headers or {}), **options)

    async def ask(self, *arguments, **options):
        async with self.post(*arguments, **options) as response:
            return response.status, await response.read()

    async def until(self, condition):
        return await asyncio.to_thread(until, lambda: condition(recorded(self.home)))


@contextmanager
def proxying(target, *flags, command=(MCPSIGHT,)):
    port = free_port()
    command = [*command, "proxy", "--target", target, "--listen", f"127.0.0.1:{port}", *flags]
    with tempfile.TemporaryFile("a+") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            until(lambda: is_listening(port) or process.poll() is not None)
            yield Proxy(process, port, stderr)
        finally:
            process.kill()


@asynccontextmanager
async def scripted(handler, *flags, target="http://{}/mcp", tls=None, **options):
    """A proxy in front of `handler`, with a client that adds and decodes nothing."""
    server = web.Server(handler, handler_cancellation=True, auto_decompress=False, max_field_size=65536)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls, backlog=2048).start()
    address = f"127.0.0.1:{runner.addresses[0][1]}"
    client = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        auto_decompress=False,
        skip_auto_headers=["Accept-Encoding", "User-Agent"],
        cookie_jar=aiohttp.DummyCookieJar(),
    )
    try:
        with proxying(target.format(address), *flags, **options) as proxy:
            proxy.client, proxy.origin = client, f"http://{address}"
            yield proxy
    finally:
        await client.close()
        await runner.cleanup()


def patched(code):
    """The command, with `code` run first."""
    start = (
        "from mcpsight.record import recorder; from mcpsight.record.taps import heartbeat, threaded, worker; "
        "from mcpsight.record.taps.http import exchange, tap"
    )
    return sys.executable, "-c", f"import time\n{start}\n{code}\nfrom mcpsight.__main__ import main; main()"


@contextmanager
def python_server(kind):
    port = free_port()
    with serving([sys.executable, str(HERE / "sdk_server.py"), kind, str(port)], port) as url:
        yield url


def call(name="work", request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": {"name": name, **params}}


def reply(request_id=1, text="done", **more):
    return {"jsonrpc": "2.0", "id": request_id, "result": {"content": [{"type": "text", "text": text}], **more}}


def error(request_id, message, code=-32600):
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def event(message, event_id=None):
    label = f"id: {event_id}\n" if event_id else ""
    return f"{label}data: {json.dumps(message, ensure_ascii=False) if message else ''}\n\n".encode()


async def stream(request, *chunks, **headers):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **headers})
    await response.prepare(request)
    for chunk in chunks:
        await response.write(chunk)
    return response


async def answer(request):
    return web.json_response(reply(json.loads(await request.content.read())["id"]))


async def forever():
    await asyncio.Event().wait()
