"""The tool list as the probe last saw it, and the `drift` finding for a change."""

from contextlib import nullcontext

import msgspec

from mcpsight.events import FORMAT, FindingEvent, Moment
from mcpsight.privacy import short_name
from mcpsight.record.detectors.base import listed
from mcpsight.record.detectors.drift import History, Known
from mcpsight.record.protocol.catalog import Catalog

# During a rolling deployment, the old and the new replicas answer in turn.
_DEPLOYMENT_LASTS = 3600
_MOST_LISTS = 8
_MOST_CHANGES = 20


class KnownListing(msgspec.Struct):
    names: list[str] = []
    definitions: Known = {}
    latest: str | None = None
    replaced: dict[str, float] = {}
    """The hashes of earlier lists, and when each was last replaced by another."""

    def compare(self, catalog: Catalog, server: str, now: float) -> FindingEvent | None:
        """Learns the list. Each change is returned once."""
        if catalog.hash == self.latest:
            return None
        recent = [pair for pair in self.replaced.items() if now - pair[1] < _DEPLOYMENT_LASTS][-_MOST_LISTS:]
        is_news = self.latest is not None and catalog.hash not in dict(recent)
        self.replaced = dict(recent) | ({self.latest: now} if self.latest else {})
        self.latest = catalog.hash
        before, self.names = set(self.names), sorted(short_name(name) or "" for name in catalog.tools)
        redefined = History(lambda: nullcontext(self.definitions)).compare(catalog, first_in_session=True)
        self.definitions = {name: self.definitions[name] for name in self.names if name in self.definitions}
        added, removed = sorted(set(self.names) - before), sorted(before - set(self.names))
        if not (is_news and (added or removed or redefined)):
            return None
        names = {"added": added, "removed": removed, "changed": list(redefined)}
        what = "; ".join(f"{kind} {listed(some)}" for kind, some in names.items() if some)
        breaks_clients = bool(removed or redefined)
        advice = "Check that this was meant: clients may still hold the old list." if breaks_clients else ""
        return FindingEvent(
            FORMAT,
            Moment(now, 0).timestamp,
            server,
            anomaly="drift",
            severity="warning" if breaks_clients else "info",
            summary=f"The tool list changed between two probes: {what}. {advice}".rstrip(),
            added=added,
            removed=removed,
            changed=list(redefined),
            changes=[change for some in redefined.values() for change in some][:_MOST_CHANGES],
        )
