"""A server's tool list, put together from its pages."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from mcpsight.events import MAX_LINE_BYTES, ToolEntry
from mcpsight.hashing import digest
from mcpsight.privacy import short_name
from mcpsight.record.protocol.messages import Json, canonical, object_at
from mcpsight.record.protocol.schema import in_fixed_order

MAX_TOOLS = 20_000
_MAX_UNFINISHED = 8


def fingerprint(value: Any) -> str:
    """Not keyed: definitions are no secret, and two hosts should agree on them."""
    return digest(canonical(in_fixed_order(value)))


def _is_for_apps_only(tool: Json) -> bool:
    visibility = object_at(tool, "_meta", "ui").get("visibility")
    is_hidden = isinstance(visibility, list) and "model" not in visibility
    return is_hidden or object_at(tool, "_meta").get("openai/visibility") == "private"


class Catalog:
    def __init__(self, tools: Iterable[Json], asked_at: int) -> None:
        self.asked_at = asked_at
        """How many changes the server had announced when the client asked for it."""
        definitions = {tool["name"]: tool for tool in tools}
        # `_meta` is no part of what the model reads, and may differ in every reply.
        self.tools = {name: {key: tool[key] for key in tool if key != "_meta"} for name, tool in definitions.items()}
        self.app_only = {name for name, tool in definitions.items() if _is_for_apps_only(tool)}
        """The tools that only an MCP App's panel calls, and no model."""
        self.hashes = {name: fingerprint(tool) for name, tool in self.tools.items()}
        self.hash = fingerprint(self.hashes)

    def entries(self) -> Iterator[list[ToolEntry]]:
        """The list in parts that each fit one event."""
        part: list[ToolEntry] = []
        size = 0
        for name, tool in self.tools.items():
            hashes = (
                self.hashes[name],
                fingerprint(tool.get("description")),
                fingerprint(tool.get("inputSchema")),
            )
            part.append(ToolEntry(short_name(name) or "", *hashes, len(canonical(tool))))
            size += len(msgspec.json.encode(part[-1]))
            if size > MAX_LINE_BYTES * 3 // 4:
                yield part
                part, size = [], 0
        if part or not self.tools:
            yield part


class ToolLists:
    """Follows one session's `tools/list` replies. Only a complete chain of cursors makes a list."""

    def __init__(self) -> None:
        self.latest: Catalog | None = None
        self.announcements = 0
        self._unfinished: dict[bytes, tuple[list[Json], int]] = {}

    @property
    def current(self) -> Catalog | None:
        """The latest list, unless the server has since announced a change."""
        return self.latest if self.latest and self.latest.asked_at == self.announcements else None

    @property
    def is_outdated(self) -> bool:
        return self.announcements > (self.latest.asked_at if self.latest else 0)

    def announce_change(self) -> None:
        self.announcements += 1
        self._unfinished.clear()  # Pages from before and after a change make a list that never existed.

    def add_page(self, params: Json, result: Json, asked_at: int) -> Catalog | None:
        cursor, page = params.get("cursor"), result.get("tools")
        tools, asked_at = ([], asked_at) if cursor is None else self._unfinished.pop(canonical(cursor), (None, 0))
        if tools is None or not isinstance(page, list) or len(tools) + len(page) > MAX_TOOLS:
            return None
        tools += [tool for tool in page if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
        if result.get("nextCursor") is None:
            self.latest = Catalog(tools, asked_at)
            return self.latest
        if len(self._unfinished) >= _MAX_UNFINISHED:
            del self._unfinished[next(iter(self._unfinished))]
        self._unfinished[canonical(result["nextCursor"])] = tools, asked_at
        return None
