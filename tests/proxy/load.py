"""What the benchmarks share. A bare `Client` costs far less than the server that it measures."""

import asyncio
import json
import sys
import time
from itertools import count
from pathlib import Path

from conversation import MODERN
from programs import SERVERS, recorded

SERVER = [sys.executable, str(SERVERS / "measured.py")]
REVISIONS = LEGACY, MODERN_REVISION = "2025-11-25", "2026-07-28"
_HELLO = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
_PROSE = "The quick brown fox, 42 years old, jumps over the lazy dog.\n" * 1700
_numbers = count()


class Client:
    def __init__(self, reader, writer, revision):
        self.reader, self.writer, self.revision = reader, writer, revision
        self.calls = 0

    async def greet(self):
        if self.revision == LEGACY:
            await self.exchange({"id": "hello", "method": "initialize", "params": _HELLO})
            await self.exchange({"method": "notifications/initialized"})
        await self.ask("tools/list", {})
        return self

    async def send(self, kind):
        if kind == "failing":
            return await self.call("find", customer=f"Customer {next(_numbers)}")
        if kind == "small":
            return await self.call("double", n=next(_numbers))
        return await self.call("echo", text=f"{next(_numbers)} {_PROSE}")

    async def call(self, tool, **arguments):
        self.calls += 1
        reply = await self.ask("tools/call", {"name": tool, "arguments": arguments})
        assert (b'"isError":true' if tool == "find" else b'"isError":false') in reply, reply
        return reply

    async def ask(self, method, params):
        if self.revision != LEGACY:
            params["_meta"] = MODERN | {"io.modelcontextprotocol/clientCapabilities": {}}
        return await self.exchange({"id": next(_numbers), "method": method, "params": params})


class StdioClient(Client):
    async def exchange(self, message):
        self.writer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        return await self.reader.readline() if "id" in message else b""


class HttpClient(Client):
    session = ""

    @classmethod
    async def connect(cls, port, revision):
        return await cls(*await asyncio.open_connection("127.0.0.1", port, limit=2**24), revision).greet()

    async def exchange(self, message):
        body = json.dumps({"jsonrpc": "2.0", **message})
        name = f"Mcp-Name: {message['params']['name']}\r\n" if message["method"] == "tools/call" else ""
        self.writer.write(
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:1\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {self.revision}\r\nMcp-Method: {message['method']}\r\n{name}{self.session}"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines[1:-2])
        if "mcp-session-id" in headers:
            self.session = f"Mcp-Session-Id: {headers['mcp-session-id']}\r\n"
        if "content-length" in headers:
            return await self.reader.readexactly(int(headers["content-length"]))
        return await self.reader.readuntil(b"\r\n0\r\n\r\n")


async def timed(clients, kind, calls):
    """The seconds in which the clients, side by side, make that many calls in all."""

    async def work(client):
        for _ in range(calls // len(clients)):
            await client.send(kind)

    start = time.perf_counter()
    await asyncio.gather(*map(work, clients))
    return time.perf_counter() - start


def check_recorded(home, expected):
    found = len(recorded(Path(home)).ends())
    if found != expected:
        sys.exit(f"{found:,} calls were recorded, and {expected:,} were made.")
