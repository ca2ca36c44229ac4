"""A server that the proxy connects to. Of its URL, only the host and port may ever be shown."""

import re
from base64 import b64encode

from yarl import URL

from mcpsight.loopback import LOOPBACK

_THIS_MACHINE = LOOPBACK | {"0.0.0.0", "::"}
_USUAL_PATH = re.compile(r"(?:/(?:mcp|sse|api|v\d))*/?")


class ProxyTarget:
    def __init__(self, text: str) -> None:
        try:
            url = URL(text.strip())
            valid = url.scheme in ("http", "https") and url.port and re.fullmatch(r"[\w.:%-]+", url.raw_host or "")
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("an http:// or https:// URL, such as http://127.0.0.1:8000/mcp")
        self.url = url
        self.address = f"[{url.raw_host}]:{url.port}" if ":" in str(url.raw_host) else f"{url.raw_host}:{url.port}"
        self.origin = str(url.origin())
        login = f"{url.user or ''}:{url.password or ''}"
        self.authorization = f"Basic {b64encode(login.encode()).decode()}" if login != ":" else None

    @property
    def harmless_path(self) -> str | None:
        """The path, if it is too common to hold a secret."""
        return self.url.raw_path if _USUAL_PATH.fullmatch(self.url.raw_path) else None

    def has_path(self, path_and_query: str) -> bool:
        return path_and_query.partition("?")[0].rstrip("/") == self.url.raw_path.rstrip("/")

    def path_for(self, path_and_query: str) -> str:
        """Where a request goes: its own path, to the letter. The target's path gets the target's query too."""
        if self.url.raw_query_string and self.has_path(path_and_query):
            path, _, query = path_and_query.partition("?")
            given = {pair.partition("=")[0] for pair in query.split("&")}
            added = [pair for pair in self.url.raw_query_string.split("&") if pair.partition("=")[0] not in given]
            path_and_query = f"{path}?{'&'.join(filter(None, [*added, query]))}"
        return path_and_query

    def is_at(self, host: str | None, port: int | None) -> bool:
        return port == self.url.port and (host == self.url.host or {host, self.url.host} <= _THIS_MACHINE)

    def owns(self, reference: str) -> bool:
        """Whether a URL that the server gave leads back to it."""
        try:
            url = self.url.join(URL(reference.replace("\\", "/")))
            return url.scheme == self.url.scheme and self.is_at(url.host, url.port)
        except ValueError:
            return False


def without_origin(reference: str) -> str:
    """The same path and query, on whichever address the client is using."""
    # Browsers and Node read a backslash as a slash.
    origin = re.match(r"\s*(?:(?i:https?):[/\\]*|[/\\]{2,})[^/\\?#]*[/\\]?", reference)
    if origin is None:
        return reference
    rest = reference[origin.end() :]
    return f"/./{rest}" if rest.startswith(("/", "\\")) else f"/{rest}"  # Two slashes would name a host.
