"""Replaces a config in one step, after a private backup."""

import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mcpsight.client_configs.config import Config, ConfigSource
from mcpsight.client_configs.document import ConfigError
from mcpsight.log.home import locked


def check_writable(source: ConfigSource) -> None:
    file = Path(os.path.realpath(source.path))
    try:
        found = file.stat()
    except OSError as error:
        raise _cannot_write(error) from None
    if not (found.st_mode & stat.S_IWUSR and os.access(file, os.W_OK)):
        raise ConfigError("It is read-only. Make it writable, or change whatever generates it.")
    if not os.access(file.parent, os.W_OK):
        raise ConfigError(f"Its folder, {file.parent}, is read-only. Make that writable.")
    if not _can_keep_owner(found):
        raise ConfigError("It belongs to another user or group, which replacing it would change. Make it yours.")
    if found.st_nlink > 1:
        raise ConfigError("It has hard links, which replacing it would break. Use a symbolic link in their place.")


def save(config: Config, content: bytes, home: Path) -> Path | None:
    """Returns the backup, or None with nothing changed if someone else has written the file since it was read."""
    check_writable(config.source)
    backup = _back_up(config, home)
    try:
        if _replace(Path(os.path.realpath(config.source.path)), config.content, content):
            return backup
    except OSError as error:
        backup.unlink()
        raise _cannot_write(error) from None
    backup.unlink()
    return None


def _back_up(config: Config, home: Path) -> Path:
    source = config.source
    name = f"backups/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{source.client.name}{source.path.suffix}"
    try:
        with locked(home, name) as file, open(file.fileno(), "wb", closefd=False) as buffered:
            buffered.write(config.content)
            buffered.flush()
            os.fsync(file)
    except OSError as error:
        with suppress(OSError):
            (home / name).unlink()  # Half a backup would pass for a whole one.
        raise ConfigError(
            f"No backup can be kept in {home}: {error.strerror}. Name another folder with --home."
        ) from None
    return home / name


def _replace(file: Path, expected: bytes, content: bytes) -> bool:
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".mcpsight-")
    try:
        with open(descriptor, "wb") as new:
            new.write(content)
            new.flush()
            os.fsync(new)
        before = file.stat()
        if sys.platform != "win32" and _owner(os.stat(name)) != _owner(before):
            os.chown(name, before.st_uid, before.st_gid)
        shutil.copystat(file, name)
        os.utime(name)  # Clients notice a change by its time.
        if file.read_bytes() != expected or _version(file.stat()) != _version(before):
            return False
        os.replace(name, file)
        return True
    finally:
        Path(name).unlink(missing_ok=True)


def _can_keep_owner(found: os.stat_result) -> bool:
    if sys.platform == "win32" or os.geteuid() == 0:
        return True
    # On macOS a new file takes its folder's group, whether or not the user is in it.
    is_own_group = found.st_gid in (os.getegid(), *os.getgroups()) or sys.platform == "darwin"
    return found.st_uid == os.geteuid() and is_own_group


def _owner(found: os.stat_result) -> tuple[int, int]:
    return found.st_uid, found.st_gid


def _version(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_ino, found.st_size, found.st_mtime_ns


def _cannot_write(error: OSError) -> ConfigError:
    return ConfigError(f"It cannot be written: {error.strerror}. Check its owner, its permissions and the free space.")
