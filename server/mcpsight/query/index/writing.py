"""Turns a stretch of one recording into parts of the index."""

import os
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import duckdb
import msgspec

from mcpsight.events import CallEvent, Event, to_line
from mcpsight.log.files import LONGEST_LINE, READ_FAULTS, ReadError, cannot_read, next_lines, open_recording
from mcpsight.log.lines import TimedEvent, read_lines
from mcpsight.model.assembly import REMEMBERED, Assembler
from mcpsight.model.calls import Call
from mcpsight.query import sql
from mcpsight.query.index.tables import COLUMNS, DEFAULTS, EVENT_KEYS, Part, Table

# To drop repeats, the assembler must remember every row of a part. The last batch may overshoot by thousands.
_ROWS_PER_PART = REMEMBERED - 10_000
_EVENTS_PER_ROW_GROUP = 4096
_LARGEST_EVENT = 1024 * 1024
_encode_lines = msgspec.json.Encoder().encode_lines


class Job(msgspec.Struct):
    file: str
    start: int
    end: int
    """Both are at the ends of lines, or at the end of the file."""
    folder: str
    weight: int
    """About how many bytes of lines that is."""
    version: str
    """Of the indexing code. It goes into each part's name."""


class GoneError(ReadError):
    """A recording was deleted or packed after it was listed."""


def write_parts(job: Job, connection: duckdb.DuckDBPyConnection) -> list[Part]:
    """Raises ReadError for a fault of the recording; OSError or duckdb.Error for one of the folder."""
    parts: list[Part] = []
    batches = _batches(Path(job.file), job.start, job.end)
    while True:
        start = parts[-1].end if parts else job.start
        part = Part(f"{Path(job.file).name[:100]}.{job.version}-{os.urandom(8).hex()}", start, start)
        with _PartWriter(Path(job.folder), part) as draft:
            for batch in batches:
                draft.add(batch)
                if draft.rows >= _ROWS_PER_PART:
                    break
            if part.end == start:
                return parts
            draft.finish(connection)
        parts.append(part)


def _batches(file: Path, start: int, end: int) -> Iterator[bytes]:
    try:
        with open_recording(file) as stream:
            stream.seek(start)
            while batch := next_lines(stream, end - start):
                if len(batch) > LONGEST_LINE:
                    advice = "Move that file away, or name the others."
                    raise ReadError(f"{file} has a line of over {LONGEST_LINE >> 20} MiB. {advice}")
                start += len(batch)
                yield batch
    except READ_FAULTS as fault:
        raise unreadable(file, fault) from None


def unreadable(file: Path, fault: Exception) -> ReadError:
    kind = GoneError if isinstance(fault, FileNotFoundError) else ReadError
    return kind(f"{cannot_read(file, fault)} Move that file away, or name the others.")


class _PartWriter:
    """Writes a part's rows to JSON files first, since DuckDB loads those far faster than Python objects."""

    def __init__(self, folder: Path, part: Part) -> None:
        self.rows = 0
        self._folder = folder
        self._part = part
        self._assembler = Assembler()
        self._drafts: dict[Table, BufferedIOBase] = {}
        self._times: list[float] = []

    def __enter__(self) -> "_PartWriter":
        return self

    def __exit__(self, *_: object) -> None:
        for table, draft in self._drafts.items():
            try:
                draft.close()
            finally:
                self._draft_of(table).unlink(missing_ok=True)

    def add(self, batch: bytes) -> None:
        part, lines = self._part, batch.removesuffix(b"\n").split(b"\n")
        part.end += len(batch)
        part.checksum = zlib.crc32(batch, part.checksum)
        part.ends_a_line = batch.endswith(b"\n")
        entries = read_lines(lines)
        if len(entries) < len(lines):
            part.skipped_lines += sum(bool(line.removeprefix(b"\xef\xbb\xbf").strip()) for line in lines) - len(entries)
        if len(batch) > _LARGEST_EVENT:
            entries = read_lines([to_line(event) for _, event in entries])
        if times := [entry[0] for entry in entries]:
            self._times += min(times), max(times)
        self._add_rows(entries)

    def _add_rows(self, entries: list[TimedEvent]) -> None:
        usual: list[object] = []
        unusual: list[object] = []
        events: list[object] = []
        see = self._assembler.see
        for time, event in entries:
            seen = see(time, event)
            if type(seen) is Call:
                (unusual if seen.is_error or seen.method or seen.start_is_inferred else usual).append(seen)
            if seen is not None and type(event) is not CallEvent:
                events.append(_event_row(time, event))
        self._write("usual", usual)
        self._write("unusual", unusual)
        self._write("events", events)

    def _write(self, table: Table, rows: list[object]) -> None:
        if rows:
            if table not in self._drafts:
                self._drafts[table] = open(self._draft_of(table), "wb", opener=_private)  # noqa: SIM115
            self._drafts[table].write(_encode_lines(rows))
            self.rows += len(rows)

    def _draft_of(self, table: Table) -> Path:
        return self._folder / f"{self._part.name}.{table}.draft"

    def finish(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._write("unusual", list(self._assembler.unended()))
        self._part.first, self._part.last = min(self._times, default=0), max(self._times, default=0)
        for table, draft in self._drafts.items():
            draft.close()
            rows, file = _rows_of(table, self._draft_of(table)), self._folder / self._part.file_name(table)
            if table == "events":  # A question about findings then leaves the many sessions and tool lists unread.
                sql.write(connection, f"{rows} ORDER BY event, time", file, _EVENTS_PER_ROW_GROUP)
            else:
                sql.write(connection, rows, file)
            self._part.sizes[table] = file.stat().st_size


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def _event_row(time: float, event: Event) -> object:
    keys = {name: getattr(event, name, None) for name in (*EVENT_KEYS, "tags")}
    return keys | {"time": time, "event": event.__struct_config__.tag, "line": msgspec.json.encode(event).decode()}


def _rows_of(table: Table, draft: Path) -> str:
    columns = COLUMNS[table]
    chosen = (f"coalesce({name}, {DEFAULTS[name]}) AS {name}" if name in DEFAULTS else name for name in columns)
    # With ignore_errors, a number that is too large for its column becomes NULL, and the row is kept.
    rows = f"read_ndjson({sql.paths([draft])}, columns = {columns}, ignore_errors = true, hive_partitioning = false)"
    return f"SELECT {', '.join(chosen)} FROM {rows}"
