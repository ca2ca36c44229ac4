"""A host's heartbeat. Promtail ships it like a recording, so it shows that shipping works from end to end."""

import time
from pathlib import Path
from typing import Literal

from mcpsight.backends.loki import end_of
from mcpsight.events import FORMAT, HeartbeatEvent, Moment, to_line
from mcpsight.stack.audit import copies
from mcpsight.stack.audit.ledger import FileRange, Ledger
from mcpsight.stack.audit.slots import SLOT, Total


class ShipperHeartbeat:
    def __init__(self, logs: Path, host: str, interval: float) -> None:
        self._folder, self._host, self.interval = logs / copies.FOLDER, host, interval
        self._newest_in_loki: tuple[int, Total] | None = None

    def beat(self, phase: Literal["alive", "stopped"] = "alive") -> None:
        now = Moment.now()
        event = HeartbeatEvent(
            FORMAT, now.timestamp, self._host, instance=self._host, phase=phase, interval_s=self.interval, tap="shipper"
        )
        self._folder.mkdir(exist_ok=True)
        with self._file(now.wall).open("ab") as file:
            file.write(to_line(event))

    def is_arriving(self, ledger: Ledger) -> bool:
        """Whether a beat has reached Loki since the last time that this was asked."""
        now = time.time()
        until = end_of(SLOT, int(now) + 1)
        newest = max(ledger.totals(FileRange(str(self._file(now)), until - 8 * SLOT, until)).items(), default=None)
        earlier, self._newest_in_loki = self._newest_in_loki, newest
        return newest is not None and earlier is not None and newest != earlier

    def _file(self, moment: float) -> Path:
        return self._folder / time.strftime("tools_%Y%m%d.jsonl", time.gmtime(moment))
