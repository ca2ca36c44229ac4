"""What the central audit offers to every host, its own included, and to Prometheus."""

import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from mcpsight.backends.loki import HOUR, Loki, end_of
from mcpsight.stack.audit.ledger import LOCAL_HOST, FileRange, LokiLedger
from mcpsight.stack.audit.recording import Balance
from mcpsight.stack.audit.slots import Total


class _Report(NamedTuple):
    at: float
    balance: Balance
    mended: Balance


class Central:
    def __init__(self, loki: Loki) -> None:
        self.loki = loki
        self.rolled_up_at: float | None = None
        self._reports: dict[str, _Report] = {}
        self._compared_hours: set[int] = set()
        self._lock = threading.Lock()

    def note_compared(self, hours: set[int]) -> None:
        with self._lock:
            self._compared_hours |= hours

    def take_compared_hours(self) -> set[int]:
        """The hours that a host has asked about, which include all that have had new lines. Each is its end time."""
        with self._lock:
            hours, self._compared_hours = self._compared_hours, set()
        return hours

    def note_report(self, host: str, balance: Balance, mended: Balance) -> None:
        with self._lock:
            so_far = self._reports[host].mended if host in self._reports else Balance()
            self._reports[host] = _Report(time.time(), balance, Balance.of_all([so_far, mended]))

    def collect(self) -> Iterator[Metric]:
        lines = GaugeMetricFamily(
            "mcp_audit_lines",
            "Lines within the retention: recorded in the files, missing from Loki, or extra in Loki.",
            labels=["host", "state"],
        )
        mended = CounterMetricFamily(
            "mcp_audit_mended_lines", "Missing lines shipped again, and extra ones deleted.", labels=["host", "state"]
        )
        finished = GaugeMetricFamily("mcp_audit_timestamp_seconds", "When the last comparison ended.", labels=["host"])
        with self._lock:
            reports = dict(self._reports)
        for host, report in reports.items():
            # A host that was taken out of service must not keep an alert firing.
            if host == LOCAL_HOST or report.at > time.time() - HOUR:
                finished.add_metric([host], report.at)
                for state, count in report.balance._asdict().items():
                    lines.add_metric([host, state], count)
                mended.add_metric([host, "missing"], report.mended.missing)
                mended.add_metric([host, "extra"], report.mended.extra)
        yield from (lines, mended, finished)
        if self.rolled_up_at:
            yield GaugeMetricFamily(
                "mcp_rollup_timestamp_seconds", "When the roll-ups were last brought up to date.", self.rolled_up_at
            )


class HostLedger(LokiLedger):
    """One host's ledger at the central audit, which learns from it what to report and what to roll up."""

    def __init__(self, central: Central, host: str) -> None:
        super().__init__(central.loki, host)
        self._central = central

    def totals(self, span: FileRange) -> dict[int, Total]:
        totals = super().totals(span)
        self._central.note_compared({end_of(HOUR, slot) for slot in totals})
        return totals

    def report(self, balance: Balance, mended: Balance) -> None:
        self._central.note_report(self._host, balance, mended)
