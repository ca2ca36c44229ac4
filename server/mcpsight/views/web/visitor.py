"""Tells the dashboard's own user from the machine's other users, who can reach loopback too."""

import os
import socket
import sys
from contextlib import suppress

import psutil
from starlette.requests import Request


def is_another_user(request: Request) -> bool:
    """Whether Linux's table of connections names another user as the owner of this one's other end."""
    if sys.platform != "linux" or not request.client:
        return False
    client, server = _as_listed(*request.client), _as_listed(*request.scope["server"])
    # Root can read the files anyway, and relays a Windows browser's connections into WSL.
    allowed = {"0", str(os.geteuid()), os.environ.get("SUDO_UID")}
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError), open(table, encoding="ascii") as rows:
            for _, local, remote, _, _, _, _, owner, *_ in map(str.split, rows):
                if local.endswith(client) and remote.endswith(server):  # In IPv6, an IPv4 address has a prefix.
                    return owner not in allowed
    return False


def _as_listed(host: str, port: int) -> str:
    return f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"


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
