"""One piece of advice, and the wording that its kinds share."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import msgspec

from mcpsight.privacy import masked_name

Kind = Literal[
    "wrong_argument", "guessed_argument", "ignored_argument", "guessed_tool", "mistaken_tool", "missing_step",
    "dead_end", "passing_error", "unflagged_error", "large_reply", "costly_reply", "costly_definition",
]  # fmt: skip

_MOST_NAMED = 4
_IDENTIFIER = re.compile(r"[$_-]{0,2}[^\W\d][\w./-]{0,63}")


Example = tuple[str | None, str | None]
"""A call's chain id and span id."""


class Advice(msgspec.Struct, omit_defaults=True):
    """Its texts hold strangers' names and masked messages, so a view must show them as plain text."""

    server: str
    tool_name: str
    kind: Kind
    advice: str
    """What is wrong and what to change, with names in backquotes."""
    calls: int
    """The calls that the change would have saved. 0 where it saves only context."""
    evidence: list[str]
    chain_id: str | None
    span_id: str | None
    """A call that shows it. None for a definition, which no call shows."""
    argument: str | None = None
    bytes: int = 0
    """The size of the replies or the definition that it is about."""
    other_tools: list[str] = []
    """The server's other tools that need the same change. `calls` and `bytes` include theirs."""


@lru_cache(1024)
def is_only_a_name(name: str) -> bool:
    """An agent that makes up a name may put data in it. Older recordings masked less of that."""
    is_plain = _IDENTIFIER.fullmatch(name) is not None and not re.search(r"\d{3}", name)
    return is_plain and masked_name(name, is_suspect=True) == name


def times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def listed(names: Iterable[str], last: str = "and") -> str:
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > _MOST_NAMED:
        quoted[_MOST_NAMED - 1 :] = [f"{len(quoted) - _MOST_NAMED + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))
