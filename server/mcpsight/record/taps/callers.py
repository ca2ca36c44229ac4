"""Names who sent an HTTP request, from its headers."""

from collections.abc import Iterable, Mapping

from mcpsight.privacy.secrets import is_secret_name
from mcpsight.record.protocol.calls import Caller
from mcpsight.record.protocol.identity import PROBE_CLIENT
from mcpsight.settings import Settings


def caller_from_headers(settings: Settings, headers: Mapping[str, str]) -> Caller | None:
    """`settings` are one server's. `headers` must find a name that is given in lower case."""
    user, tenant = _value(headers, settings.user_header), _value(headers, settings.tenant_header)
    is_probe = headers.get("user-agent", "").startswith(PROBE_CLIENT)
    return Caller(user, tenant, is_probe=is_probe) if user or tenant or is_probe else None


def has_credentials(query: str, header_names: Iterable[str]) -> bool:
    """Whether a request tried to sign in: with `Authorization`, an API key's header, or a token in its URL."""
    names = (*header_names, *(pair.partition("=")[0] for pair in query.split("&", 64)))
    # A load balancer sets cookies of its own, and `Mcp-Param-*` repeats a tool's arguments.
    return any(is_secret_name(name) for name in names if not name.lower().startswith(("mcp-", "cookie")))


def _value(headers: Mapping[str, str], name: str | None) -> str | None:
    value = headers.get(name) if name else None
    # A header's bytes that are not UTF-8 come as lone surrogates, which no event can hold.
    return (value.strip().encode(errors="replace").decode() or None) if value else None
