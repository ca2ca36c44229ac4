"""How an HTTP tap learns that a connection comes from a stdio bridge, such as mcp-remote, that `wrap` is recording.

A wrapper adds nothing to its traffic, so it leaves an empty file in the home, named for the server's port and its own
process. Any other wrapped server that calls this one makes calls of its own, and leaves no such file.
"""

import os
import re
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

from mcpsight.log.home import locked
from mcpsight.loopback import LOOPBACK

_FOLDER = "bridges"
_BRIDGE = re.compile(r"remote|proxy|bridge|supergateway|fastmcp")
_LOCAL_URL = re.compile(r"https?://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):(\d+)")
# The system may give a client's port to another process, though not this soon.
_SECONDS_REMEMBERED = 5


def announce(home: Path, command: list[str], wrapper_pid: int) -> None:
    line = " ".join(command)
    if (url := _LOCAL_URL.search(line)) and _BRIDGE.search(line, 0, url.start()):
        with suppress(OSError), locked(home, f"{_FOLDER}/{url[1]}-{wrapper_pid}"):
            _live_bridges(f"{home}/{_FOLDER}")


def is_from_a_wrapped_bridge(home: Path, client: tuple[str, int | str] | None, our_port: int | None) -> bool:
    """Ask while the connection is open."""
    if not client or client[0] not in LOOPBACK:
        return False
    return _has_bridge(home, int(client[1] or 0), our_port, time.monotonic() // _SECONDS_REMEMBERED)


@lru_cache(maxsize=256)
def _has_bridge(home: Path, client_port: int, our_port: int | None, _period: float) -> bool:
    if not os.access(folder := f"{home}/{_FOLDER}", os.R_OK):
        return False
    wrappers = [pid for port, pid in _live_bridges(folder) if port == our_port]
    return any((client_port, our_port) in _ports_connected_under(pid) for pid in wrappers)


def _live_bridges(folder: str) -> list[tuple[int, int]]:
    """Each one's port and wrapper. The files of those that have ended are removed."""
    found = []
    with suppress(OSError):
        for name in os.listdir(folder):
            with suppress(OSError, ValueError, OverflowError):
                port, wrapper_pid = map(int, name.split("-"))
                if psutil.pid_exists(wrapper_pid):
                    found.append((port, wrapper_pid))
                else:
                    os.remove(f"{folder}/{name}")
    return found


def _ports_connected_under(pid: int) -> set[tuple[int, int]]:
    found: set[tuple[int, int]] = set()
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                connections = child.net_connections("tcp")
                found.update((each.laddr.port, each.raddr.port) for each in connections if each.raddr)
    return found
