"""What all sessions with one server share, and how their events get out."""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

from mcpsight.events import FORMAT, OTHER_TOOL, Event, Moment
from mcpsight.privacy import Context, Privacy, short_name
from mcpsight.record.protocol.catalog import Catalog
from mcpsight.settings import Settings

MAX_UNLISTED_LABELS = 50
MAX_LISTED_LABELS = 2000
_LABEL = re.compile(r"[A-Za-z0-9_./-]{1,128}")


class RecordedServer:
    def __init__(self, name: str, settings: Settings, privacy: Privacy, sink: Callable[[Event], None]) -> None:
        self.name = name
        self.settings = settings
        self.privacy = privacy
        self.catalog: Catalog | None = None
        """The list that any session saw last."""
        self.recent_arguments: deque[Any] = deque(maxlen=8)
        """For masking a message that belongs to no one call."""
        self.version: str | None = None
        """What any session learned last. A stateless server tells it in one exchange, and is called in another."""
        self.handshakes = 0
        self.working_tools: set[str] = set()
        self.record = sink
        self._listed: set[str] = set()
        self._unlisted: set[str] = set()

    def recent_context(self) -> Context:
        return Context(list(self.recent_arguments))

    def stamp(self, at: Moment, session_id: str | None) -> tuple[int, str, str, str | None]:
        """The fields with which every event begins."""
        return FORMAT, at.timestamp, self.name, session_id

    def emit(self, kind: type[Event], at: Moment, session_id: str | None, **fields: Any) -> None:
        self.record(kind(*self.stamp(at, session_id), **fields))

    def learn(self, catalog: Catalog) -> None:
        self.catalog = catalog
        for name in catalog.tools:
            if len(self._listed) < MAX_LISTED_LABELS and _LABEL.fullmatch(name):
                self._listed.add(name)

    def note_success(self, tool_name: str | None) -> None:
        if tool_name and len(self.working_tools) < MAX_LISTED_LABELS:
            self.working_tools.add(tool_name)

    def name_and_label(self, name: object, catalog: Catalog | None) -> tuple[str | None, str | None]:
        """A tool's name, and a stand-in if that must not become a label: strangers can invent any number."""
        if isinstance(name, str) and name in self._listed:
            return name, None if catalog is None or name in catalog.tools else OTHER_TOOL
        shown = short_name(name)
        # A server may run tools that it hides from its list.
        is_unheard_of = catalog is not None and shown not in self.working_tools
        if is_unheard_of or shown is None or not _LABEL.fullmatch(shown):
            return shown, OTHER_TOOL
        if len(self._unlisted) < MAX_UNLISTED_LABELS:
            self._unlisted.add(shown)
        return shown, None if shown in self._unlisted else OTHER_TOOL
