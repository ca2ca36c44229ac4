"""Decides which tool names may become labels and leave the machine. Strangers can invent any number of names."""

import re
from collections.abc import Iterable

from mcpsight.events import OTHER_TOOL
from mcpsight.privacy import masked_name, short_name
from mcpsight.record.protocol.catalog import MAX_TOOLS, Catalog

MAX_UNLISTED_LABELS = 50
MAX_LISTED_LABELS = 2000
MAX_LABELS_FOR_FAILING = 500
"""Kept in reserve, since an alert can name only a tool that has a label."""

_LABEL = re.compile(r"[A-Za-z0-9_./-]{1,128}")


class ToolLabels:
    def __init__(self) -> None:
        self.working: set[str] = set()
        """The tools that have succeeded. A server may run tools that it hides from its list."""
        self._listed: set[str] = set()
        self._listed_labels: set[str] = set()
        self._unlisted_labels: set[str] = set()
        self._made_up: dict[str, None] = {}

    def learn(self, names: Iterable[str]) -> None:
        if len(self._listed) < 2 * MAX_TOOLS:
            self._listed.update(name for name in names if len(name) <= 1024)

    def is_listed(self, name: object) -> bool:
        """In any list that the server has given."""
        return isinstance(name, str) and name in self._listed

    def name_and_label(self, name: object, catalog: Catalog | None) -> tuple[str | None, str | None]:
        """The name as it is stored, and a stand-in if that must not become a label. `catalog` is the session's own."""
        if isinstance(name, str) and name in self._listed:
            if catalog is not None and name not in catalog.tools:
                return short_name(name), OTHER_TOOL
            if name in self._listed_labels or self._give_label(name, self._listed_labels, MAX_LISTED_LABELS):
                return name, None
            return short_name(name), OTHER_TOOL
        shown = masked_name(name, is_suspect=catalog is not None)
        if shown is None or (shown not in self.working and (catalog is not None or shown in self._made_up)):
            return shown, OTHER_TOOL
        has_label = shown in self._unlisted_labels or self._give_label(
            shown, self._unlisted_labels, MAX_UNLISTED_LABELS
        )
        return shown, None if has_label else OTHER_TOOL

    def after_failure(self, name: str, label: str | None, *, is_unknown: bool) -> str | None:
        """The label of a call that has failed. Without a list, only the failure tells that its name was made up."""
        if name in self._listed:
            most = MAX_LISTED_LABELS + MAX_LABELS_FOR_FAILING
            return None if label and not is_unknown and self._give_label(name, self._listed_labels, most) else label
        if not is_unknown or name in self.working:
            return label
        self._made_up[name] = None
        if len(self._made_up) > MAX_LISTED_LABELS:
            del self._made_up[next(iter(self._made_up))]
        return OTHER_TOOL

    def note_success(self, name: str | None) -> None:
        if name and len(self.working) < MAX_LISTED_LABELS:
            self.working.add(name)

    @staticmethod
    def _give_label(name: str, labels: set[str], most: int) -> bool:
        if len(labels) < most and _LABEL.fullmatch(name) and short_name(name) == name:
            labels.add(name)
        return name in labels
