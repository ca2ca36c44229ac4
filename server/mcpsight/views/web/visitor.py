"""Tells the dashboard's own user from the machine's other users, who can reach loopback too."""

from contextlib import suppress

import psutil
from starlette.requests import Request


def is_own_user(request: Request) -> bool:
    """Whether one of this user's processes holds the other end of the request's connection."""
    ends, user = (tuple(request.scope["client"]), tuple(request.scope["server"])), psutil.Process().username()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.username() == user and any(
                (each.laddr, each.raddr) == ends for each in process.net_connections("tcp4")
            ):
                return True
    return False
