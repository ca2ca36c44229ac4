"""Opens DuckDB, and writes values into SQL."""

import glob
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb
import msgspec

from mcpsight.model.calls import UNENDED

# The time that DuckDB takes to plan a condition grows with the square of its length.
_MOST_SPANS = 8
# Past this, DuckDB works on disk.
_MEMORY = "1GB"
MOST_CORES = min(4, os.cpu_count() or 1)  # Each needs its share of that.


def connect(scratch: Path, threads: int = MOST_CORES) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "temp_directory": str(scratch),
            "memory_limit": _MEMORY,
            "threads": threads,
            "autoinstall_known_extensions": False,
        }
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def text(value: str) -> str:
    """As hex, so that no character of it can mean anything to SQL."""
    return f"decode(from_hex('{value.encode(errors='replace').hex()}'))"


def texts(values: Iterable[str]) -> str:
    """For the right of IN."""
    return f"(SELECT unnest(from_json({text(msgspec.json.encode(list(values)).decode())}, '[\"VARCHAR\"]')))"


def tag(name: str) -> str:
    """The value of one tag. The name is written as a JSON pointer, in which only `~` and `/` are special."""
    return f"(tags->>{text('/' + name.replace('~', '~0').replace('/', '~1'))})"


def number(value: float) -> str:
    """A bare literal would be read as a decimal, and rounded differently."""
    return f"'{value!r}'::DOUBLE"


def between(first: float, last: float) -> str:
    return f"time BETWEEN {number(first)} AND {number(last)}"


def around(spans: Sequence[tuple[float, float]]) -> str:
    """True of every time in those spans, which are in order. Of many spans, also of the times between them."""
    if len(spans) > _MOST_SPANS:
        return between(spans[0][0], spans[-1][1])
    return f"({' OR '.join(between(*span) for span in spans) or 'false'})"


def call_id(table: str) -> str:
    """With the server and the tool, this is the model's `key_of`."""
    return f"coalesce(nullif({table}.span_id, ''), {table}.request_id)"


ENDS_IT = f"""
    later.method IS NULL AND later.outcome <> '{UNENDED}' AND later.server = start.server
    AND later.tool_name IS NOT DISTINCT FROM start.tool_name
    AND {call_id("later")} IS NOT DISTINCT FROM {call_id("start")}
    AND (start.span_id <> '' OR later.time >= start.time)
"""
"""Joins the `start` of a call to its `later` end, where the two are in different parts of the index."""


def path(file: Path) -> str:
    return "'" + str(file).replace("'", "''") + "'"


def parquet(files: Iterable[Path], named: bool = True, numbered: bool = False) -> str:
    """Their rows: if `named` each with its `filename`, and if `numbered` with its `file_row_number`."""
    return f"read_parquet({paths(files)}, hive_partitioning = false, filename = {named}, file_row_number = {numbered})"


def write(connection: duckdb.DuckDBPyConnection, query: str, file: Path, rows_per_group: int = 32_768) -> None:
    """As Parquet, for this user only. A query can pass over a group of rows unread."""
    file.touch(0o600)
    form = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE {rows_per_group}, USE_TMP_FILE false"
    connection.execute(f"COPY ({query}) TO {path(file)} ({form})")


def quantiles(lists: str, shares: object) -> str:
    """An aggregate over a column of lists. It is exact, and interpolates as Loki does."""
    return f"list_aggregate(flatten(list({lists})), 'quantile_cont', {shares})"


def paths(files: Iterable[Path]) -> str:
    """For a function that reads files, and would take their names as patterns."""
    return "[" + ", ".join(path(Path(glob.escape(str(file)))) for file in files) + "]"
