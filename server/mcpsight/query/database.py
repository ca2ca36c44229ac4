"""The recordings as DuckDB tables. Every view asks through here, so that no two disagree."""

import glob
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import duckdb

from mcpsight.events import FORMAT
from mcpsight.log.files import ReadError, may_hold
from mcpsight.log.lines import KINDS, MAX_DURATION_MS, TimedEvent, read_line
from mcpsight.query.selection import Selection

Row = dict[str, Any]
Progress = Callable[[float], None]

# Past this, DuckDB works on disk.
_MEMORY = "1GB"
_MOST_THREADS = 4  # Each needs its share of that.
# DuckDB reads with buffers of twice this. The second is tried only where a foreign line needs it.
_LONGEST_LINES = (4 << 20, 128 << 20)
_FIELDS = (
    "v timestamp event server direction tool_name tool_label session_id request_id span_id chain_id step agent_id "
    "outcome is_error waited duration_ms content_length anomaly severity rule error_type dropped"
)
_RARE_FIELDS = "error_message nearest_tool summary model finding_timestamp list_hash tool_count part parts"
_RARE_OBJECTS = "invalid_fields changes tools"
# Everything is read as text first, so that a field of the wrong type costs only itself.
_COLUMNS = dict.fromkeys(f"{_FIELDS} {_RARE_FIELDS}".split(), "VARCHAR") | dict.fromkeys(_RARE_OBJECTS.split(), "JSON")
_OPTIONS = "ignore_errors = true, hive_partitioning = false, maximum_object_size = $longest"

_LOAD = f"""
CREATE TABLE lines AS
WITH fields AS (
    -- Failures, findings and tool lists are rare, and are also kept as events.
    SELECT {", ".join(_FIELDS.split())},
        try_cast(duration_ms AS DOUBLE) AS took, try_cast(content_length AS DOUBLE) AS size,
        CASE WHEN direction = 'error' OR is_error <> 'false' OR event IN ('anomaly', 'diagnosis', 'tools')
            THEN to_json(line) END AS json
    FROM read_ndjson($files, records = true, columns = {_COLUMNS}, {_OPTIONS}) AS line
), typed AS (
    SELECT * EXCLUDE (v, timestamp, span_id, request_id, session_id, took, size) REPLACE (
        -- A hand-written line has a direction, but no event, no server and on an error no is_error.
        coalesce(event, CASE WHEN direction IS NOT NULL AND tool_name IS NOT NULL THEN 'call' END) AS event,
        coalesce(server, 'unknown') AS server,
        coalesce(direction = 'error' OR lower(is_error) IN ('true', '1'), false) AS is_error,
        coalesce(lower(waited) IN ('true', '1'), false) AS waited,
        measure(took) AS duration_ms,
        measure(size)::BIGINT AS content_length,
        try_cast(step AS BIGINT) AS step,
        try_cast(dropped AS BIGINT) AS dropped
    ),
    hash(server, tool_name, coalesce(span_id, request_id)) AS call_key,
    hash(session_id) AS session_key,
    CASE WHEN timestamp[5] = '-' THEN try_cast(replace(timestamp, ',', '.') AS TIMESTAMPTZ) END AS time,
    v IS NULL OR try_cast(v AS DOUBLE) = {FORMAT} AS known_format
    FROM fields
)
SELECT * EXCLUDE (known_format),
    coalesce(
        known_format AND isfinite(time) AND event IN {tuple(KINDS)}
            AND (event <> 'call' OR direction IN ('request', 'response', 'error')),
        false
    ) AS readable,
    coalesce(time >= $since, true) AND coalesce(time < $until, true) AND coalesce(server = $server, true)
        AND ($tool IS NULL OR coalesce($tool IN (tool_name, tool_label), false) OR event = 'gap') AS wanted
FROM typed
"""
_SETUP = f"""
SET TimeZone = 'UTC';
SET enable_progress_bar = true;
SET enable_progress_bar_print = false;
CREATE MACRO stamp(time) AS strftime(time, '%Y-%m-%dT%H:%M:%S.%fZ');
CREATE MACRO measure(number) AS CASE WHEN number BETWEEN 0 AND {MAX_DURATION_MS} THEN number END;
"""
_VIEWS = """
CREATE VIEW events AS FROM lines WHERE readable AND wanted;
CREATE VIEW calls AS FROM events WHERE event = 'call' AND direction <> 'request';
"""


