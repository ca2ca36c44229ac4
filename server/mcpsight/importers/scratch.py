"""Lets the reading commands take a client's transcript wherever they take a recording."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from mcpsight.importers.formats import HAND_WRITTEN, format_of, logs_in
from mcpsight.importers.run import CannotImportError, Summary, import_files
from mcpsight.log.files import ReadError, recordings_in
from mcpsight.settings import Settings


@contextmanager
def as_recordings(paths: Sequence[Path], settings: Settings) -> Iterator[tuple[list[Path], Summary]]:
    """The same paths, but with the transcripts among them imported into a home that is deleted afterwards.

    A call that the named recordings hold already is left out of that home.
    """
    recordings: list[Path] = []
    transcripts: list[Path] = []
    for path in paths:
        found = _transcripts_in(path)
        transcripts += found
        if not found:
            recordings.append(path)
        elif path.is_dir():
            recordings += [file for file in path.glob("[!.]*.jsonl*") if file.resolve() not in found]
    if not transcripts:
        yield recordings, Summary()
        return
    with tempfile.TemporaryDirectory(prefix="mcpsight-") as scratch:
        home = Path(scratch)
        with suppress(OSError):  # With the same key, the values of these calls can be found again.
            shutil.copy(settings.home / "hash.key", home)
        # No call is marked as history, since `check` is asked about these very files.
        as_they_are = msgspec.structs.replace(settings, home=home, keep=None, alert_window=time.time() - 86400)
        try:
            summary = import_files(
                transcripts, as_they_are, other_recordings=recordings_in(recordings) if recordings else ()
            )
        except CannotImportError:
            raise ReadError(f"cannot write to {home.parent}. Free some disk, or set TMPDIR.") from None
        if summary.problems:
            raise ReadError(f"{summary.problems[0]} Move that file away, or name the others.")
        (home / "logs").mkdir(exist_ok=True)
        yield [*recordings, home / "logs"], summary


def _transcripts_in(path: Path) -> list[Path]:
    holds_recordings = any(next(folder.glob("tools_*.jsonl*"), None) for folder in (path, path / "logs"))
    if holds_recordings or not (path.is_dir() or path.is_file()):
        return []
    return [file for file in logs_in([path]) if _is_transcript(file)]


def _is_transcript(file: Path) -> bool:
    """A hand-written log is read as it stands, with nothing masked or judged anew."""
    try:
        return format_of(file) not in (None, HAND_WRITTEN)
    except ReadError:
        return False
