"""What all sessions with one server share, and how their events get out."""

from collections.abc import Callable

from mcpsight.events import FORMAT, Event, Moment
from mcpsight.privacy import Privacy
from mcpsight.record.protocol.callers import Callers
from mcpsight.record.protocol.catalog import Catalog
from mcpsight.record.protocol.failures.blame import ToolHistories
from mcpsight.record.protocol.labels import ToolLabels
from mcpsight.settings import Settings


class RecordedServer:
    def __init__(self, name: str, settings: Settings, privacy: Privacy, sink: Callable[[Event], None]) -> None:
        self.name = name
        self.settings = settings
        self.privacy = privacy
        self.callers = Callers(settings.for_server(name).tags, privacy.key)
        self.catalog: Catalog | None = None
        """The list that any session saw last."""
        self.version: str | None = None
        """What any session learned last. A stateless server tells it in one exchange, and is called in another."""
        self.handshakes = 0
        self.labels = ToolLabels()
        self.histories = ToolHistories()
        self.bytes_held = 0
        """The size of the large arguments that open calls hold."""
        self.record = sink

    def stamp(self, at: Moment, session_id: str | None) -> tuple[int, str, str, str | None]:
        """The fields with which every event begins."""
        return FORMAT, at.timestamp, self.name, session_id

    def learn(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.labels.learn(catalog.tools)
        self.privacy.learn(catalog.tools)
