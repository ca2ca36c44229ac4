"""Finds the client process behind a server, so that one agent's calls to several servers can be joined."""

import os
import re
from itertools import dropwhile

import psutil

from mcpsight.hashing import digest

# `python` and `node` are not here: agents are written in them.
_LAUNCHER = re.compile(
    r"(?:uvx?|pipx|poetry|npx|npm|pnpm|pnpx|yarn|bunx|(?:ba|da|z|fi|k)?sh|env|cmd|py|timeout|nice|disclaimer)"
    r"(?:-cli)?(?:\.(?:exe|cmd|c?js))?(?: .*)?"
)
_SWITCH = re.compile(r"-[BEIOPSmsu]+")
_INTERPRETER = re.compile(r"(?:pythonw?|node)[\d.]*(?:\.exe)?")


def agent_id(server_pid: int) -> str | None:
    try:
        client = next((parent for parent in psutil.Process(server_pid).parents() if not is_launcher(parent)), None)
        if client is None:
            return None
        # The start time tells apart processes that had the same id. Its fraction depends on who asks.
        return digest(f"{client.pid} {client.create_time():.0f}")
    except psutil.Error:
        return None


def is_launcher(process: psutil.Process) -> bool:
    program, *_ = _program_and_arguments(process)
    if program.startswith("mcpsight"):
        return wrap_arguments(process) is not None
    return _LAUNCHER.fullmatch(program) is not None or _is_redirector(process)


def wrap_arguments(process: psutil.Process) -> list[str] | None:
    """What follows `mcpsight wrap`, if that is its command."""
    program, *arguments = _program_and_arguments(process)
    return arguments[1:] if program.startswith("mcpsight") and arguments[:1] == ["wrap"] else None


def _program_and_arguments(process: psutil.Process) -> list[str]:
    """For an interpreter, the program is its script or module."""
    try:
        words = process.cmdline() or [""]
    except psutil.AccessDenied:
        return [""]
    if _INTERPRETER.fullmatch(os.path.basename(words[0]).lower()):
        words = list(dropwhile(_SWITCH.fullmatch, words[1:])) or words
    return [os.path.basename(words[0]).lower(), *words[1:]]


def _is_redirector(process: psutil.Process) -> bool:
    """On Windows, a virtual environment's python.exe starts the real one, and waits."""
    return psutil.WINDOWS and process.exe().lower().endswith(("\\scripts\\python.exe", "\\scripts\\pythonw.exe"))
