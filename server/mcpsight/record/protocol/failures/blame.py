"""Corrects the blame that an error's words suggest, by what the error says of its call and what the tool did before."""

import re
from collections import deque
from typing import Any

from mcpsight.events import Blame
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.failures.causes import Reason
from mcpsight.record.protocol.failures.values import repeats
from mcpsight.record.protocol.messages import canonical, object_at

_MAX_ERROR_CHARACTERS = 600
_RECENT_CALLS = 10
_MIN_FAILING_ARGUMENTS = 7
_MIN_FAILING_ARGUMENTS_UPSTREAM = 3
_MAX_TOOLS = 256
_MAX_FIXES = 16

_WRAPPER = re.compile(r"\A(?:mcp error \S+ |error (?:executing|calling) tool \S+ )+")
_SEPARATORS = re.compile(r"[\s'\"`#=/(),\[\]]+|[.:](?= |$)")
_SINGLED_OUT = re.compile(r"""(?<!\w)['"`]([^'"`\n]{3,200})['"`](?!\w)|: (\S{3,200})$""")
_MARKED_AS_A_NAME = re.compile(
    r"""['"`](\w+)['"`]|(?:invalid |param\S* |argument |field |body[./])(?=(\w+))|^(\w+) (?:is|must)"""
)
_ID = re.compile(r"\b[a-f]*+\d[\w-]*+")
_URL = re.compile(r"https?://[^\s'\"]+")
# Infrastructure errors have standard wording. An error that states one of the tool's own rules mostly has these words.
_STATES_A_RULE = re.compile(
    r"\b(?:only|unless|instead|maximum|retry with|already|needs|has no"
    r"|(?:does|do) not (?:belong|have|allow|apply|fit)|try (?:an?|using)"
    r"|(?:cannot|can't) (?!process|complete|handle|proceed|continue|start|load|get|fetch|read|write|save|open|access)"
    r"|not (?:in|an?|available (?:for|with|in)))\b"
)
_GIVES_NO_REASON = re.compile(
    r"[^:.]*(?:fail|error|unable|could ?n.t (?!resolve)|problem|wrong|exception|broke|crash)[^:]*"
)
_BARE_TOKEN = re.compile(
    r"(?:error: )?(?:(?:invalid|expired)(?: or \w+)? token|(?:your |the )?token (?:is |has )?(?:invalid|expired))\b"
)
# A server raises these on purpose, to refuse a call.
_RAISED_ON_PURPOSE = re.compile(r"(?:Value|Tool|M[Cc][Pp]|Lookup|\w*Validation)Error")


def _without_sdk_prefix(error: str) -> str:
    return _WRAPPER.sub("", error[:_MAX_ERROR_CHARACTERS].lower())


def repeated_values(error: str, values: list[str], status: int | None) -> list[str]:
    """The call's values that the error holds, or a part of which it singles out, as a database does a column's name."""
    error = _without_sdk_prefix(error)
    if status == 400:  # A library prints the URL that the tool built, whatever the service had against it.
        error = _URL.sub(lambda url: url[0] if url[0] in map(str.lower, values) else "", error)
    parts = [found[1] or found[2] for found in _SINGLED_OUT.finditer(error)]
    return [
        value
        for value in map(str.lower, values)
        if _contains_value(error, value) or any(part in value and repeats(value, part) for part in parts)
    ]


def _contains_value(error: str, value: str) -> bool:
    if value not in error:
        return False
    if len(value) < 3 or value.isdigit():  # A digit inside an IP address is no match.
        return value.isdigit() and value in _SEPARATORS.split(error)
    return repeats(error.replace(f" to {value} ", " "), value)  # Not the action of "failed to list".


def _names_an_argument(error: str, call: LiveCall) -> bool:
    """A plain word, such as "query", names an argument only where the error marks it as one."""
    for name in call.args_shape or ():
        word = name.lower()
        if word not in error:
            continue
        if not (name.isalpha() and name.islower()) or any(word in found for found in _MARKED_AS_A_NAME.findall(error)):
            return True
    return False