class Scanner:
    """Picks whole events out of the files."""

    def __init__(self, files: Sequence[Path], progress: Progress | None = None) -> None:
        self._files = files
        self._progress = progress
        self._one_at_a_time = threading.Lock()
        self._scratch = tempfile.TemporaryDirectory(prefix="mcpsight-")
        self._connection = duckdb.connect(
            config={
                "temp_directory": self._scratch.name,
                "memory_limit": _MEMORY,
                "threads": min(_MOST_THREADS, os.cpu_count() or 1),
                "preserve_insertion_order": False,
                "autoinstall_known_extensions": False,
            }
        )
        self._connection.execute(_SETUP)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        self._scratch.cleanup()

    def rows(self, query: str, **values: Any) -> list[Row]:
        with self._one_at_a_time:
            result = self._connection.execute(query, values)
            names = [column[0] for column in result.description]
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def entries(self, condition: str, since: datetime, until: datetime, **values: Any) -> list[TimedEvent]:
        """Whole events, in order, read anew from the files of those days. `condition` tests a line's `json`."""
        files = [file for file in self._files if may_hold(file, since, until)]
        return in_order(
            row["json"]
            for row in self._scan(
                f"SELECT json FROM read_ndjson_objects($files, {_OPTIONS}) WHERE {condition}", files, **values
            )
        )

    def _scan(self, query: str, files: Sequence[Path], **values: Any) -> list[Row]:
        nothing = Path(self._scratch.name, "nothing.jsonl")  # DuckDB wants at least one file.
        nothing.touch()
        values["files"] = [glob.escape(str(file)) for file in files or [nothing]]
        for longest in _LONGEST_LINES:
            try:
                with self._reporting_progress():
                    return self.rows(query, longest=longest, **values)
            except (duckdb.IOException, duckdb.InvalidInputException, duckdb.PermissionException) as error:
                cause = str(error).split("\n")[0]
                if not (culprit := re.search(r'"maximum_object_size".* file "(.*)"', cause)):
                    break
                cause = f"{culprit[1]} has a line of over {longest >> 20} MiB."
                self._connection.execute("SET threads = 1")
        raise ReadError(f"cannot read the recordings: {cause} Move that file away, or name the others.")

    @contextmanager
    def _reporting_progress(self) -> Iterator[None]:
        done = threading.Event()

        def report(progress: Progress) -> None:
            while not done.wait(0.2):
                progress(max(0.0, self._connection.query_progress()) / 100)

        reporter = threading.Thread(target=report, args=[self._progress or (lambda _: None)], daemon=True)
        reporter.start()
        try:
            yield
        finally:
            done.set()
            reporter.join()


class Database(Scanner):
    """`lines` is every line of the files; `events` those that are readable and selected; `calls` the ended calls."""

    def __init__(self, files: Sequence[Path], selection: Selection, progress: Progress | None = None) -> None:
        super().__init__(files, progress)
        self.selection = selection
        try:
            in_reach = [file for file in files if may_hold(file, selection.since, selection.until)]
            self._scan(_LOAD, in_reach, **selection._asdict())
            self._connection.execute(_VIEWS)
        except BaseException:
            self.close()
            raise


def in_order(lines: Iterable[str]) -> list[TimedEvent]:
    entries = (read_line(line.encode()) for line in lines)
    return sorted(filter(None, entries), key=lambda entry: entry.time)
