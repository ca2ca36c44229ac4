"""Compares one recording with Loki, and mends what differs."""

import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from mcpsight.backends.loki import DAY, HOUR, end_of
from mcpsight.log.files import recordings_in
from mcpsight.stack.audit import copies
from mcpsight.stack.audit.ledger import FileRange, Ledger
from mcpsight.stack.audit.slots import SLOT, Expected, FileSlots, Total, fingerprint


class Balance(NamedTuple):
    recorded: int = 0
    missing: int = 0
    extra: int = 0

    @classmethod
    def of_all(cls, balances: Iterable["Balance"]) -> "Balance":
        return cls(*map(sum, zip(*balances, strict=True)))


class _Difference(NamedTuple):
    expected: Expected
    stored: Total

    @property
    def balance(self) -> Balance:
        surplus = self.stored.lines - self.expected.total.lines
        if not surplus:  # Equal counts with different checksums mean at least one line missing and one extra.
            return Balance(missing=1, extra=1)
        return Balance(missing=max(0, -surplus - self.expected.repeats), extra=max(0, surplus))


class _Retry(NamedTuple):
    at: float
    pause: float


def recordings(logs: Path) -> list[Path]:
    """The files that promtail/config.yaml ships, and those that it would if they had not been compressed."""
    found = [path for name in ("*/tools_*.jsonl", "*/tools_*.jsonl.gz") for path in logs.glob(name) if path.is_file()]
    without_packed_copies = set(recordings_in(found))
    return sorted(
        path for path in found if path.resolve() in without_packed_copies and path.parent.name != copies.FOLDER
    )


def _spans(filename: str, slots: Iterable[int], within: int) -> Iterator[FileRange]:
    """From the first to the last of the slots, in each hour or day."""
    for _, group in groupby(sorted(slots), lambda slot: end_of(within, slot)):
        ends = list(group)
        yield FileRange(filename, ends[0] - SLOT, ends[-1])


class Recording:
    def __init__(self, path: Path, ledger: Ledger) -> None:
        self._filename = str(path).removesuffix(".gz")
        self._file, self._ledger = FileSlots(path), ledger
        self._unchecked: set[int] = set()
        self._differences: dict[int, _Difference] = {}
        self._earlier_differences: dict[int, _Difference] = {}
        # Slots where Loki has all that the file has, once, and also lines that the file no longer has.
        self._harmless: dict[int, _Difference] = {}
        self._retries: dict[int, _Retry] = {}
        self._recorded = 0

    @property
    def balance(self) -> Balance:
        return Balance.of_all([Balance(self._recorded), *(each.balance for each in self._differences.values())])

    def check_again(self) -> None:
        self._unchecked = set(self._file.slots)

    def compare(self, since: int, until: int) -> None:
        self._earlier_differences, self._differences = self._differences, {}
        self._unchecked |= self._file.advance()
        expected = self._file.slots
        self._recorded = sum(each.total.lines for slot, each in expected.items() if since < slot <= until)
        self._unchecked = {slot for slot in self._unchecked if slot > since and slot in expected}
        due = {slot for slot in self._unchecked if slot <= until}
        stored: dict[int, Total] = {}
        for span in _spans(self._filename, due, DAY):
            stored |= self._ledger.totals(span)
        for slot in due:
            found = _Difference(expected[slot], stored.get(slot, Total()))
            if not found.expected.allows(found.stored) and found != self._harmless.get(slot):
                self._differences[slot] = found
        self._retries = {slot: retry for slot, retry in self._retries.items() if slot in self._differences}
        # While Promtail is still shipping this file, a slot that is right now may yet get doubled lines.
        if not self._differences or self._lasting():
            self._unchecked -= due - self._differences.keys()

    def _lasting(self) -> set[int]:
        """The slots that differ just as they did the last time. None if any has changed: Promtail is catching up."""
        earlier = self._earlier_differences
        return set(earlier) if earlier.items() <= self._differences.items() else set()

    def mend(self, pause: float) -> Balance:
        """Returns the lines that it began to mend. The pause doubles for a slot that stays wrong."""
        now = time.monotonic()
        slots = {slot for slot in self._lasting() if slot not in self._retries or self._retries[slot].at <= now}
        held, doubled = self._inspect(slots)
        missing: list[int] = []

        def lines_to_ship() -> Iterator[bytes]:
            for slot, line in self._missing_lines(slots, held):
                missing.append(slot)
                yield line

        if slots:
            copies.ship_again(self._filename, lines_to_ship())
        for slot in set(missing):
            longer = min(2 * self._retries[slot].pause, DAY) if slot in self._retries else pause
            self._retries[slot] = _Retry(now + longer, longer)
        self._accept(slots - set(missing), doubled)
        return Balance(missing=len(missing), extra=sum(map(self._ledger.drop_doubles, doubled)))

    def accept_harmless(self) -> None:
        """Stops counting lines as extra that Loki holds once, and the file has lost. Changes nothing in Loki."""
        slots = {slot for slot, each in self._differences.items() if each.stored.lines >= each.expected.total.lines}
        held, doubled = self._inspect(slots)
        self._accept(slots - {slot for slot, _ in self._missing_lines(slots, held)}, doubled)

    def _inspect(self, slots: set[int]) -> tuple[set[str], list[FileRange]]:
        """The fingerprints of the lines that Loki holds, and where it counts some twice."""
        held: set[str] = set()
        doubled = []
        for span in _spans(self._filename, (slot for slot in slots if self._differences[slot].stored.lines), HOUR):
            found = self._ledger.inspect(span)
            held |= found.fingerprints
            doubled += [span] * found.doubled
        return held, doubled

    def _missing_lines(self, slots: set[int], held: set[str]) -> Iterator[tuple[int, bytes]]:
        lines = self._file.lines_in(slots) if slots else ()
        return ((slot, line) for slot, line in lines if fingerprint(line) not in held)

    def _accept(self, complete: set[int], doubled: list[FileRange]) -> None:
        for slot in complete:
            if not any(span.since < slot <= span.until for span in doubled):
                self._harmless[slot] = self._differences.pop(slot)