class ToolHistory:
    """How one tool's calls have ended since it first failed."""

    def __init__(self, has_worked: bool) -> None:
        self.has_worked = has_worked
        self._recent: deque[tuple[str, str | None] | None] = deque(maxlen=_RECENT_CALLS)
        """The error group and the arguments' hash of each failure. None for a success."""
        self._fixes: dict[str, dict[str, int | None]] = {}
        self._doubtful: dict[int, set[str | None]] = {}
        """The hash of each recent answer that may be an error, and those of the arguments that got it."""

    def proves_error(self, text: str, call: LiveCall) -> bool:
        """Content differs with what is asked for. An error is the same, but for a request's id or a time."""
        key = hash(text if "\n" in text else _ID.sub("", text))
        arguments = self._doubtful[key] = self._doubtful.pop(key, set())
        if len(self._doubtful) > _RECENT_CALLS:
            del self._doubtful[next(iter(self._doubtful))]
        if len(arguments) < 2:
            arguments.add(call.args_hash)
        return len(arguments) == 2

    def note_success(self) -> None:
        self.has_worked = True
        self._recent.append(None)

    def note_failure(self, group: str, call: LiveCall) -> None:
        self._recent.append((group, call.args_hash))

    def note_fix(self, group: str, bad_values: dict[str, int], call: LiveCall) -> None:
        """`call` succeeded where one with `bad_values`, given as hashes, had failed."""
        # Another number or id may be just the next thing to work on, so there only the very value that failed counts.
        arguments = object_at(call.arguments)
        self._fixes[group] = {
            name: None if _is_composed(arguments.get(name)) else bad for name, bad in bad_values.items()
        }
        if len(self._fixes) > _MAX_FIXES:
            del self._fixes[next(iter(self._fixes))]

    def was_fixed_by_other_arguments(self, group: str, call: LiveCall) -> bool:
        arguments = object_at(call.arguments)
        fixes = self._fixes.get(group, {}).items()
        return any(bad is None or bad == hash(canonical(arguments.get(name))) for name, bad in fixes)

    def arguments_that_got(self, group: str) -> int:
        return len({failure[1] for failure in self._recent if failure and failure[0] == group})


def _is_composed(value: Any) -> bool:
    return isinstance(value, list | dict)


class ToolHistories(dict[str | None, ToolHistory]):
    """One server's, so that what one session learns of a tool serves the next."""

    def begin(self, tool: str | None, has_worked: bool) -> ToolHistory:
        if len(self) >= _MAX_TOOLS:
            del self[next(iter(self))]
        history = self[tool] = ToolHistory(has_worked)
        return history


def blame_for(
    call: LiveCall, reason: Reason, error: str, repeated: list[str], group: str, history: ToolHistory
) -> Blame:
    """`history` already holds this failure. `repeated` are the call's values that the error holds."""
    if reason.cause in ("rate_limited", "timeout", "upstream", "bug"):
        return reason.blame
    error = _without_sdk_prefix(error)
    if history.was_fixed_by_other_arguments(group, call):
        return "caller"
    arguments_tried, is_named = history.arguments_that_got(group), _names_an_argument(error, call)
    if reason.blame == "caller":
        # A service that refuses all that a tool ever sends it is being asked wrongly by the tool.
        is_refused_upstream = reason.status == 400 and not history.has_worked
        enough = _MIN_FAILING_ARGUMENTS_UPSTREAM if is_refused_upstream else _MIN_FAILING_ARGUMENTS
        return "server" if arguments_tried >= enough and not (repeated or is_named) else "caller"
    if arguments_tried >= _MIN_FAILING_ARGUMENTS or (
        call.raised and reason.cause == "unknown" and not _RAISED_ON_PURPOSE.fullmatch(call.raised.name)
    ):
        return "server"
    if reason.cause == "unknown":
        # "Failed to load order A-17" repeats a value, and still says nothing against it.
        detail = error.rpartition(": ")[2]
        is_about_a_value = any(not value.isdigit() for value in repeated) and not _GIVES_NO_REASON.fullmatch(detail)
        return "caller" if is_named or is_about_a_value or _STATES_A_RULE.search(error.replace("_", " ")) else "server"
    return "caller" if is_named or _BARE_TOKEN.match(error) else "server"
