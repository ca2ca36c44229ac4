"""Which limit applies to which tool."""

from typing import Literal, NamedTuple

from mcpsight.settings import Settings, ToolSettings

Setting = Literal["alert_error_rate", "alert_p95", "hung_after"]
_DEFAULTS = ToolSettings()


class Limit(NamedTuple):
    above: float
    """In the setting's own unit."""
    min_calls: int
    is_chosen: bool
    """The user set it for this server or tool, or made it stricter for all, so the tool's baseline plays no part."""


def limit_for(settings: Settings, setting: Setting, server: str | None, tool: str | None) -> Limit:
    found = settings.for_tool(server, tool)
    above: float = getattr(found, setting)
    is_chosen = above < getattr(_DEFAULTS, setting)
    for scope in ((server, None), (None, tool), (server, tool)):
        is_chosen = is_chosen or setting in settings.overrides.get(scope, ())
    return Limit(above, found.alert_min_calls, is_chosen)
