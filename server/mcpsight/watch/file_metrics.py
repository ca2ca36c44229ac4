"""The metrics of every recorded server, counted from the files."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from mcpsight.model.assembly import Assembler
from mcpsight.record.metrics import IN_FLIGHT, Metrics, Series
from mcpsight.settings import Settings
from mcpsight.watch.base import Progress, Seen, Sink
from mcpsight.watch.state import Complain

# The calls of a killed recorder never end.
_IN_FLIGHT_FOR = 3600


class _State(Progress):
    series: list[Series] = msgspec.field(default_factory=list)


class FileMetrics(Sink[_State]):
    """Its counts are saved with its position, so neither a restart nor `prune` makes them jump."""

    name = "metrics"

    def __init__(self, settings: Settings, complain: Complain) -> None:
        super().__init__(settings, _State(), complain)
        self.metrics = Metrics(self.state.series)
        self.is_current = False

    def recalls_from(self, now: float) -> float:
        """The reader needs the last hour to know which calls are still open."""
        return now - _IN_FLIGHT_FOR

    def take(self, events: Iterator[Seen], now: float) -> None:
        count = self.metrics.count
        for (_, event), seen in events:
            if seen is not None:
                count(event)

    def caught_up(self, now: float, assembler: Assembler) -> None:
        running = (call for call in assembler.unended() if now - call.time < _IN_FLIGHT_FOR and not call.history)
        counts: Counter[tuple[str, ...]] = Counter(
            (IN_FLIGHT, *self.metrics.labels(call.server, call.label)) for call in running
        )
        for key in {*counts, *_in_flight(self.metrics.series)}:
            self.metrics.series[key] = [counts[key]]
        self.is_current = True

    def save(self) -> None:
        self.state.series = list(self.metrics.series.items())
        super().save()


def _in_flight(keys: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    return [key for key in keys if key[0] == IN_FLIGHT]
