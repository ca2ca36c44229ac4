"""Where a probe goes, and with which headers. Both may hold secrets, so no error here repeats either."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from mcpsight.settings import Settings, SettingsError
from mcpsight.watch.delivery import parse_url

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_NAMES_A_CREDENTIAL = re.compile("auth|key|token|secret|cookie|pass|jwt|assertion|signature", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    server: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    has_credentials: bool = False


def targets(settings: Settings, environ: Mapping[str, str]) -> list[Target]:
    """One for each server that has a `probe`."""
    found = []
    for server in settings.by_server:
        if url := (own := settings.for_server(server)).probe:
            parts = parse_url(f"servers.{server}.probe", url, ("http", "https"), "http://localhost:8000/mcp")
            headers = {name: _expanded(server, value, environ) for name, value in own.probe_headers.items()}
            has_credentials = bool(parts.username or _NAMES_A_CREDENTIAL.search(parts.query)) or any(
                _NAMES_A_CREDENTIAL.search(name) or _VARIABLE.search(value) for name, value in own.probe_headers.items()
            )
            found.append(Target(server, url, headers, has_credentials))
    return found


def _expanded(server: str, template: str, environ: Mapping[str, str]) -> str:
    def value_of(variable: re.Match[str]) -> str:
        where = f"probe_headers of {server} uses the variable {variable[1]}"
        if not (value := environ.get(variable[1], "").strip()):
            raise SettingsError(f"{where}, which is not set. Set it where `mcpsight watch` runs.")
        if not (value.isascii() and value.isprintable()):
            raise SettingsError(f"{where}, which holds a line break or a character that is not ASCII. Set it again.")
        return value

    return _VARIABLE.sub(value_of, template)
