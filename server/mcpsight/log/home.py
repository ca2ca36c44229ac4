"""Private files in the home folder, which many processes share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter, FileIO
from pathlib import Path

_KEY_BYTES = 32


def _open(home: Path, name: str, mode: str) -> FileIO:
    """Creates the file, and its folders, for this user only."""
    path = home / name
    if not path.parent.is_dir():
        home.mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
    return FileIO(path, mode, opener=lambda where, flags: os.open(where, flags, 0o600))


def replace(home: Path, name: str, content: bytes) -> None:
    """All or nothing, whenever the process dies. For files that only one process writes."""
    with BufferedWriter(_open(home, f"{name}.new", "w")) as draft:
        draft.write(content)
    os.replace(home / f"{name}.new", home / name)


@contextmanager
def locked(home: Path, name: str, wait: bool = True) -> Iterator[FileIO]:
    """Opens `home/name` to read and append, alone. Without `wait`, raises BlockingIOError if another has it."""
    with _open(home, name, "a+") as file:
        if sys.platform == "win32":
            import msvcrt

            # A lock there also bars readers, so it is taken on a byte far past the end.
            file.seek(2**40)
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
            except PermissionError as error:
                raise BlockingIOError(*error.args) from None
        else:
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise
            except OSError:  # Some network file systems have no locks.
                pass
        file.seek(0)
        yield file


def hash_key(home: Path) -> bytes:
    """The key that all recorders in this home share, or one for this process if it cannot be stored."""
    key = os.urandom(_KEY_BYTES)
    with suppress(OSError), locked(home, "hash.key") as file:
        if len(stored := file.read()) == _KEY_BYTES:
            return stored
        file.truncate(0)
        file.write(key)
    return key
