"""`drift`: the tools that a server offers have changed, within a session or since an earlier one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import msgspec

from mcpsight.events import MAX_LINE_BYTES, Moment, ToolChange
from mcpsight.hashing import digest
from mcpsight.privacy import short_name
from mcpsight.record.detectors.base import Detector, listed, named
from mcpsight.record.detectors.long_texts import shortened_pair, size_of, within
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.catalog import MAX_TOOLS, Catalog, fingerprint
from mcpsight.record.protocol.messages import canonical
from mcpsight.record.protocol.schema import in_fixed_order
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin

_ROOM_FOR_CHANGES = MAX_LINE_BYTES * 3 // 4
_TEXT_KEPT = 64_000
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
                versions, its_hash = known.get(name, []), fingerprint(lasting)
                if any(version.hash == its_hash for version in versions):
                    continue
                now = Definition(its_hash, {key: _text(value) for key, value in lasting.items()})
                # 0.1.0 hashed a schema's lists in the order in which they came, and kept 2,000 characters of each text.
                as_sent = digest(canonical(lasting))
                if same := [old for old in versions if old.hash == as_sent or _differs_only_in_order(old, now)]:
                    versions[versions.index(same[0])] = now
                    continue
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

    def call_started(self, call: LiveCall, beside: LiveCall | None) -> None:
        self._last_tool = call.public_name

    def tools_listed(self, before: Catalog | None, now: Catalog, announced: bool, at: Moment) -> None:
        if before is not None and before.hash != now.hash:
            self._within_session(before, now, announced, at)
        redefined = self._history.compare(now, first_in_session=before is None)
        if before is None and redefined:
            summary = (
                f"Since an earlier session, the server has redefined {listed(list(redefined))}. "
                "That is expected after an upgrade; otherwise read the old and new text in this finding."
            )
            changes = _fitted([change for some in redefined.values() for change in some])
            self.report("drift", "info", summary, None, at, changed=list(redefined), changes=changes)

    def _within_session(self, before: Catalog, now: Catalog, announced: bool, at: Moment) -> None:
        added, removed = sorted(now.tools.keys() - before.tools.keys()), sorted(before.tools.keys() - now.tools.keys())
        changed = sorted(name for name in now.hashes.keys() & before.hashes if now.hashes[name] != before.hashes[name])
        names = {"added": added, "removed": removed, "changed": changed}
        if not (added or removed or changed):
            return
        if changed:
            advice = "The agent may be following other instructions now: read the old and new text in this finding."
        elif removed:
            advice = "An agent that holds the old list will fail on it: check that this was meant."
        elif announced:
            advice = "The server offers additions by design, so this needs nothing."
        else:
            advice = "The server did not announce it: send list_changed, or clients will keep the old list."
        harmless = announced and not changed and not removed
        what = "; ".join(f"{kind} {listed(some)}" for kind, some in names.items() if some)
        when = f", after a call to {named(self._last_tool)}" if self._last_tool else ""
        changes = [
            change
            for name in changed[:_MAX_CHANGES]
            for change in _changes(name, in_fixed_order(before.tools[name]), in_fixed_order(now.tools[name]))
        ]
        self.report(
            "drift",
            "info" if harmless else "warning",
            f"The tool list changed during the session{when}: {what}. {advice}",
            None,
            at,
            changes=_fitted(changes),
            added=_short(added),
            removed=_short(removed),
            changed=_short(changed),
        )


def _short(names: list[str]) -> list[str]:
    return [short_name(name) or "" for name in names]


def _differs_only_in_order(old: Definition, new: Definition) -> bool:
    try:
        schemas = [in_fixed_order(msgspec.json.decode(version.texts["inputSchema"])) for version in (old, new)]
    except (ValueError, RecursionError, KeyError):  # It was cut, so it may differ anywhere.
        return False
    # Where the texts are equal, the hashes differ for what was masked in them.
    return old.texts != new.texts and schemas[0] == schemas[1] and old.texts["description"] == new.texts["description"]


def _changes(name: str, old: dict[str, Any], new: dict[str, Any]) -> list[ToolChange]:
    fields = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return [
        ToolChange(short_name(name) or "", short_name(key) or "", _text(old.get(key)), _text(new.get(key)))
        for key in fields
    ]


def _text(value: Any) -> str:
    text = value if isinstance(value, str | None) else canonical(value).decode()
    return short_name(text and within(text, _TEXT_KEPT), _TEXT_KEPT) or ""


def _fitted(changes: list[ToolChange]) -> list[ToolChange]:
    """Shortened only as far as the event needs. A small change leaves its room to the larger ones."""
    changes, room = changes[:_MAX_CHANGES], _ROOM_FOR_CHANGES
    for number, change in enumerate(sorted(changes, key=lambda change: len(change.old) + len(change.new))):
        change.old, change.new = shortened_pair(change.old, change.new, room // (len(changes) - number))
        room -= size_of(change.old) + size_of(change.new)
    return changes
