"""The only way in which a tap speaks: a server's stdout belongs to the protocol."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache


def say(line: bytes) -> None:
    with suppress(OSError):
        os.write(2, line)


_speak: Callable[[bytes], object] = say


def send_warnings_to(listener: Callable[[bytes], object]) -> None:
    """For a helper process, whose warnings belong on its server's stderr."""
    global _speak
    _speak = listener


@cache
def warn(message: str) -> None:
    """One line on stderr, once."""
    line = "".join(char if char.isprintable() else " " for char in message)
    _speak(f"mcpsight: {line}\n".encode())


def warn_and_use_default(problem: str) -> None:
    """For a bad setting: a server that will not start is worse."""
    warn(f"{problem} Using the default.")
