"""Keeps the index up to date: finds the lines that it lacks, indexes them, and deletes what is outdated.

Several versions of mcpsight may read one home. Each has its own parts and its own list of them, side by side in index/.
A part's name starts with its recording's name, by which any version's `prune` finds it. Release 0.2 deletes every file
named like its own parts, which the hyphen in ours avoids.
"""

import glob
import os
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from io import BufferedIOBase
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple, Self

import duckdb
import msgspec

import mcpsight
from mcpsight.log.files import LONGEST_LINE, next_lines
from mcpsight.log.home import locked, replace
from mcpsight.query.index.tables import Part
from mcpsight.query.index.writing import Job, unreadable

Progress = Callable[[float], None]

_PART_FILE = re.compile(
    r"(?P<part>(?P<recording>.+)\.((?P<version>[0-9a-f]{8})-)?[0-9a-f]{16})\.\w+\.(?P<form>parquet|draft)"
)
_CONTENTS_FILE = re.compile(r"contents(-(?P<version>[0-9a-f]{8}))?\.json")
_UNUSED_VERSION_SECONDS = 3 * 86400
_INDEXING_CODE = ("events", "log/lines", "model/calls", "model/assembly", "query/index/tables", "query/index/writing")
_JOB_BYTES = 128 * 1024 * 1024
_EDGE_BYTES = 4096
# Checksumming more of a growing file than this would slow every answer about a busy day.
_ALWAYS_CHECKED_BYTES = 32 * 1024 * 1024
_IDLE_SECONDS = 600
_SAVE_EVERY_SECONDS = 1
# To keep the parts few, a growing file's last part is rebuilt with the new lines, unless it is far larger.
_ALWAYS_REDONE_BYTES = 512 * 1024
_REDONE_PER_NEW_BYTE = 3
_BYTES_PER_PACKED_BYTE = 8


class _FileStatus(NamedTuple):
    inode: int
    size: int
    written_ns: int
    touched_ns: int
    """The ctime. `cp -p` and `rsync` restore the mtime, but nothing can restore this."""

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def is_idle(self) -> bool:
        return time.time() - self.written_ns / 1e9 > _IDLE_SECONDS


class _Entry(msgspec.Struct):
    """What one file was like when it was indexed."""

    status: _FileStatus
    edges: int
    """A checksum of its first and last bytes."""
    parts: list[Part]
    is_checked: bool = True
    """False while the file grows too fast to be read again: only its edges say that the earlier parts still hold."""


@cache
def _version() -> str:
    """A checksum of the code that decides what the index holds, so that no upgrade can leave it outdated."""
    package = Path(mcpsight.__file__).parent
    code = b"".join((package / f"{name}.py").read_bytes() for name in _INDEXING_CODE)
    return f"{zlib.crc32(code):08x}"


def _contents_name() -> str:
    return f"index/contents-{_version()}.json"


