"""How a wrapper tells an instrumented server that its traffic is being recorded already.

The note is an environment variable, which also reaches every server that this one starts. It names the
wrapper's pipes, so that only the process at their other end takes it to heart.
"""

import os
from contextlib import suppress

VARIABLE = "MCPSIGHT_WRAPPED"


def _pipe_id(descriptor: int) -> str:
    return str(os.fstat(descriptor).st_ino)


def note(stdin: int, stdout: int, session_id: str, name: str, home: str) -> str:
    return "\n".join([_pipe_id(stdin), _pipe_id(stdout), session_id, home.replace("\n", ""), name])


def take_note() -> tuple[str, str, str] | None:
    """The wrapper's session id, home (if it was given one) and name for this server."""
    with suppress(OSError, ValueError):
        stdin, stdout, session_id, home, name = os.environ.pop(VARIABLE, "").split("\n", 4)
        if stdin == _pipe_id(0) or stdout == _pipe_id(1):
            return session_id, home, name
    return None
