"""Keeps web pages out. The server cannot, since the `Host` that it sees is always its own."""

import re
from collections.abc import Iterable

from mcpsight.loopback import LOOPBACK
from mcpsight.record.taps.http.wire import RequestHead

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://" + _HOST.pattern)


def host_name(text: str, form: re.Pattern[str] = _HOST) -> str | None:
    match = form.fullmatch(text.lower())
    return (match[1] or match[2]) if match else None


class Guard:
    def __init__(self, allowed_hosts: Iterable[str]) -> None:
        self._allowed = LOOPBACK.union(allowed_hosts)

    def refusal(self, request: RequestHead) -> tuple[int, str] | None:
        if not request.path.startswith("/"):
            return 421, "it forwards only to its target, and is no general proxy. Ask for a path."
        if host_name(request.headers.get("host", "")) not in self._allowed:
            return 421, "this Host is not allowed. If it is yours, start the proxy with --allow-host NAME."
        if "origin" in request.headers and host_name(request.headers["origin"], _ORIGIN) not in self._allowed:
            return 403, "this Origin is not allowed. If it is yours, start the proxy with --allow-host NAME."
        return None