class Index:
    """The index of one folder's files. Without a home that can be written, new parts go to `scratch`."""

    def __init__(self, logs: Path, home: Path | None, scratch: Path) -> None:
        self.folder = home / "index" if home else scratch
        self._logs = logs
        self._home = home
        self._scratch = scratch
        self._files: dict[str, _Entry] = {}
        self._damaged: set[str] = set()
        self._rewritten: set[str] = set()
        """The recordings from which lines have gone since they were indexed."""

    def parts_of(self, files: Sequence[Path], progress: Progress) -> dict[Path, list[Part]]:
        """Indexes the files if need be. Raises ReadError."""
        self._load()
        if self._home and (self._stale(files) or self._gone()):
            try:
                self._update_home(self._home, files, progress)
            except (OSError, duckdb.IOException):
                self._home = None
        if not self._home and (self._stale(files) or self._gone()):
            self._scratch.mkdir(0o700, exist_ok=True)
            self._delete_outdated(self._scratch)
            for _ in self._update(self._stale(files), self._scratch, progress):
                pass
        return {file: self._files[file.name].parts for file in files}

    def mark_damaged(self, parts: Sequence[Part]) -> None:
        """These parts could not be read, and will be rebuilt."""
        self._damaged.update(part.name for part in parts)

    def summary(self, part: Part, kind: str, made_from: str, write: Callable[[Path], None]) -> Path | None:
        """A file of figures that lasts as long as its part. It is written now if need be; None if it cannot be."""
        file = self.folder / f"{part.name}.{kind}_{made_from}.parquet"
        if file.exists():
            return file
        draft = self.folder / f"{part.name}.{os.urandom(4).hex()}.draft"
        try:
            _refuse_root_in(file.parent)
            write(draft)
            draft.chmod(0o600)
            for outdated in file.parent.glob(f"{glob.escape(Path(part.name).name)}.{kind}_*"):
                if outdated != file:
                    outdated.unlink(missing_ok=True)
            return draft.replace(file)
        except (OSError, duckdb.IOException):
            return None
        finally:
            with suppress(OSError):
                draft.unlink()

    def _load(self) -> None:
        if self._home:
            self._files = {}
            with suppress(OSError, msgspec.DecodeError):
                self._files = msgspec.json.decode((self._home / _contents_name()).read_bytes(), type=dict[str, _Entry])

    def _gone(self) -> list[str]:
        return [name for name in self._files if not os.path.exists(self._logs / name)]

    def _stale(self, files: Sequence[Path]) -> list[Path]:
        return [file for file in files if not self._is_current(file)]

    def _is_current(self, file: Path) -> bool:
        entry, status = self._files.get(file.name), _status(file)
        if entry is None or entry.status != status:
            return False
        return (entry.is_checked or not status.is_idle) and self._is_intact(entry)

    def _is_intact(self, entry: _Entry) -> bool:
        try:
            return all(
                part.name not in self._damaged and (self.folder / part.file_name(table)).stat().st_size == size
                for part in entry.parts
                for table, size in part.sizes.items()
            )
        except OSError:
            return False

    def _update_home(self, home: Path, files: Sequence[Path], progress: Progress) -> None:
        _refuse_root_in(home)
        with locked(home, "index/lock"):
            self._load()
            self._delete_outdated(self.folder)
            saved = time.monotonic()
            try:
                for _ in self._update(self._stale(files), self.folder, progress):
                    if time.monotonic() - saved > _SAVE_EVERY_SECONDS:  # So that a kill loses little.
                        self._save(home)
                        saved = time.monotonic()
            except BaseException:
                with suppress(OSError):
                    self._delete_outdated(self.folder)
                    self._save(home)
                raise
            self._save(home)
            if self._rewritten:  # Whoever took a secret out of a file wants it gone now.
                self._delete_outdated(self.folder)

    def _save(self, home: Path) -> None:
        replace(home, _contents_name(), msgspec.json.encode(self._files))

    def _delete_outdated(self, folder: Path) -> None:
        """This comes before an update, so a part that the update replaces lasts for a reader who is still using it."""
        changed, self._rewritten = self._rewritten, set()
        for gone in self._gone():
            del self._files[gone]
        used = {Path(part.name).name for entry in self._files.values() for part in entry.parts}
        files = list(folder.iterdir())
        others = _other_versions_in_use(files)
        for file in files:
            if name := _PART_FILE.fullmatch(file.name):
                if name["version"] in others:
                    is_outdated = name["recording"] in changed or not os.path.exists(self._logs / name["recording"])
                else:
                    is_outdated = name["part"] not in used or name["form"] == "draft"
            else:
                name = _CONTENTS_FILE.fullmatch(file.name)
                is_outdated = bool(name and name["version"] not in (_version(), *others))
            if is_outdated:
                with suppress(OSError):  # Windows keeps a file that is open.
                    file.unlink()

    def _update(self, files: Sequence[Path], folder: Path, progress: Progress) -> Iterator[None]:
        """Yields after each file."""
        if not files:
            return
        from mcpsight.query.index.workers import run_jobs  # Most runs have nothing to do, and start sooner.

        plans = {file.name: self._plan(file, folder) for file in files}
        jobs = [job for _, some in plans.values() for job in some]
        done, total = 0, sum(job.weight for job in jobs)
        progress(0)
        with closing(run_jobs(jobs)) as results:
            for name, (entry, some) in plans.items():
                for job in some:
                    for part in next(results):
                        part.name = part.name if folder == self.folder else str(folder / part.name)
                        entry.parts.append(part)
                    done += job.weight
                    progress(done / total)
                self._files[name] = entry
                yield

    def _plan(self, file: Path, folder: Path) -> tuple[_Entry, list[Job]]:
        """The file's entry with the parts that still hold, and the jobs that make the rest."""
        try:
            with file.open("rb") as stream:
                status, old = _FileStatus.of(os.fstat(stream.fileno())), self._files.get(file.name)
                size = status.size
                entry = _Entry(status, _edges(stream, size), [])
                if old and self._is_intact(old):
                    entry.is_checked = file.suffix == ".gz" or not _is_large_and_growing(old, status, stream)
                    entry.parts = _unchanged_parts(old, entry, stream, is_packed=file.suffix == ".gz")
                    if old.parts != entry.parts:
                        self._rewritten.add(file.name)
                if file.suffix == ".gz":
                    whole = Job(str(file), 0, sys.maxsize, str(folder), 1 + size * _BYTES_PER_PACKED_BYTE, _version())
                    return entry, [] if entry.parts else [whole]
                if entry.parts and entry.parts[-1].end < size:
                    entry.parts = _worth_keeping(entry.parts, size)
                cuts = [entry.parts[-1].end if entry.parts else 0]
                while cuts[-1] < size:
                    stream.seek(cuts[-1] + _JOB_BYTES)
                    cuts.append(min(size, stream.tell() + len(stream.readline(LONGEST_LINE))))
        except OSError as fault:
            raise unreadable(file, fault) from None
        return entry, [
            Job(str(file), start, end, str(folder), end - start, _version()) for start, end in pairwise(cuts)
        ]


