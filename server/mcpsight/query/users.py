"""Finds the hashes under which a user's name may have been recorded."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mcpsight import settings
from mcpsight.hashing import hashed_user
from mcpsight.log.home import hash_key


def hashes_of(name: str, homes: Iterable[Path]) -> set[str]:
    """Under each home's `hash_key` setting, and under its key file, which it may have used before that was set."""
    keys = set()
    for home in homes:
        if configured := settings.load({"home": str(home)}, complain=lambda _: None).hash_key:
            keys.add(hash_key(home, configured))
        with suppress(OSError), (home / "hash.key").open("rb") as file:  # Unlike hash_key(), this creates no file.
            keys.add(file.read(32))
    return {hashed_user(key, name) for key in keys}
