"""Loki's HTTP API, as far as `watch`, the audit and the roll-ups use it. Times are Unix seconds."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import yaml

from mcpsight.backends.api import MatrixAnswer, Series, Service, ServiceError

HOUR = 3600
DAY = 24 * HOUR
NANOSECONDS = 10**9
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
_SCHEMA_START = 1577836800  # As in loki/config.yaml. Nothing older can be stored.
# This many of the longest lines that we write still fit in one of Loki's internal messages.
_PUSHED_AT_ONCE = 1000
_LARGEST_PAGE, _SMALLEST_PAGE = 5000, 8  # The first is Loki's default limit.
_PAGE_IS_TOO_LARGE = re.compile("max entries limit|larger than max|ResourceExhausted|too large", re.IGNORECASE)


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


class _Entry(msgspec.Struct, array_like=True):
    nanosecond: int
    line: str
    categories: _Categories | None = None
    """Loki 2 has none."""


class _Stream(msgspec.Struct):
    stream: dict[str, str]
    values: list[_Entry]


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
    def __init__(self, url: str, name: str = "loki", **options: Any) -> None:
        super().__init__(name, url, **options)
        self._page_size = _LARGEST_PAGE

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
        for page in self.pages(selector, since * NANOSECONDS, until * NANOSECONDS + 1):
            for row in page:
                found.setdefault((row.nanosecond, row.line), row)
        return list(found.values())

    def pages(self, query: str, start: int, end: int) -> Iterator[list[Row]]:
        """The lines from the nanosecond `start` to just before `end`, oldest first."""
        while start < end:
            page = self._page(query, start, end)
            if len(page) < self._page_size:
                yield page
                return
            # A full page may have cut its last nanosecond short, so the next page begins with that one.
            last = page[-1].nanosecond
            if last > page[0].nanosecond:
                yield [row for row in page if row.nanosecond < last]
                start = last
            else:
                yield from self._crowded_nanosecond(query, page, "", None)
                start = last + 1

    def newest(self, query: str, start: int, end: int) -> int | None:
        """The nanosecond of the last line between the two."""
        return max((row.nanosecond for row in self._query(query, start, end, 1, "backward")), default=None)

    def _crowded_nanosecond(self, query: str, page: list[Row], low: str, high: str | None) -> Iterator[list[Row]]:
        """Loki has no cursor but time. So the lines from `low` to before `high` are halved by alphabetical order."""
        lines = sorted({row.line for row in page})
        if len(page) < self._page_size:
            yield page
            return
        if lines[1:]:
            middle = _shortest_above(lines[len(lines) // 2 - 1], lines[len(lines) // 2])
            parts = [(low, middle), (middle, high)]
        else:  # One line, in a page of streams.
            yield page[:1]
            parts = [(low, lines[0]), (lines[0] + "\0", high)]
        for bounds in parts:
            part = self._page(query + _between(*bounds), page[0].nanosecond, page[0].nanosecond + 1)
            yield from self._crowded_nanosecond(query, part, *bounds)

    def _page(self, query: str, start: int, end: int) -> list[Row]:
        """A Loki with lower limits gets smaller pages from then on."""
        while True:
            try:
                return self._query(query, start, end, self._page_size)
            except ServiceError as error:
                if self._page_size <= _SMALLEST_PAGE or not _PAGE_IS_TOO_LARGE.search(str(error)):
                    raise
                self._page_size //= 2

    def _query(self, query: str, start: int, end: int, limit: int, direction: str = "forward") -> list[Row]:
        response = self.request(
            "/loki/api/v1/query_range",
            # A cached answer would hide lines that came late.
            headers={"X-Loki-Response-Encoding-Flags": "categorize-labels", "Cache-Control": "no-cache"},
            query=query,
            start=start,
            end=end,
            limit=limit,
            direction=direction,
        )
        rows = [
            Row(
                each.nanosecond,
                each.line,
                stream.stream,
                each.categories.structured_metadata if each.categories else {},
            )
            for stream in self.decoded(response, _StreamsAnswer).data.result
            for each in stream.values
        ]
        return sorted(rows, key=lambda row: row.nanosecond)

    def push(self, rows: list[Row]) -> None:
        for first in range(0, len(rows), _PUSHED_AT_ONCE):
            self.request("/loki/api/v1/push", body={"streams": _as_streams(rows[first : first + _PUSHED_AT_ONCE])})

    def delete(self, selector: str, since: int, until: int) -> None:
        """Both ends are included. Queries take up to five minutes to notice."""
        self.request("/loki/api/v1/delete", body=b"", query=selector, start=since, end=until)

    def delete_requests(self) -> list[DeleteRequest]:
        return self.decoded(self.request("/loki/api/v1/delete"), list[DeleteRequest])


def _shortest_above(lower: str, higher: str) -> str:
    """The shortest start of `higher` that sorts after `lower`."""
    same = next((at for at, pair in enumerate(zip(lower, higher, strict=False)) if pair[0] != pair[1]), len(lower))
    return higher[: same + 1]


def _between(low: str, high: str | None) -> str:
    """LogQL stages that keep the lines from `low` to before `high`. Only a template can compare texts."""

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    test = f"and (ge __line__ {quoted(low)}) " + ("true" if high is None else f"(lt __line__ {quoted(high)})")
    return f' | label_format is_between={quoted("{{ " + test + " }}")} | is_between="true" | drop is_between'


def _as_streams(rows: Iterable[Row]) -> list[object]:
    streams: dict[tuple[tuple[str, str], ...], list[object]] = defaultdict(list)
    for row in rows:
        streams[tuple(row.labels.items())].append([str(row.nanosecond), row.line, row.metadata])
    return [{"stream": dict(labels), "values": values} for labels, values in streams.items()]
