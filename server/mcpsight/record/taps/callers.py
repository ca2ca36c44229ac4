"""Names who sent an HTTP request, from the headers that the `user_header` and `tenant_header` settings choose."""

from collections.abc import Mapping

from mcpsight.record.protocol.calls import Caller
from mcpsight.settings import Settings


def caller_from_headers(settings: Settings, headers: Mapping[str, str]) -> Caller | None:
    """`settings` are one server's. `headers` must find a name that is given in lower case."""
    user = _value(headers, settings.user_header)
    tenant = _value(headers, settings.tenant_header)
    return Caller(user, tenant) if user or tenant else None


def _value(headers: Mapping[str, str], name: str | None) -> str | None:
    value = headers.get(name) if name else None
    # A header's bytes that are not UTF-8 come as lone surrogates, which no event can hold.
    return (value.strip().encode(errors="replace").decode() or None) if value else None
