"""What must be in place before the first start: secrets, readable configs, and a home that its user can write."""

import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

GRAFANA_UID = 472


def hand_over_home(home: Path, owner_of: Path) -> Iterator[str]:
    """Docker creates a missing bind source as root, which would lock the user's own `wrap` out."""
    logs = home / "logs"
    if not os.path.lexists(logs):
        logs.mkdir(mode=0o700)
    if _is_roots_and_unused(home):
        yield from _give(home, owner_of.stat())
    if _is_roots_and_unused(logs):
        yield from _give(logs, home.stat())


def _is_roots_and_unused(folder: Path) -> bool:
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == 0 and _holds_only_empty_logs(folder)


def _holds_only_empty_logs(folder: Path) -> bool:
    return all(
        entry.name == "logs" and not entry.is_symlink() and entry.is_dir() and not any(entry.iterdir())
        for entry in folder.iterdir()
    )


def _give(folder: Path, owner: os.stat_result) -> Iterator[str]:
    folder.chmod(0o700)
    if owner.st_uid != 0:
        os.chown(folder, owner.st_uid, owner.st_gid)
        yield f"Gave {folder} to user {owner.st_uid}."


def make_readable(configs: Path) -> Iterator[str]:
    """A clone made under umask 077 is closed to the users that Loki, Prometheus and Grafana run as."""
    opened = 0
    for path in configs.rglob("*"):
        mode = path.lstat().st_mode
        needed = 0o055 if stat.S_ISDIR(mode) else 0o044
        if not stat.S_ISLNK(mode) and mode & needed != needed:
            path.chmod(stat.S_IMODE(mode) | needed)
            opened += 1
    if opened:
        yield f"Made {opened} config files and folders readable for the containers."


def write_secrets(folder: Path, chosen_password: str) -> Iterator[str]:
    """A secret is never replaced, since Grafana keeps the one that it first started with."""
    _write_once(folder / "secret_key", secrets.token_urlsafe(32))
    password = _write_once(folder / "admin_password", chosen_password or secrets.token_hex(12))
    if chosen_password and password != chosen_password:
        yield (
            "GRAFANA_ADMIN_PASSWORD differs from the password that Grafana first started with, and does not "
            "replace it. To change the password, log in and open Profile > Change password."
        )


def _write_once(path: Path, secret: str) -> str:
    if path.exists() and (kept := path.read_text(encoding="utf-8").rstrip("\n")):
        return kept
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o400), "w", encoding="utf-8") as file:
        file.write(secret + "\n")
        file.flush()
        os.fsync(file.fileno())
    os.chown(draft, GRAFANA_UID, 0)
    draft.replace(path)
    return secret
