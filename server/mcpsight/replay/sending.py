"""Sends a case to a server with the SDK's client, and has the core judge each reply as it would a live one."""

import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple, cast

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED, REQUEST_TIMEOUT, Implementation
from msgspec.structs import replace

from mcpsight.events import CallEvent
from mcpsight.importers.feed import Feed
from mcpsight.importers.happenings import CANCELLED, MALFORMED_REPLY, LoggedCall, answered, comparable
from mcpsight.model.calls import Call, call_of
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.identity import REPLAY_KEY
from mcpsight.replay.cases import ANY_FAILURE, Case, CaseCall, ReplayError
from mcpsight.replay.contents import missing_from
from mcpsight.settings import Settings

_MOST_PAGES = 1000


class ReplayTarget(NamedTuple):
    command: Sequence[str]
    url: str | None
    headers: dict[str, str]
    timeout: float


class Replayed(NamedTuple):
    sent: CaseCall
    now: Call
    missing: list[str]
    """What the case's `contains` asks for, and the reply lacks."""

    @property
    def is_as_expected(self) -> bool:
        return self.ended_as_expected and not self.missing

    @property
    def ended_as_expected(self) -> bool:
        # A server that has died fails every call, which proves nothing about this one.
        is_servers_answer = self.now.is_error and self.now.outcome != "transport_error"
        endings = self.now.outcome, *((self.now.cause, ANY_FAILURE) if is_servers_answer else ())
        return self.sent.expect in endings


def send(
    case: Case,
    target: ReplayTarget,
    settings: Settings,
    permit: Callable[[list[str]], None],
    show: Callable[[Replayed], None],
) -> None:
    """`permit` gets the tools that are not marked read-only, before any call is sent, and raises to stop that."""
    if target.command and not shutil.which(target.command[0]):
        raise ReplayError(f"cannot start {target.command[0]}: there is no such program. Give its path.")
    anyio.run(_send, case, target, settings, permit, show)


async def _send(
    case: Case,
    target: ReplayTarget,
    settings: Settings,
    permit: Callable[[list[str]], None],
    show: Callable[[Replayed], None],
) -> None:
    feed = Feed("replay", settings, b"")
    try:
        async with _connected(target) as client:
            is_read_only = await _listed_tools(client)
            calls = [replace(call, tool=_as_listed(call.tool, is_read_only)) for call in case.calls]
            permit([tool for tool in dict.fromkeys(call.tool for call in calls) if not is_read_only.get(tool)])
            for number, call in enumerate(calls):
                logged = await _call(client, call, case.server or "server", str(number))
                end = [event for event in feed.events_of(logged) if isinstance(event, CallEvent)][-1]
                show(Replayed(call, call_of(logged.ended, end), missing_from(logged.ending, call.contains)))
    except Exception as faults:
        fault = _innermost(faults)
        if isinstance(fault, ReplayError):
            raise fault from None
        # A library's own words may repeat the URL, which can hold a secret.
        why = fault.message[:200] if isinstance(fault, MCPError) else type(fault).__name__
        check = "Check its URL, and any --header that it needs" if target.url else "Run its command alone to see why"
        raise ReplayError(f"cannot talk to the server: {why}. {check}.") from None


def _innermost(fault: BaseException) -> BaseException:
    return _innermost(fault.exceptions[0]) if isinstance(fault, BaseExceptionGroup) else fault


@asynccontextmanager
async def _connected(target: ReplayTarget) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        server: Any
        if target.url:
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=target.headers, timeout=None))
            server = streamable_http_client(target.url, http_client=http)
        else:
            server = StdioServerParameters(command=target.command[0], args=[*target.command[1:]], env={**os.environ})
        us = Implementation(name="mcpsight-replay", version="1")
        client = Client(server, client_info=us, read_timeout_seconds=target.timeout)
        yield await stack.enter_async_context(client)


def _as_listed(tool: str, listed: Collection[str]) -> str:
    """A transcript has a name as the model knew it, with underscores for the marks that its API does not allow."""
    alike = [name for name in listed if re.search(r"[^\w-]", name) and comparable(name) == comparable(tool)]
    return alike[0] if len(alike) == 1 and tool not in listed else tool


async def _listed_tools(client: Client) -> dict[str, bool]:
    """Whether each is marked read-only."""
    found: dict[str, bool] = {}
    cursor = None
    for _ in range(_MOST_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except (MCPError, ValueError):  # With no list, no tool is known to be harmless.
            break
        found |= {tool.name: bool(tool.annotations and tool.annotations.read_only_hint) for tool in page.tools}
        if (cursor := page.next_cursor) is None:
            break
    return found


async def _call(client: Client, call: CaseCall, server: str, call_id: str) -> LoggedCall:
    asked, began = time.time(), time.monotonic()
    try:
        result = await client.call_tool(call.tool, call.arguments, meta=cast(Any, {REPLAY_KEY: True}))
        ending = answered(result.model_dump(mode="json", by_alias=True, exclude_none=True))
    except MCPError as error:
        if error.code == REQUEST_TIMEOUT and time.monotonic() - began >= (client.read_timeout_seconds or 0):
            ending = CANCELLED
        elif error.code == CONNECTION_CLOSED and "closed" in error.message:
            ending = Ending("transport_error", error.message)
        else:
            ending = Ending("protocol_error", error.message, error.code)
    except ValueError:
        ending = MALFORMED_REPLY
    except RuntimeError as error:
        if not re.search(r"(?i)schema|structured content", str(error)):
            raise
        ending = Ending("invalid_result", "The result does not match the tool's output schema")
    took = time.monotonic() - began
    return LoggedCall(
        conversation="",
        call_id=call_id,
        server=server,
        tool=call.tool,
        arguments=call.arguments,
        asked=asked,
        ended=asked + took,
        duration=took,
        ending=ending,
    )
