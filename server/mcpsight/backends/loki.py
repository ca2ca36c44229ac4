"""Loki's HTTP API, as far as the audit and the roll-ups use it. Times are Unix seconds."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import yaml

from mcpsight.backends.api import MatrixAnswer, Series, Service, ServiceError

HOUR = 3600
DAY = 24 * HOUR
NANOSECONDS = 10**9
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
_SCHEMA_START = 1577836800  # As in loki/config.yaml. Nothing older can be stored.
# This many of the longest lines that we write still fit in one of Loki's internal messages.
_PAGE = 1000


class Row(NamedTuple):
    nanosecond: int
    line: str
    labels: dict[str, str]
    metadata: dict[str, str]


class DeleteRequest(msgspec.Struct):
    query: str
    start_time: float
    end_time: float
    status: str


class Reach(NamedTuple):
    """How far back Loki's answers can be relied on. Both are whole hours."""

    kept_after: int
    """Nothing after this has been deleted for its age."""
    prompt_after: int
    """A line dated after this shows as soon as it arrives. On object storage, an older one shows once stored."""


class _Categories(msgspec.Struct, rename="camel"):
    structured_metadata: dict[str, str] = {}


class _Stream(msgspec.Struct):
    stream: dict[str, str]
    values: list[tuple[int, str, _Categories]]


class _Streams(msgspec.Struct):
    result: list[_Stream]


class _StreamsAnswer(msgspec.Struct):
    data: _Streams


def end_of(period: int, second: int) -> int:
    """The end of the period that holds this second. As with Loki's steps, a period includes its end."""
    return -(-second // period) * period


def _seconds(duration: str) -> float:
    return sum(int(n) * _SECONDS_IN[unit] for n, unit in re.findall(r"(\d+)(ms|[smhdwy])", duration))


class Loki(Service):
    def __init__(self, url: str) -> None:
        super().__init__("loki", url)

    def reach(self) -> Reach:
        def whole_hour_within(period: float) -> int:
            return (int(time.time() - period) // HOUR + 2) * HOUR if period else _SCHEMA_START

        config = yaml.load(self.request("/config").text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        kept_after = whole_hour_within(_seconds(config["limits_config"]["retention_period"]))
        if config["ingester"]["query_store_max_look_back_period"].startswith("-"):
            return Reach(kept_after, kept_after)
        return Reach(kept_after, max(kept_after, whole_hour_within(_seconds(config["ingester"]["max_chunk_age"]))))

    def steps(self, query: str, since: int, until: int, step: int) -> list[Series]:
        """The query's value at the end of each step. `since` and `until` are multiples of the step."""
        span = {"start": (since + step) * NANOSECONDS, "end": until * NANOSECONDS}
        response = self.request("/loki/api/v1/query_range", body=None, headers=None, query=query, step=step, **span)
        return self.decoded(response, MatrixAnswer).data.result

    def rows(self, selector: str, since: int, until: int) -> list[Row]:
        """The lines from `since` to `until`, both included, oldest first. Each comes once, however often it counts."""
        found: dict[tuple[int, str], Row] = {}
        start, end = since * NANOSECONDS, until * NANOSECONDS + 1
        while True:
            page = self._page(selector, start, end)
            for row in page:
                found.setdefault((row.nanosecond, row.line), row)
            if len(page) < _PAGE:
                return list(found.values())
            if page[-1].nanosecond == start:
                raise ServiceError(f"Over {_PAGE} lines of {selector} have the same timestamp, so cannot be read.")
            start = page[-1].nanosecond

    def _page(self, selector: str, start: int, end: int) -> list[Row]:
        response = self.request(
            "/loki/api/v1/query_range",
            headers={"X-Loki-Response-Encoding-Flags": "categorize-labels"},
            query=selector,
            start=start,
            end=end,
            limit=_PAGE,
            direction="forward",
        )
        rows = [
            Row(nanosecond, line, stream.stream, categories.structured_metadata)
            for stream in self.decoded(response, _StreamsAnswer).data.result
            for nanosecond, line, categories in stream.values
        ]
        return sorted(rows, key=lambda row: row.nanosecond)

    def push(self, rows: list[Row]) -> None:
        for first in range(0, len(rows), _PAGE):
            self.request("/loki/api/v1/push", body={"streams": _as_streams(rows[first : first + _PAGE])})

    def delete(self, selector: str, since: int, until: int) -> None:
        """Both ends are included. Queries take up to five minutes to notice."""
        self.request("/loki/api/v1/delete", body=b"", query=selector, start=since, end=until)

    def delete_requests(self) -> list[DeleteRequest]:
        return self.decoded(self.request("/loki/api/v1/delete"), list[DeleteRequest])


def _as_streams(rows: Iterable[Row]) -> list[object]:
    streams: dict[tuple[tuple[str, str], ...], list[object]] = defaultdict(list)
    for row in rows:
        streams[tuple(row.labels.items())].append([str(row.nanosecond), row.line, row.metadata])
    return [{"stream": dict(labels), "values": values} for labels, values in streams.items()]
