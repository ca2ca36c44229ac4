"""How an instrumented server, or a second wrapper, learns that `mcpsight wrap` is recording its traffic already.

A wrapper adds nothing to its server's environment, so the server looks for one among its ancestors.
"""

import os
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import psutil

from mcpsight import settings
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
    """The one that records this process."""
    with suppress(psutil.Error, OSError):
        wrapper = _wrapper_around(psutil.Process())
        while wrapper and is_recorded_further_out(wrapper.pid):
            wrapper = _wrapper_around(wrapper)
        if wrapper and (session_id := session_id_of(wrapper.pid)):
            options, command = _parsed(wrap_arguments(wrapper) or [])
            folder, home = wrapper.cwd(), options.get("--home")
            name = options.get("--name") or server_name(command, folder)
            shared: dict[str, Path | float] = {"home": Path(folder, os.path.expanduser(home))} if home else {}
            with suppress(ValueError):
                shared["chain_gap"] = parse_duration(options.get("--chain-gap"))
            return Wrapper(session_id, name, shared)
    return None


def is_recorded_further_out(wrapper_pid: int) -> bool:
    """Whether another wrapper around this one writes the same calls to the same place."""
    with suppress(psutil.Error, OSError, settings.SettingsError):
        inner = outer = psutil.Process(wrapper_pid)
        while found := _wrapper_around(outer):
            if _destination(outer := found) == _destination(inner):
                return True
    return False


def _destination(wrapper: psutil.Process) -> tuple[str, str | None]:
    options, environment = _parsed(wrap_arguments(wrapper) or [])[0], wrapper.environ()
    home = options.get("--home") or environment.get("MCPSIGHT_HOME", "").strip() or "~/.mcpsight"
    if home.startswith("~/") and "HOME" in environment:
        home = environment["HOME"] + home[1:]
    home = os.path.realpath(Path(wrapper.cwd(), os.path.expanduser(home)))
    output = settings.load({"home": home, "output": options.get("--output")}, lambda _: None, environment).output
    return ("file", home) if output in ("file", "stdout") else (output, None)  # Stdout carries the protocol.


def _host() -> str:
    """Containers that share a home each have a process 1."""
    return os.uname().nodename if hasattr(os, "uname") else ""


def _wrapper_around(process: psutil.Process) -> psutil.Process | None:
    """The nearest that holds its streams. A wrapped server may start servers of its own, which that one never sees."""
    if not psutil.LINUX:
        return next((each for each in takewhile(is_launcher, process.parents()) if wrap_arguments(each)), None)
    wrappers = [ancestor for ancestor in process.parents() if wrap_arguments(ancestor)]
    if not wrappers:
        return None
    # Not stderr, which such a server inherits. An SDK may have moved the other two to higher numbers.
    pipes = {link for link in _open_files(process.pid) if link.startswith("pipe:")}
    pipes.discard(os.readlink(f"/proc/{process.pid}/fd/2"))
    return next((wrapper for wrapper in wrappers if pipes & _open_files(wrapper.pid)), None)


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
