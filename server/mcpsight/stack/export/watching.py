"""The Kubernetes manifest that runs `mcpsight watch --loki`."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from string import Template

import msgspec

from mcpsight.settings import Settings
from mcpsight.stack.export.sources import own

# Named one by one, since other settings hold secrets.
_LIMITS = ("alert_window", "alert_error_rate", "alert_p95", "alert_min_calls", "slo", "expect_up", "trace_url")


def manifest(settings: Settings, loki_url: str, image: str) -> str:
    limits = textwrap.indent("\n".join(_config_lines(settings)), " " * 4)
    return Template(own("watch.yaml")).substitute(limits=limits, loki_url=json.dumps(loki_url), image=json.dumps(image))


def _config_lines(settings: Settings) -> Iterator[str]:
    yield from _pairs(msgspec.structs.asdict(settings) | msgspec.structs.asdict(settings.defaults), _LIMITS)
    for (server, tool), limits in settings.overrides.items():
        of_server = settings.by_server.get(server or "", {}) if tool is None else {}
        # A tool's own hung_after says that its habit excuses no hang.
        if pairs := list(_pairs({**limits, **of_server}, (*_LIMITS, "hung_after"))):
            names = (f"{kind}.{_toml(name)}" for kind, name in (("servers", server), ("tools", tool)) if name)
            yield from ("", f"[{'.'.join(names)}]", *pairs)


def _pairs(values: Mapping[str, object], names: tuple[str, ...]) -> Iterator[str]:
    return (f"{name} = {_toml(values[name])}" for name in names if values.get(name) is not None)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
