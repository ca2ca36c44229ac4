"""What a tool's name, and the arguments that it was given, say about its answers."""

import re
from functools import lru_cache
from typing import NamedTuple

from mcpsight.record.protocol.messages import object_at


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RUNS = _set("shell bash sh zsh terminal cmd command commands exec repl python powershell ssh eval evaluate")
_STARTS, _CODE = _set("run execute start interact"), _set("code script js javascript cell program process test tests")
_WRITES = _set("create add insert edit update set put patch delete remove rm drop move rename save upload")
_SEARCHES = _set("search find query grep glob lookup exists")
_READS = _SEARCHES | _set("list filter select browse read get view show load fetch extract retrieve describe")
_PROSE = _set("ticket issue note document doc docs email mail message comment article headline clipboard event events")
_PRINTS = _set("logs console diagnostics lint translate explain")
_STATE = _set("status state health ping probe monitor progress output terminal inbox")
_WORK = _set("job jobs task tasks build builds run runs deployment pipeline execution operation result")
_WAITS = _set("wait poll sleep watch await listen heartbeat receive")
_STEPS = _set("press scroll next step back forward undo redo swipe roll random increment append continue up down")

_COMMAND_KEYS = _set("command commands cmd command_line argv script shell")
_CODE_KEYS = _set("code program snippet function")


class ToolKind(NamedTuple):
    runs_code: bool = False
    """It answers with what the caller's command or program printed."""
    quotes: bool = False
    """It answers with a document or a log, which may be about an error."""
    reads: bool = False
    searches: bool = False
    reports_state: bool = False
    """It tells how something else is doing, so agents poll it."""
    waits: bool = False
    steps: bool = False
    """Each call moves something on, so the same answer does not mean that nothing happened."""


@lru_cache(maxsize=512)
def kind_of(tool_name: str | None) -> ToolKind:
    in_order = [word.lower() for word in _WORD.findall(tool_name or "")] or [""]
    words = set(in_order)
    if in_order[0] in _WRITES:  # `create_poll` polls nothing, and `set_commands` runs none.
        return ToolKind()
    return ToolKind(
        runs_code=bool(words & _RUNS or (words & _STARTS and (len(words) == 1 or words & _CODE)))
        and "sql" not in words,
        quotes=bool(words & _PRINTS or (words & _READS and (words & _PROSE or in_order[-1] == "log"))),
        reads=bool(words & _READS),
        searches=bool(words & _SEARCHES),
        reports_state=bool(words & _STATE or (words & (_READS | {"check"}) and _WORK.intersection(in_order[1:]))),
        waits=bool(words & _WAITS),
        steps=bool(words & _STEPS),
    )


def kind_of_call(tool_name: str | None, arguments: object) -> ToolKind:
    """Whatever its name, a tool that is given a command or a piece of code runs it."""
    kind, given = kind_of(tool_name), object_at(arguments)
    if _COMMAND_KEYS.isdisjoint(given) and _CODE_KEYS.isdisjoint(given):
        return kind
    is_command = any(given.get(key) and type(given[key]) in (str, list) for key in _COMMAND_KEYS)
    is_code = any(isinstance(code := given.get(key), str) and re.search(r"[\s(]", code[:200]) for key in _CODE_KEYS)
    is_stored = (tool_name or "").lower().partition("_")[0] in _WRITES
    return kind._replace(runs_code=True) if is_command or (is_code and not is_stored) else kind
