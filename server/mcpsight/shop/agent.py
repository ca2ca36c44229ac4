"""Scripted agents, which use the real SDK client: through `mcpsight wrap`, and over HTTP to an instrumented shop."""

import logging
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation

from mcpsight.shop.team import USERS

_SHOP = ["mcpsight", "serve", "--demo"]
_WAREHOUSE = ["mcpsight.shop.warehouse"]
# So that the story does not depend on the user's own settings, and a hang shows in seconds.
_STORY_SETTINGS = {
    "hung_after": "1s",
    "loop_count": "3",
    "loop_window": "60s",
    "chain_gap": "2s",
    "large_reply": "25000",
}


@asynccontextmanager
async def _connect(home: Path, name: str, module: list[str]) -> AsyncIterator[Client]:
    wrap = ["-P", "-m", "mcpsight", "wrap", "--name", name, "--home", str(home)]
    arguments = [*wrap, "--", sys.executable, "-P", "-m", *module]
    # As variables the settings reach the shop too, whose log records must be in the same chains as the wrapper's calls.
    server = StdioServerParameters(command=sys.executable, args=arguments, env=_environment(_STORY_SETTINGS))
    with open(os.devnull, "w") as nowhere:
        async with _client(stdio_client(server, nowhere), "demo-agent") as client:
            yield client


@asynccontextmanager
async def _shop_over_http(home: Path, name: str) -> AsyncIterator[str]:
    """Its URL."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    flags = ["--http", f"127.0.0.1:{port}", "--name", name, "--home", str(home)]
    settings = {"chain_gap": "1s", "user_header": "X-User", "tenant_header": "X-Tenant", "tags": "env=prod"}
    command = [sys.executable, "-P", "-m", *_SHOP, *flags]
    with subprocess.Popen(command, env=_environment(settings), stderr=subprocess.DEVNULL) as shop:
        try:
            while shop.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                await anyio.sleep(0.05)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            shop.terminate()


@asynccontextmanager
async def _signed_in(url: str, user: str, client_name: str) -> AsyncIterator[Client]:
    headers = {"X-User": user, "X-Tenant": USERS[user]}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=None) as http,
        _client(streamable_http_client(url, http_client=http), client_name) as client,
    ):
        yield client


@asynccontextmanager
async def _client(transport: Any, name: str) -> AsyncIterator[Client]:
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It would report the faults that are staged here.
    async with Client(transport, mode="legacy", client_info=Implementation(name=name, version="1.0")) as client:
        await client.list_tools()
        yield client


def _environment(settings: dict[str, str]) -> dict[str, str]:
    return os.environ | {f"MCPSIGHT_{name.upper()}": value for name, value in settings.items()}


async def _call(client: Client, tool: str, timeout: float = 30, **arguments: Any) -> str:
    try:
        result = await client.call_tool(tool, arguments, read_timeout_seconds=timeout)
    except MCPError as error:
        return f"no answer ({error.error.message})"
    return "failed" if result.is_error else "ok"


async def play_story(home: Path, say: Callable[[str], None]) -> None:
    """Has every kind of incident, and says so as it goes."""

    async def step(client: Client, tool: str, timeout: float = 30, **arguments: Any) -> None:
        say(f"    {tool}: {await _call(client, tool, timeout, **arguments)}")

    async with _connect(home, "shop", _SHOP) as shop:
        say("An agent handles an order. The payment fails in the middle, and the agent carries on.")
        await step(shop, "lookup_order", order_id="A-1002", detail="items")
        await step(shop, "check_stock", sku="TEA-2", quantity=5)
        await step(shop, "charge_card", order_id="A-1002")
        await step(shop, "search_docs", query="shipping")
        await step(shop, "sales_report", period="week")
        await anyio.sleep(2.1)
        say("It sends a word where a number belongs, then guesses a tool's name.")
        await step(shop, "check_stock", sku="MUG-1", quantity="two")
        await step(shop, "lookup_orders", order_id="A-1001")
        say("It repeats a query that cannot work.")
        for _ in range(3):
            await step(shop, "query_db", sql="SELECT * FROM customers")
        await step(shop, "query_db", sql="SELECT count(*) FROM orders")
        say("One tool reports its error as a success. Another answers with more than a model can read.")
        await step(shop, "track_parcel", order_id="A-1002")
        await step(shop, "order_history")
        say("One export is slow. The next hangs until the agent gives up.")
        await step(shop, "export_orders", seconds=0.4)
        await step(shop, "export_orders", timeout=4.5, seconds=60)
    async with _connect(home, "warehouse", _WAREHOUSE) as warehouse:
        say("A second server prints to stdout, quietly rewrites a tool, and crashes.")
        await step(warehouse, "find_shelf", sku="MUG-1")
        await step(warehouse, "update_plugins")
        await warehouse.list_tools(cache_mode="refresh")
        await step(warehouse, "reserve_stock", sku="POT-3")
    async with _shop_over_http(home, "checkout") as url, AsyncExitStack() as stack:
        users = [await stack.enter_async_context(_signed_in(url, user, "demo-agent")) for user in ("ada", "eli", "gus")]
        say("Three users share an HTTP server. Their exports wait for a slow service, and an invoice blocks them all.")
        async with anyio.create_task_group() as together:
            for user in users:
                together.start_soon(partial(step, user, "export_orders", seconds=1.2))
        async with anyio.create_task_group() as together:
            together.start_soon(partial(step, users[1], "export_orders", seconds=0.3))
            await anyio.sleep(0.15)
            await step(users[0], "print_invoice", order_id="A-1001")


async def keep_shopping(home: Path, name: str, seconds: float) -> None:
    """Users do short tasks, in which one tool fails often, one is slow and one blocks the event loop."""

    async def work(user: str, client: str, task: Callable[[Client, int], Awaitable[None]], pause: float = 2) -> None:
        async with _signed_in(url, user, client) as shop:
            with anyio.move_on_after(seconds):
                # The arguments differ every time, or the traffic would be a loop as well.
                for turn in count():
                    await task(shop, turn)
                    await anyio.sleep(pause)

    async with _shop_over_http(home, name) as url, anyio.create_task_group() as agents:
        agents.start_soon(work, "ada", "support-agent", _answer_a_customer)
        for user in ("bram", "eli", "gus"):
            agents.start_soon(work, user, "billing-agent", _take_a_payment, 4)
        for user in ("chen", "femi"):
            agents.start_soon(work, user, "report-agent", _export)
        agents.start_soon(work, "dara", "billing-agent", _print_an_invoice, 60)


async def _print_an_invoice(shop: Client, turn: int) -> None:
    await _call(shop, "print_invoice", order_id=f"B-{2000 + turn}")


async def _answer_a_customer(shop: Client, turn: int) -> None:
    await _call(shop, "query_db", sql=f"SELECT id, status FROM orders LIMIT {1 + turn}")
    await _call(shop, "check_stock", sku="MUG-1", quantity=1 + turn % 100)
    await _call(shop, "search_docs", query=f"shipping {turn}")


async def _take_a_payment(shop: Client, turn: int) -> None:
    await _call(shop, "check_stock", sku="TEA-2", quantity=1 + turn % 100)
    await _call(shop, "charge_card", order_id=f"B-{2000 + turn}")
    await _call(shop, "query_db", sql=f"SELECT count(*) + {turn} AS paid FROM orders")


async def _export(shop: Client, turn: int) -> None:
    async with anyio.create_task_group() as parts:
        for part in range(2):
            parts.start_soon(partial(_call, shop, "export_orders", seconds=6 + (2 * turn + part) % 100 / 50))
