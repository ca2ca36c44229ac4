"""Which limit applies to which tool, and the groups of tools that share one, for the queries."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple, TypeVar

from mcpsight.rules.logql import any_of, server_label, span, stream
from mcpsight.settings import Settings, ToolSettings

Setting = Literal["alert_error_rate", "alert_p95", "hung_after"]
_DEFAULTS = ToolSettings()


class Limit(NamedTuple):
    above: float
    """In the setting's own unit."""
    min_calls: int
    is_chosen: bool
    """The user set it for this server or tool, or made it stricter for all, so the tool's history plays no part."""


def limit_for(settings: Settings, setting: Setting, server: str | None, tool: str | None) -> Limit:
    found = settings.for_tool(server, tool)
    above: float = getattr(found, setting)
    is_chosen = above < getattr(_DEFAULTS, setting)
    for scope in ((server, None), (None, tool), (server, tool)):
        is_chosen = is_chosen or setting in settings.overrides.get(scope, ())
    return Limit(above, found.alert_min_calls, is_chosen)


class Scope(NamedTuple):
    """Some servers and tools with one limit, and all else that a rule needs to write its query about them."""

    job: str
    window: float
    limit: Limit
    servers: tuple[str, ...] = ()
    """Label matchers, as are `tools`."""
    tools: tuple[str, ...] = ()
    has_servers_limit: bool = True
    """False for tools with a limit of their own, which no rule about a whole server covers."""

    @property
    def recent(self) -> str:
        return span(self.window)

    def lines(self, *matchers: str) -> str:
        return self.servers_lines(*matchers, *self.tools)

    def servers_lines(self, *matchers: str) -> str:
        return stream(*matchers, 'history!="true"', *self.servers, job=self.job)


class _ServerLimits(NamedTuple):
    usual: Limit
    exceptions: tuple[tuple[str, Limit], ...]


def scopes(settings: Settings, setting: Setting | None, job: str) -> Iterator[Scope]:
    """Disjoint, and together they cover everything. Without overrides there is one, with no matcher."""
    if setting is None:
        yield Scope(job, settings.alert_window, Limit(0, 0, False))
        return
    tools = sorted({tool for _, tool in settings.overrides if tool is not None})
    limit_of = partial(limit_for, settings, setting)

    def limits_of(server: str | None) -> _ServerLimits:
        usual = limit_of(server, None)
        by_tool = ((tool, limit_of(server, tool)) for tool in tools)
        return _ServerLimits(usual, tuple((tool, own) for tool, own in by_tool if own != usual))

    servers = sorted({server for server, _ in settings.overrides if server is not None})
    by_server = {server_label(server): limits_of(server) for server in servers}
    for server_matchers, limits in _groups("server", limits_of(None), by_server):
        for tool_matchers, found in _groups("tool_name", limits.usual, dict(limits.exceptions)):
            yield Scope(job, settings.alert_window, found, server_matchers, tool_matchers, found == limits.usual)


_Value = TypeVar("_Value", Limit, _ServerLimits)


def _groups(label: str, usual: _Value, named: dict[str, _Value]) -> Iterator[tuple[tuple[str, ...], _Value]]:
    unusual = {name: value for name, value in named.items() if value != usual}
    yield (f"{label}!~{any_of(unusual)}",) if unusual else (), usual
    for shared in dict.fromkeys(unusual.values()):
        yield (f"{label}=~{any_of(name for name, value in unusual.items() if value == shared)}",), shared
