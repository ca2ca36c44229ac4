"""Loki's side of the audit: what it holds of one host's files. No line ever comes out of here."""

from collections import Counter
from typing import NamedTuple, Protocol

from mcpsight.backends.loki import NANOSECONDS, Loki, Row
from mcpsight.stack.audit import copies
from mcpsight.stack.audit.slots import SLOT, Total, fingerprint
from mcpsight.stack.logql import quoted, stream

LOCAL_HOST = "local"


class Status(NamedTuple):
    horizon: int
    """Only lines after this time can be compared."""
    loki_started: str


class FileRange(NamedTuple):
    """A recording's lines after `since`, up to and including `until`."""

    filename: str
    since: int
    until: int


class Inspection(NamedTuple):
    fingerprints: set[str]
    doubled: bool


class Ledger(Protocol):
    def status(self) -> Status: ...

    def totals(self, span: FileRange) -> dict[int, Total]:
        """By slot, counted as the dashboards count. The span is a day at most."""

    def inspect(self, span: FileRange) -> Inspection:
        """The span is an hour at most."""

    def drop_doubles(self, span: FileRange) -> int:
        """Returns how many lines will stop counting. The span is an hour at most."""


class LokiLedger:
    def __init__(self, loki: Loki, host: str) -> None:
        self._loki, self._host = loki, host

    def status(self) -> Status:
        return Status(self._loki.reach().prompt_after, self._loki.started())

    def totals(self, span: FileRange) -> dict[int, Total]:
        counts = self._counts(span, SLOT)
        microseconds = "label_format microseconds=`{{ div __timestamp__.Nanosecond 1000 }}` | unwrap microseconds"
        query = f"sum(sum_over_time({self._with_copies(span)} | {microseconds} [{SLOT}s]))"
        checksums = self._by_step(query, span, SLOT) if counts else {}
        return {slot: Total(lines, checksums.get(slot, 0)) for slot, lines in counts.items()}

    def inspect(self, span: FileRange) -> Inspection:
        rows, surplus = self._rows_and_surplus(span)
        return Inspection({fingerprint(row.line.encode()) for row in rows}, bool(surplus))

    def drop_doubles(self, span: FileRange) -> int:
        """Loki can only delete all lines of a stream within a time. So they are first stored once more, elsewhere.

        They are taken from Loki and not from the file, so whatever has become of the file, no line is lost.
        """
        rows, surplus = self._rows_and_surplus(span)
        if not surplus:
            return 0
        since, until = min(surplus) - 1, max(surplus)
        # Loki returns identical lines only once, so a count is needed to find every stream that holds a copy.
        query = f"sum by (filename) (count_over_time({self._with_copies(span)} [1s]))"
        selectors = [
            self._selector(f"filename={quoted(series.metric['filename'])}")
            for series in self._loki.steps(query, since, until, step=1)
        ]
        if self._being_deleted(selectors, since, until):
            return 0
        name = {"filename": copies.new_name(span.filename)}
        within = [row for row in rows if since * NANOSECONDS <= row.nanosecond <= until * NANOSECONDS]
        self._loki.push([row._replace(labels=row.labels | name) for row in within])
        for selector in selectors:
            self._loki.delete(selector, since, until)
        return surplus.total()

    def _being_deleted(self, selectors: list[str], since: int, until: int) -> bool:
        """Whether lines still count that an open delete request covers. Then the doubles are already being dropped."""
        for request in self._loki.delete_requests():
            start, end = max(since, int(request.start_time)), min(until, int(request.end_time))
            if request.status != "processed" and request.query in selectors and start < end:
                query = f"sum(count_over_time({request.query} [1s]))"
                if self._loki.steps(query, start, end, step=1):
                    return True
        return False

    def _rows_and_surplus(self, span: FileRange) -> tuple[list[Row], Counter[int]]:
        """Also how many more lines each second counts than it has. Counted first, so a new line is no surplus."""
        counts = Counter(self._counts(span, 1))
        rows = self._loki.rows(self._with_copies(span), span.since, span.until)
        return rows, counts - Counter(-(-row.nanosecond // NANOSECONDS) for row in rows)

    def _counts(self, span: FileRange, step: int) -> dict[int, int]:
        return self._by_step(f"sum(count_over_time({self._with_copies(span)} [{step}s]))", span, step)

    def _by_step(self, query: str, span: FileRange, step: int) -> dict[int, int]:
        found = self._loki.steps(query, span.since, span.until, step)
        return {round(second): round(value) for series in found for second, value in series.values}

    def _with_copies(self, span: FileRange) -> str:
        return self._selector(f"filename=~{quoted(copies.pattern(span.filename))}")

    def _selector(self, filename: str) -> str:
        return stream(f"host={quoted(self._host)}", filename, 'event=~".+"')
