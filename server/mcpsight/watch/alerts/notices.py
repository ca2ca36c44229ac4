"""What a person is told, as plain text. It holds names and figures, never an error's message."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from mcpsight.events import Severity
from mcpsight.privacy import printable

_MOST_IN_DIGEST = 15


class Message(NamedTuple):
    subject: str
    body: str


class Notice(msgspec.Struct):
    time: float
    title: str
    severity: Severity
    server: str
    tool: str | None
    text: str
    chain_id: str | None = None
    resolved: bool = False

    @property
    def status(self) -> str:
        return "resolved" if self.resolved else self.severity

    @property
    def headline(self) -> str:
        tool = f"{self.tool[:128]} on " if self.tool else ""
        return printable(f"{self.status.capitalize()}: {self.title} ({tool}{self.server[:128]})")

    @property
    def when(self) -> str:
        return f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%d %H:%M:%S} UTC"

    def message(self, host: str) -> Message:
        lines = [printable(self.text[:700]), f"At {self.when} on {host}."]
        if not self.resolved:
            # Only an id that is safe to paste into a shell.
            look = f"chains {self.chain_id[:8]}" if self.chain_id and self.chain_id.isalnum() else "report --since 1h"
            lines.append(f"Look with: mcpsight {look}")
        return Message(self.headline, "\n".join(lines))


def digest(notices: Sequence[Notice], uncounted: int, host: str) -> Message:
    """`uncounted` notices were too many to keep."""
    order = ["critical", "warning", "resolved"]
    tally = Counter(notice.status for notice in notices)
    subject = f"{len(notices) + uncounted:,} alerts: " + ", ".join(f"{tally[s]:,} {s}" for s in order if tally[s])
    ranked = sorted(notices, key=lambda notice: order.index(notice.status))[:_MOST_IN_DIGEST]
    lines = [f"- {notice.headline}" for notice in ranked]
    if rest := len(notices) + uncounted - len(ranked):
        lines.append(f"- and {rest:,} more")
    lines += [f"From {notices[0].when} on {host}.", "Look with: mcpsight report --since 1h"]
    return Message(subject, "\n".join(lines))
