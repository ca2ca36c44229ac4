"""Keeps web pages out. The server cannot, since the `Host` that it sees is always its own."""

import re
from collections.abc import Iterable

from aiohttp import web

from mcpsight.loopback import LOOPBACK

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://" + _HOST.pattern)


def host_name(text: str, form: re.Pattern[str] = _HOST) -> str | None:
    match = form.fullmatch(text.lower())
    return (match[1] or match[2]) if match else None


class Guard:
    def __init__(self, allowed_hosts: Iterable[str]) -> None:
        self._allowed = LOOPBACK.union(allowed_hosts)

    def refusal(self, request: web.BaseRequest) -> tuple[int, str] | None:
        if not request.raw_path.startswith("/"):
            return 421, "it forwards only to its target, and is no general proxy. Ask for a path."
        if not all(host_name(host) in self._allowed for host in request.headers.getall("Host", [""])):
            return 421, "this Host is not allowed. If it is yours, start the proxy with --allow-host NAME."
        if not all(host_name(origin, _ORIGIN) in self._allowed for origin in request.headers.getall("Origin", [])):
            return 403, "this Origin is not allowed. If it is yours, start the proxy with --allow-host NAME."
        return None
