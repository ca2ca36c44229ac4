"""`watch --loki` in this process, on the test's clock, against a real Loki."""

import pytest

from mcpsight.backends.loki import NANOSECONDS, Loki
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.loki.reader import LokiReader
from mcpsight.watch.loki.source import LokiSource
from services import catch_up


class LokiAsOf(Loki):
    """Hides the lines dated after `arrived`, so that a test can ship everything first and then play it."""

    arrived = float("inf")

    def _query(self, query, start, end, *more):
        end = int(min(end, self.arrived * NANOSECONDS + 1))
        return super()._query(query, start, end, *more) if start < end else []


class Watcher:
    """Each one is a start of `watch`. `notices` has all that it told."""

    def __init__(self, url, selector, settings, began, complain=pytest.fail):
        self.loki, self.notices = LokiAsOf(url), []
        self.incidents = Incidents(settings, began, self.notices.extend, complain)
        self.reader = LokiReader(LokiSource(self.loki, selector), self.incidents, self.notices.extend)

    def play(self, times, late_by=None):
        """Looks at each of the times, and returns the new notices, each with the time at which it was told."""
        told = []
        for now in times:
            before = len(self.notices)
            self.loki.arrived = float("inf") if late_by is None else now - late_by
            catch_up(self.reader, now)
            told += [(now, notice) for notice in self.notices[before:]]
        return told
