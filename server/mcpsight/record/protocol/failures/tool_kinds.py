"""What a tool's name says about its answers."""

import re
from functools import lru_cache
from typing import NamedTuple


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RUNS = _set("shell bash sh zsh terminal cmd command commands exec repl python powershell ssh eval evaluate")
_STARTS, _CODE = _set("run execute start interact"), _set("code script js javascript cell program process test tests")
_READS = _set("read get view show open load fetch download display print extract search find query retrieve last")
_RAW = _set("log logs grep cat tail head echo clipboard console stdout stderr output")
_STORED = _set("file files blob object text line lines error errors exception exceptions trace value key")
_WRITTEN = _set("page webpage url html issue issues ticket note notes message messages comment comments")
_REWRITES = _set("translate transcribe ocr summarize scrape")
_ABOUT = _set("info metadata stats size count")
_JUDGES = _set("validate validator validation verify lint check exists test tests diagnostics diagnose compile")
_REPORTS = _set("status state health ping probe monitor poll wait progress")
_WORK = _set("job jobs task tasks build builds run runs deployment pipeline workflow execution operation result")
_SEARCHES = _set("search find query grep glob lookup")
_LOOKS_UP = _SEARCHES | _set("list filter select browse")
_WAITS = _set("wait poll sleep watch await listen heartbeat receive")
_STEPS = _set("press scroll next step back forward undo redo swipe roll random increment append")


class ToolKind(NamedTuple):
    runs_code: bool
    """It answers with what the caller's command or program printed."""
    relays_raw_text: bool
    """It answers with a file's or a log's text, which may be about errors."""
    relays_writing: bool
    """It answers with a page, issue or message that somebody wrote."""
    judges: bool
    """Its job is to say what is wrong with something."""
    reports_state: bool
    """It tells how something else is doing, which may have failed."""
    looks_up: bool
    searches: bool
    reads: bool
    waits: bool
    steps: bool
    """Each call moves something on, so the same answer does not mean that nothing happened."""


@lru_cache(maxsize=512)
def kind_of(tool_name: str | None) -> ToolKind:
    in_order = [word.lower() for word in _WORD.findall(tool_name or "")]
    words = set(in_order)
    # A first word is mostly a verb, as in `log_meal` and `run_query`.
    nouns = words - ({"log", "run", "build"} & set(in_order[:1]) if len(words) > 1 else set())
    reads = bool(words & _READS)
    is_bare = len(words) == 1
    return ToolKind(
        runs_code=bool(words & _RUNS or (words & _STARTS and (is_bare or words & _CODE))) and "sql" not in words,
        relays_raw_text=bool(nouns & _RAW or (reads and words & _STORED) or words in ({"read"}, {"view"}))
        and not words & _ABOUT,
        relays_writing=bool((reads and words & _WRITTEN) or words & _REWRITES) or words in ({"fetch"}, {"browse"}),
        judges=bool(words & _JUDGES),
        reports_state=bool(words & _REPORTS or ((reads or words & {"describe", "list", "check"}) and nouns & _WORK)),
        looks_up=bool(words & _LOOKS_UP),
        searches=bool(words & _SEARCHES),
        reads=reads,
        waits=bool(words & _WAITS),
        steps=bool(words & _STEPS),
    )
