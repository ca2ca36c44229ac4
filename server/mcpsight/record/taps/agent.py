"""Finds the client process behind a server, so that one agent's calls to several servers can be joined."""

import os
import re

import psutil

from mcpsight.hashing import digest

# `python` and `node` are not here: agents are written in them.
_LAUNCHER = re.compile(
    r"(?:uvx?|pipx|poetry|npx|npm|pnpm|pnpx|yarn|bunx|(?:ba|da|z|fi|k)?sh|env|cmd|py|timeout|nice|disclaimer)"
    r"(?:-cli)?(?:\.(?:exe|cmd|c?js))?(?: .*)?"
)
_INTERPRETER = re.compile(r"(?:python|node)[\d.]*(?:\.exe)?")


def agent_id(server_pid: int) -> str | None:
    try:
        client = next((parent for parent in psutil.Process(server_pid).parents() if not _is_launcher(parent)), None)
        if client is None:
            return None
        # The start time tells apart processes that had the same id. Its fraction depends on who asks.
        return digest(f"{client.pid} {client.create_time():.0f}")
    except psutil.Error:
        return None


def _is_launcher(process: psutil.Process) -> bool:
    words = [os.path.basename(word).lower() for word in process.cmdline()[:4]] or [""]
    program, *rest = words[1:] if _INTERPRETER.fullmatch(words[0]) and words[1:] else words
    if program == "-m" and rest:
        program, *rest = rest
    if program.startswith("mcpsight"):
        return rest[:1] == ["wrap"]
    return _LAUNCHER.fullmatch(program) is not None
