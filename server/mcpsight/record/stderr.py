"""The only way in which a tap speaks: a server's stdout belongs to the protocol."""

import os
from contextlib import suppress

_warned: set[str] = set()


def warn(message: str, once_for: str | None = None) -> None:
    """One line on stderr, once for each message, or once for all the messages that have this `once_for`."""
    if (once_for or message) in _warned:
        return
    _warned.add(once_for or message)
    line = "".join(char if char.isprintable() else " " for char in message)
    with suppress(OSError):
        os.write(2, f"mcpsight: {line}\n".encode())


def warn_and_use_default(problem: str) -> None:
    """For a bad setting: a server that will not start is worse."""
    warn(f"{problem} Using the default.")
