"""Private files in the home folder, which many processes share."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter, FileIO
from pathlib import Path

_KEY_BYTES = 32


def _open(home: Path, name: str, mode: str) -> FileIO:
    """Creates the file, and its folders, for this user only."""
    try:
        return FileIO(f"{home}{os.sep}{name}", mode, opener=_private)  # Every sparse call comes here: pathlib is slow.
    except FileNotFoundError:
        home.mkdir(0o700, parents=True, exist_ok=True)
        (home / name).parent.mkdir(0o700, exist_ok=True)
        return FileIO(home / name, mode, opener=_private)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def replace(home: Path, name: str, content: bytes) -> None:
    """All or nothing, whenever the process dies. For files that only one process writes."""
    with BufferedWriter(_open(home, f"{name}.new", "w")) as draft:
        draft.write(content)
    os.replace(home / f"{name}.new", home / name)


@contextmanager
def locked(home: Path, name: str, wait: bool = True) -> Iterator[FileIO]:
    """Opens `home/name` to read and append, alone. Without `wait`, raises BlockingIOError if another has it."""
    with _open(home, name, "a+") as file, _lock(file, wait):
        file.seek(0)
        yield file


if sys.platform == "win32":
    import msvcrt

    # A lock there also bars readers, so it is taken on a byte far past the end.
    _LOCKED_BYTE = 2**40

    @contextmanager
    def _lock(file: FileIO, wait: bool) -> Iterator[None]:
        file.seek(_LOCKED_BYTE)
        while True:
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                break
            except PermissionError as error:
                if not wait:
                    raise BlockingIOError(*error.args) from None
                time.sleep(0.005)  # LK_LOCK tries once a second, and gives up after ten.
        try:
            yield
        finally:
            file.seek(_LOCKED_BYTE)
            msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    @contextmanager
    def _lock(file: FileIO, wait: bool) -> Iterator[None]:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:  # Some network file systems have no locks.
            pass
        try:
            yield
        finally:
            # Closing is not enough: a child that the host server forked meanwhile shares the descriptor.
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_UN)


def hash_key(home: Path, configured: str | None = None) -> bytes:
    """The `hash_key` setting, else the key that this home's recorders share, else one for this process alone."""
    if configured:
        import hashlib  # Slow to load, and `wrap` starts with this module.

        return hashlib.sha256(configured.encode(errors="surrogatepass")).digest()
    key = os.urandom(_KEY_BYTES)
    with suppress(OSError), locked(home, "hash.key") as file:
        if len(stored := file.read()) == _KEY_BYTES:
            return stored
        file.truncate(0)
        file.write(key)
    return key
