"""The groups of servers and tools that share a limit, as label matchers."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeVar

from mcpsight.settings import Settings
from mcpsight.stack.logql import any_of, server_label

_Shared = TypeVar("_Shared")


class LimitGroup(NamedTuple):
    matchers: tuple[str, ...]
    limit: float
    """In the setting's own unit."""
    min_calls: int


def scopes(settings: Settings, setting: Literal["alert_error_rate", "alert_p95"]) -> Iterator[LimitGroup]:
    """Disjoint, and together they cover everything. The first has the general limit."""
    servers = sorted({server for server, _ in settings.overrides if server is not None})
    tools = sorted({tool for _, tool in settings.overrides if tool is not None})

    def limits_of(server: str | None) -> tuple[tuple[float, int], ...]:
        """The server's own, and then each tool's."""
        found = (settings.for_tool(server, tool) for tool in (None, *tools))
        return tuple((getattr(each, setting), each.alert_min_calls) for each in found)

    by_server = {server_label(server): limits_of(server) for server in servers}
    for of_servers, (usual, *own) in _groups("server", limits_of(None), by_server):
        for of_tools, limit in _groups("tool_name", usual, dict(zip(tools, own, strict=True))):
            yield LimitGroup(of_servers + of_tools, *limit)


def _groups(label: str, usual: _Shared, named: dict[str, _Shared]) -> Iterator[tuple[tuple[str, ...], _Shared]]:
    unusual = {name: value for name, value in named.items() if value != usual}
    yield (f"{label}!~{any_of(unusual)}",) if unusual else (), usual
    for shared in dict.fromkeys(unusual.values()):
        yield (f"{label}=~{any_of(name for name, value in unusual.items() if value == shared)}",), shared