def _other_versions_in_use(files: Sequence[Path]) -> set[str | None]:
    """Those that have indexed something lately. None stands for release 0.2."""
    found: set[str | None] = set()
    for file in files:
        with suppress(OSError):
            name = _CONTENTS_FILE.fullmatch(file.name)
            if name and time.time() - file.stat().st_mtime < _UNUSED_VERSION_SECONDS:
                found.add(name["version"])
    return found - {_version()}


def _status(file: Path) -> _FileStatus:
    try:
        return _FileStatus.of(file.stat())
    except OSError as fault:
        raise unreadable(file, fault) from None


def _refuse_root_in(folder: Path) -> None:
    """Files that root made in a user's home would be of no use to that user, and in their way."""
    if sys.platform != "win32" and os.geteuid() == 0 and folder.stat().st_uid != 0:
        raise PermissionError


def _unchanged_parts(old: _Entry, new: _Entry, stream: BufferedIOBase, is_packed: bool) -> list[Part]:
    """The parts whose lines are as they were, in a file that was added to, copied, touched or rewritten."""
    if is_packed:  # It ends with a checksum of all its lines.
        return list(old.parts) if (old.status.size, old.edges) == (new.status.size, new.edges) else []
    return list(takewhile(partial(_is_unchanged, stream), old.parts) if new.is_checked else old.parts)


def _is_large_and_growing(old: _Entry, now: _FileStatus, stream: BufferedIOBase) -> bool:
    has_grown = old.status.inode == now.inode and _ALWAYS_CHECKED_BYTES < old.status.size < now.size
    return has_grown and not now.is_idle and old.edges == _edges(stream, old.status.size)


def _is_unchanged(stream: BufferedIOBase, part: Part) -> bool:
    place, checksum = stream.seek(part.start), 0
    while lines := next_lines(stream, part.end - place):
        place, checksum = place + len(lines), zlib.crc32(lines, checksum)
    return (place, checksum) == (part.end, part.checksum)


def _edges(stream: BufferedIOBase, size: int) -> int:
    checksum = 0
    for start in (0, max(0, size - _EDGE_BYTES)):
        stream.seek(start)
        checksum = zlib.crc32(stream.read(min(size, _EDGE_BYTES)), checksum)
    return checksum


def _worth_keeping(parts: Sequence[Part], size: int) -> list[Part]:
    kept = list(parts)
    while kept:
        last = kept[-1]
        is_small = last.end - last.start < max(_ALWAYS_REDONE_BYTES, _REDONE_PER_NEW_BYTE * (size - last.end))
        if last.ends_a_line and not (is_small and size - last.start <= _JOB_BYTES):
            break
        kept.pop()
    return kept
