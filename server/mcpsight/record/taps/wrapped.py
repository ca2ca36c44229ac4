"""How an instrumented server learns that `mcpsight wrap` is recording its traffic already.

A wrapper adds nothing to its server's environment, so the server looks for one among its ancestors.
"""

import os
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import psutil

from mcpsight.hashing import digest
from mcpsight.record.taps.agent import is_launcher, wrap_arguments
from mcpsight.record.taps.stdio.naming import server_name
from mcpsight.setting_values import parse_duration


class Wrapper(NamedTuple):
    session_id: str
    name: str
    """Its name for this server."""
    settings: dict[str, Path | float]
    """Those of its flags that the server's log records need, to land beside its calls and in their chains."""


def session_id_of(wrapper_pid: int) -> str | None:
    """Derived, so that the wrapper's recorder and the server agree on it."""
    try:
        return digest(f"{_host()} {wrapper_pid} {psutil.Process(wrapper_pid).create_time():.0f}")
    except psutil.Error:
        return None


def find_wrapper() -> Wrapper | None:
    with suppress(psutil.Error, OSError):
        for ancestor in _those_who_may_hold_our_streams():
            if (arguments := wrap_arguments(ancestor)) is not None and (session_id := session_id_of(ancestor.pid)):
                options, command = _parsed(arguments)
                folder, home = ancestor.cwd(), options.get("--home")
                name = options.get("--name") or server_name(command, folder)
                shared: dict[str, Path | float] = {"home": Path(folder, os.path.expanduser(home))} if home else {}
                with suppress(ValueError):
                    shared["chain_gap"] = parse_duration(options.get("--chain-gap"))
                return Wrapper(session_id, name, shared)
    return None


def _host() -> str:
    """Containers that share a home each have a process 1."""
    return os.uname().nodename if hasattr(os, "uname") else ""


def _those_who_may_hold_our_streams() -> list[psutil.Process]:
    """A wrapped server may start servers of its own, and their traffic is not the wrapper's."""
    ancestors = psutil.Process().parents()
    if not psutil.LINUX:
        return list(takewhile(is_launcher, ancestors))
    # Not stderr, which such a server inherits. An SDK may have moved the other two to higher numbers.
    ours = {link for link in _open_files(os.getpid()) if link.startswith("pipe:")} - {os.readlink("/proc/self/fd/2")}
    return [ancestor for ancestor in ancestors if wrap_arguments(ancestor) and ours & _open_files(ancestor.pid)]


def _open_files(pid: int) -> set[str]:
    found = set()
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return found


def _parsed(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """Every option of `wrap` takes a value."""
    options: dict[str, str] = {}
    words = iter(arguments)
    for word in words:
        if word == "--" or not word.startswith("--"):
            return options, [word, *words][word == "--" :]
        option, equals, value = word.partition("=")
        options[option] = value if equals else next(words, "")
    return options, [""]
