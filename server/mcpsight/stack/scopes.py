"""Splits all servers and tools into disjoint groups, each with one limit."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from mcpsight.settings import Settings, ToolSettings
from mcpsight.stack.logql import any_of, server_label


class Limit(NamedTuple):
    above: float
    min_calls: int


class _ServerLimits(NamedTuple):
    usual: Limit
    exceptions: tuple[tuple[str, Limit], ...]


def scopes(settings: Settings, limit: Callable[[ToolSettings], float]) -> Iterator[tuple[list[str], Limit]]:
    """Label matchers, and the limit of what they select. Without overrides: one group and no matcher."""
    tools = sorted({tool for _, tool in settings.overrides if tool is not None})

    def limit_of(server: str | None, tool: str | None) -> Limit:
        thresholds = settings.for_tool(server, tool)
        return Limit(limit(thresholds), thresholds.alert_min_calls)

    def limits_of(server: str | None) -> _ServerLimits:
        usual = limit_of(server, None)
        by_tool = ((tool, limit_of(server, tool)) for tool in tools)
        return _ServerLimits(usual, tuple((tool, own) for tool, own in by_tool if own != usual))

    servers = sorted({server for server, _ in settings.overrides if server is not None})
    by_server = {server_label(server): limits_of(server) for server in servers}
    for server_matchers, limits in _groups("server", limits_of(None), by_server):
        for tool_matchers, found in _groups("tool_name", limits.usual, dict(limits.exceptions)):
            yield server_matchers + tool_matchers, found


_Value = TypeVar("_Value", Limit, _ServerLimits)


def _groups(label: str, usual: _Value, named: dict[str, _Value]) -> Iterator[tuple[list[str], _Value]]:
    unusual = {name: value for name, value in named.items() if value != usual}
    yield [f"{label}!~{any_of(unusual)}"] if unusual else [], usual
    for shared in dict.fromkeys(unusual.values()):
        yield [f"{label}=~{any_of(name for name, value in unusual.items() if value == shared)}"], shared
