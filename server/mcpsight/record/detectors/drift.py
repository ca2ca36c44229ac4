"""`drift`: the tools that a server offers have changed, within a session or since an earlier one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import msgspec

from mcpsight.events import Moment, ToolChange
from mcpsight.privacy import short_name
from mcpsight.record.detectors.base import Detector, listed, named
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.catalog import MAX_TOOLS, Catalog, fingerprint
from mcpsight.record.protocol.messages import canonical
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin

_TEXT_LIMIT = 2000
_MAX_CHANGES = 20
_MAX_VERSIONS = 4
# Other fields come and go with the protocol revision that a client asks for.
_LASTING_FIELDS = ("description", "inputSchema")


class Definition(msgspec.Struct):
    hash: str
    texts: dict[str, str]


Known = dict[str, list[Definition]]
"""For each tool, the definition that it last began a session with, and those it took on later."""


class History:
    """What a server offered in earlier sessions. `edit` lends it out, and keeps what was changed."""

    def __init__(self, edit: Callable[[], AbstractContextManager[Known]]) -> None:
        self._edit = edit
        self._compared: str | None = None

    def compare(self, catalog: Catalog, first_in_session: bool) -> dict[str, list[ToolChange]]:
        """The tools that `catalog` redefines. Each change is returned once."""
        redefined: dict[str, list[ToolChange]] = {}
        if catalog.hash == self._compared:
            return redefined
        self._compared = catalog.hash
        with self._edit() as known:
            for full_name, tool in catalog.tools.items():
                name, lasting = short_name(full_name) or "", {key: tool.get(key) for key in _LASTING_FIELDS}
                versions, digest = known.get(name, []), fingerprint(lasting)
                if any(version.hash == digest for version in versions):
                    continue
                now = Definition(digest, {key: _text(value) for key, value in lasting.items()})
                if versions:
                    redefined[name] = _changes(name, versions[-1].texts, now.texts)
                if versions or len(known) < MAX_TOOLS:
                    known[name] = [now] if first_in_session else [*versions[: _MAX_VERSIONS - 1], now]
        return redefined


class Drift(Detector):
    def __init__(self, server: RecordedServer, origin: Origin, history: History) -> None:
        super().__init__(server, origin)
        self._history = history
        self._last_tool: str | None = None

    def call_started(self, call: LiveCall) -> None:
        self._last_tool = call.tool_name

    def tools_listed(self, before: Catalog | None, now: Catalog, announced: bool, at: Moment) -> None:
        if before is not None and before.hash != now.hash:
            self._within_session(before, now, announced, at)
        redefined = self._history.compare(now, first_in_session=before is None)
        if before is None and redefined:
            summary = (
                f"Since an earlier session, the server has redefined {listed(list(redefined))}. "
                "That is expected after an upgrade; otherwise read the old and new text in this finding."
            )
            changes = [change for some in redefined.values() for change in some][:_MAX_CHANGES]
            self.report("drift", "info", summary, None, at, changed=list(redefined), changes=changes)

    def _within_session(self, before: Catalog, now: Catalog, announced: bool, at: Moment) -> None:
        names = {
            "added": sorted(now.tools.keys() - before.tools.keys()),
            "removed": sorted(before.tools.keys() - now.tools.keys()),
            "changed": sorted(name for name, digest in now.hashes.items() if before.hashes.get(name, digest) != digest),
        }
        if names["changed"]:
            advice = "The agent may be following other instructions now: read the old and new text in this finding."
        elif names["removed"]:
            advice = "An agent that holds the old list will fail on it: check that this was meant."
        elif announced:
            advice = "The server offers additions by design, so this needs nothing."
        else:
            advice = "The server did not announce it: send list_changed, or clients will keep the old list."
        harmless = announced and not names["changed"] and not names["removed"]
        what = "; ".join(f"{kind} {listed(some)}" for kind, some in names.items() if some)
        when = f", after a call to {named(self._last_tool)}" if self._last_tool else ""
        changes = [
            change
            for name in names["changed"][:_MAX_CHANGES]
            for change in _changes(name, before.tools[name], now.tools[name])
        ]
        self.report(
            "drift",
            "info" if harmless else "warning",
            f"The tool list changed during the session{when}: {what}. {advice}",
            None,
            at,
            changes=changes[:_MAX_CHANGES],
            **{kind: [short_name(name) or "" for name in some] for kind, some in names.items()},
        )


def _changes(name: str, old: dict[str, Any], new: dict[str, Any]) -> list[ToolChange]:
    fields = [field for field in {**old, **new} if old.get(field) != new.get(field)]
    return [
        ToolChange(short_name(name) or "", short_name(field) or "", _text(old.get(field)), _text(new.get(field)))
        for field in fields
    ]


def _text(value: Any) -> str:
    text = value if isinstance(value, str | None) else canonical(value).decode()
    return short_name(text, _TEXT_LIMIT) or ""
