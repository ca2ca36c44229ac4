"""What may leave the machine of a tool's name. A model can put anything into one, a user's data too."""

import re

from mcpsight.model.findings import Finding
from mcpsight.privacy import printable, short_name


def summary_of(finding: Finding) -> str:
    """An older recorder wrote a made-up tool's name into the summary."""
    if not (finding.tool_label and finding.tool_name):
        return finding.summary
    as_written = re.escape(printable(short_name(finding.tool_name, 64) or ""))
    return re.sub(rf"(?<!\w){as_written}(?!\w)", lambda _: str(finding.tool_label), finding.summary)
