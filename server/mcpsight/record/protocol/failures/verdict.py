"""What is concluded about a request that has ended."""

import msgspec

from mcpsight.events import Blame, Cause, Outcome


class Verdict(msgspec.Struct):
    """The fields above `text` go into the end event under the same names."""

    outcome: Outcome
    error_type: str | None = None
    error_message: str | None = None
    cause: Cause | None = None
    blame: Blame | None = None
    error_group: str | None = None
    invalid_fields: dict[str, str] | None = None
    nearest_tool: str | None = None
    repeats_argument: bool = False
    tokens: int | None = None
    empty: bool = False
    changed_arguments: list[str] = []
    unknown_arguments: list[str] = []
    text: str = ""
    """The start of the answer, unmasked. Detectors read it, and no event holds it."""
    is_too_large: bool = False
    size: int | None = None
