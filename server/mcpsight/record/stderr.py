"""The only way in which a tap speaks: a server's stdout belongs to the protocol."""

import os
from contextlib import suppress
from functools import cache


@cache
def warn(message: str) -> None:
    """One line on stderr, once."""
    line = "".join(char if char.isprintable() else " " for char in message)
    with suppress(OSError):
        os.write(2, f"mcpsight: {line}\n".encode())


def warn_and_use_default(problem: str) -> None:
    """For a bad setting: a server that will not start is worse."""
    warn(f"{problem} Using the default.")
