"""What may leave the machine of names that a model chose. It can put anything into one, a user's data too."""

import re

from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.privacy import printable, short_name

_NOT_IN_SCHEMA = "(not in the schema)"


def summary_of(finding: Finding) -> str:
    """An older recorder wrote a made-up tool's name into the summary."""
    if not (finding.tool_label and finding.tool_name):
        return finding.summary
    as_written = re.escape(printable(short_name(finding.tool_name, 64) or ""))
    return re.sub(rf"(?<!\w){as_written}(?!\w)", lambda _: str(finding.tool_label), finding.summary)


def argument_name(call: Call, name: str) -> str:
    """Of a tool that does not exist, every argument is made up."""
    is_real = (
        not call.tool_label and name not in call.unknown_arguments and re.fullmatch(r"[A-Za-z_][\w.-]{0,63}", name)
    )
    return name if is_real else _NOT_IN_SCHEMA
