"""What a person is told, as plain text. It holds names and figures, never an error's message."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from mcpsight.events import Severity
from mcpsight.privacy import printable
from mcpsight.rules.alert import Alert
from mcpsight.rules.describing import utc

_MOST_IN_DIGEST = 15


class NoticeText(NamedTuple):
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
    rule: str = ""
    key: str = ""
    """The notices of one alert's beginning and end share it."""
    command: str = ""
    trace_link: str | None = None
    host: str | None = None
    """In place of a server."""
    is_expired: bool = False
    """With `resolved`: the alert is closed, though nothing has shown that the fault is mended."""

    @property
    def status(self) -> str:
        return "expired" if self.is_expired else "resolved" if self.resolved else self.severity

    @property
    def headline(self) -> str:
        tool = f"{self.tool[:128]} on " if self.tool else ""
        return printable(f"{self.status.capitalize()}: {self.title} ({tool}{(self.host or self.server)[:128]})")

    @property
    def when(self) -> str:
        return utc(self.time)

    def message(self, host: str) -> NoticeText:
        lines = [printable(self.text[:700]), f"At {self.when} on {host}."]
        if not self.resolved:
            lines += self._where_to_look()
        return NoticeText(self.headline, "\n".join(lines))

    def _where_to_look(self) -> Iterator[str]:
        if not self.host:
            yield f"Look with: {self.command or 'mcpsight report --since 1h'}"
        # Only an id that is safe to paste into a shell.
        if self.chain_id and self.chain_id.isalnum():
            yield f"An example: mcpsight chains {self.chain_id[:8]}"
        if self.trace_link:
            yield f"Its trace: {printable(self.trace_link[:700])}"


def notice_of(time: float, alert: Alert, ending: str | None = None, is_expired: bool = False) -> Notice:
    """With `ending`, the notice that the alert has ended."""
    return Notice(
        time,
        alert.title,
        alert.severity,
        alert.server,
        alert.tool_name,
        alert.summary if ending is None else ending,
        alert.chain_id,
        resolved=ending is not None,
        rule=alert.rule,
        key=alert.key,
        command=alert.command,
        trace_link=alert.trace_link,
        host=alert.labels.get("host"),
        is_expired=is_expired,
    )


def digest(notices: Sequence[Notice], uncounted: int, host: str) -> NoticeText:
    """`uncounted` notices were too many to keep."""
    order = ["critical", "warning", "expired", "resolved"]
    tally = Counter(notice.status for notice in notices)
    subject = f"{len(notices) + uncounted:,} alerts: " + ", ".join(f"{tally[s]:,} {s}" for s in order if tally[s])
    ranked = sorted(notices, key=lambda notice: order.index(notice.status))[:_MOST_IN_DIGEST]
    lines = [f"- {notice.headline}" for notice in ranked]
    if rest := len(notices) + uncounted - len(ranked):
        lines.append(f"- and {rest:,} more")
    lines += [f"From {notices[0].when} on {host}.", "Look with: mcpsight report --since 1h"]
    return NoticeText(subject, "\n".join(lines))
