"""The indexes of some recordings, read as tables in which nothing is twice."""

import tempfile
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from mcpsight.log.files import may_hold, recordings_in, recordings_so_far
from mcpsight.model.calls import UNENDED
from mcpsight.query import sql
from mcpsight.query.index.tables import COLUMNS, Part, Table
from mcpsight.query.index.upkeep import Index, Progress
from mcpsight.query.index.writing import GoneError
from mcpsight.query.users import hashes_of

_ATTEMPTS = 3
# The same test for a repeated line as in `Assembler`. A call with no id at all is never taken for a repeat.
_ID = "coalesce(nullif(span_id, ''), nullif(request_id, ''), method)"
_SAME_CALL = f"server, session_id, tool_name, method, {_ID}, duration_ms, outcome = '{UNENDED}'"
_REPEATS = {
    "calls": f"{_ID} <> '' AND row_number() OVER (PARTITION BY time, {_SAME_CALL} ORDER BY start_is_inferred) > 1",
    "events": "row_number() OVER (PARTITION BY time, line) > 1",
}


class StoredPart(NamedTuple):
    owner: Index
    part: Part

    def file(self, table: Table) -> Path:
        return self.owner.folder / self.part.file_name(table)


class Store:
    def __init__(self, paths: Sequence[Path], home: Path | None, progress: Progress | None) -> None:
        self._paths = paths
        self._home = home
        self._progress = progress or (lambda _: None)
        self._scratch = tempfile.TemporaryDirectory(prefix="mcpsight-", ignore_cleanup_errors=True)
        self._indexes: dict[Path, Index] = {}
        self._parts: dict[Path, list[StoredPart]] = {}
        self._repeating: set[str] = set()
        """The files of the index in which some row repeats another's."""
        self._hashes: dict[str, set[str]] = {}
        self.files: list[Path] = []
        self.connection = sql.connect(Path(self._scratch.name))
        self.connection.execute("SET parquet_metadata_cache = true; SET preserve_insertion_order = false")

    def close(self) -> None:
        self.connection.close()
        self._scratch.cleanup()

    def refresh(self, rebuild: bool = False) -> None:
        """Lists the files again. Between refreshes each file is read once, so that an answer's figures agree."""
        if rebuild:
            for stored in (each for some in self._parts.values() for each in some):
                stored.owner.mark_damaged([stored.part])
        self._parts, self._hashes = {}, {}
        if self._paths or not self._home:
            self.files = recordings_in(self._paths)
            return
        self.files = recordings_so_far(self._home / "logs")
        # Even with nothing left to read, the index must forget the files that have gone.
        self._index_of((self._home / "logs").resolve()).parts_of([], self._progress)

    def parts(self, since: datetime | None, until: datetime | None) -> list[StoredPart]:
        """Of the files that may hold those times, which are indexed now if need be."""
        for attempt in range(1, _ATTEMPTS + 1):
            wanted = [file for file in self.files if may_hold(file, since, until)]
            try:
                self._read([file for file in wanted if file not in self._parts])
                break
            except GoneError:
                if attempt == _ATTEMPTS:
                    raise
                self.refresh()
        return [stored for file in wanted for stored in self._parts[file]]

    def _read(self, files: Sequence[Path]) -> None:
        by_folder = defaultdict(list)
        for file in files:
            by_folder[file.parent].append(file)
        found: dict[Path, list[StoredPart]] = {}
        known = {_content(stored.part) for some in self._parts.values() for stored in some}
        for folder, some in by_folder.items():
            index = self._index_of(folder)
            for file, parts in index.parts_of(some, self._progress).items():
                # Most parts of a backup equal the home's, and are dropped whole without comparing their rows.
                found[file] = [StoredPart(index, part) for part in parts if _content(part) not in known]
                known.update(map(_content, parts))
        if found:
            self._parts |= found
            self._find_repeats([stored for some in self._parts.values() for stored in some])

    def _index_of(self, folder: Path) -> Index:
        if folder not in self._indexes:
            self._indexes[folder] = Index(
                folder, self._home_of(folder), Path(self._scratch.name, str(len(self._indexes)))
            )
        return self._indexes[folder]

    def _home_of(self, folder: Path) -> Path | None:
        """Nothing is written beside logs that are not a home's."""
        homes = [*self._paths, *filter(None, [self._home])]
        return next((home.resolve() for home in homes if (home / "logs").resolve() == folder), None)

    def user_hashes(self, name: str) -> set[str]:
        """Under the key of every home that is read."""
        if name not in self._hashes:
            homes = {file.parent.parent for file in self.files if file.parent.name == "logs"}
            self._hashes[name] = hashes_of(
                name, homes | {*filter(Path.is_dir, self._paths), *filter(None, [self._home])}
            )
        return self._hashes[name]

    def _find_repeats(self, parts: Sequence[StoredPart]) -> None:
        """A repeated line has the same time as its original, so only times that several parts cover are compared."""
        self._repeating = set()
        if not (overlaps := _overlaps(each.part for each in parts if each.part.sizes)):
            return
        involved = touching(parts, overlaps)
        # A repeated line is in two overlapping parts, so it is found without a search of the largest of them.
        by_size = (sorted(touching(involved, [span]), key=lambda each: _content(each.part)) for span in overlaps)
        smaller = [each for some in by_size for each in some[:-1]]
        during = sql.around(overlaps)
        run = self.connection.execute
        run("CREATE OR REPLACE TABLE repeats (filename VARCHAR, file_row_number BIGINT)")
        groups: dict[str, list[Table]] = {"calls": ["usual", "unusual"], "events": ["events"]}
        for kind, tables in groups.items():
            if few := _files(smaller, tables):
                rows = sql.parquet(_files(involved, tables), numbered=True)
                run(f"""
                    CREATE OR REPLACE TABLE shared AS SELECT time FROM {rows}
                    WHERE time IN (SELECT time FROM {sql.parquet(few)} WHERE {during}) GROUP BY time HAVING count(*) > 1
                """)
                if run("FROM shared LIMIT 1").fetchall():
                    run(f"""
                        INSERT INTO repeats SELECT filename, file_row_number FROM {rows}
                        WHERE time IN (FROM shared) QUALIFY {_REPEATS[kind]}
                    """)
        self._repeating = {name for (name,) in run("SELECT DISTINCT filename FROM repeats").fetchall()}

    def table(self, parts: Iterable[StoredPart], *tables: Table) -> str:
        """SQL for the rows of those parts, with the `filename` of each. The tables have the same columns."""
        files = _files(parts, tables)
        clean = [file for file in files if str(file) not in self._repeating]
        repeating = [file for file in files if str(file) in self._repeating]
        selects = [f"FROM {sql.parquet(clean)}"] if clean else []
        if repeating:
            rows = f"{sql.parquet(repeating, numbered=True)} ANTI JOIN repeats USING (filename, file_row_number)"
            selects.append(f"SELECT * EXCLUDE (file_row_number) FROM {rows}")
        if selects:
            return f"({' UNION ALL BY NAME '.join(f'({select})' for select in selects)})"
        columns = COLUMNS[tables[0]] | {"filename": "VARCHAR"}
        return f"(SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in columns.items())} WHERE false)"

    def has_repeats(self, stored: StoredPart) -> bool:
        return bool(self._repeating) and any(str(stored.file(table)) in self._repeating for table in stored.part.sizes)


def _files(parts: Iterable[StoredPart], tables: Sequence[Table]) -> list[Path]:
    return [each.file(table) for each in parts for table in tables if table in each.part.sizes]


def touching(parts: Iterable[StoredPart], spans: Sequence[tuple[float, float]]) -> list[StoredPart]:
    """`spans` are in order, and do not overlap."""
    starts = [first for first, _ in spans]
    return [
        each for each in parts if (n := bisect_right(starts, each.part.last)) and each.part.first <= spans[n - 1][1]
    ]


def _content(part: Part) -> tuple[int, int, float, float]:
    return part.end - part.start, part.checksum, part.first, part.last


def _overlaps(parts: Iterable[Part]) -> list[tuple[float, float]]:
    overlaps, reach = [], float("-inf")
    for part in sorted(parts, key=lambda part: part.first):
        if part.first <= reach:
            overlaps.append((part.first, min(reach, part.last)))
        reach = max(reach, part.last)
    return merged(overlaps)


def merged(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """The same times, in order, in spans that do not overlap."""
    found: list[tuple[float, float]] = []
    for first, last in sorted(spans):
        if found and first <= found[-1][1]:
            found[-1] = found[-1][0], max(last, found[-1][1])
        else:
            found.append((first, last))
    return found
