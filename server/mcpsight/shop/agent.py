"""Scripted agents, which use the real SDK client and reach their servers through `mcpsight wrap`."""

import logging
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.types import Implementation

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
async def _connect(
    home: Path, name: str, module: list[str], settings: dict[str, str], client_name: str = "demo-agent"
) -> AsyncIterator[Client]:
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It would report the faults that are staged here.
    wrap = ["-P", "-m", "mcpsight", "wrap", "--name", name, "--home", str(home)]
    arguments = [*wrap, "--", sys.executable, "-P", "-m", *module]
    # As variables they reach the shop too, whose log records must be in the same chains as the wrapper's calls.
    variables = {f"MCPSIGHT_{name.upper()}": value for name, value in settings.items()}
    server = StdioServerParameters(command=sys.executable, args=arguments, env=os.environ | variables)
    with open(os.devnull, "w") as nowhere:
        me = Implementation(name=client_name, version="1.0")
        async with Client(stdio_client(server, nowhere), mode="legacy", client_info=me) as client:
            await client.list_tools()
            yield client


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

    async with _connect(home, "shop", _SHOP, _STORY_SETTINGS) as shop:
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
    async with _connect(home, "warehouse", _WAREHOUSE, _STORY_SETTINGS) as warehouse:
        say("A second server prints to stdout, quietly rewrites a tool, and crashes.")
        await step(warehouse, "find_shelf", sku="MUG-1")
        await step(warehouse, "update_plugins")
        await warehouse.list_tools(cache_mode="refresh")
        await step(warehouse, "reserve_stock", sku="POT-3")


async def keep_shopping(home: Path, name: str, seconds: float) -> None:
    """Three agents do short tasks, in which one tool fails often and one is slow, so that both alert rules hold."""

    async def work(client: str, task: Callable[[Client, int], Awaitable[None]]) -> None:
        async with _connect(home, name, _SHOP, {"chain_gap": "1s"}, client) as shop:
            with suppress(TimeoutError), anyio.fail_after(seconds):
                # The arguments differ every time, or the traffic would be a loop as well.
                for turn in count():
                    await task(shop, turn)
                    await anyio.sleep(2)

    async with anyio.create_task_group() as agents:
        agents.start_soon(work, "support-agent", _answer_a_customer)
        agents.start_soon(work, "billing-agent", _take_a_payment)
        agents.start_soon(work, "report-agent", _export)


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
        for part in range(3):
            parts.start_soon(partial(_call, shop, "export_orders", seconds=6 + (3 * turn + part) % 100 / 50))
