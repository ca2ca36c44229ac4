"""What the evaluator answers with."""

from collections.abc import Mapping

import msgspec

from mcpsight.events import Severity

_SUBJECT_LABELS = ("host", "server", "tool_name", "method", "anomaly")


class Alert(msgspec.Struct, kw_only=True):
    """It holds names and counts, and never an error's text or a user's name. Times are seconds since 1970."""

    rule: str
    server: str
    """Empty for an alert about a host."""
    tool_name: str | None = None
    """A tool's label or a method."""
    summary: str
    chain_id: str | None = None
    title: str
    severity: Severity
    since: float
    value: float = 1
    """Above 0: a share of failures, a p95 in ms, the seconds that a server is down, a burn rate, or a count."""
    limit: float | None = None
    usual: float | None = None
    cause: str | None = None
    """The leading cause of the failures, or the kind of outage or finding."""
    users: int = 0
    tenants: int = 0
    """How many are hit. 0 where the calls do not say."""
    place: str | None = None
    """The leading `raised_at` or `slow_at`."""
    slow_in: str | None = None
    place_share: float | None = None
    span_id: str | None = None
    trace_id: str | None = None
    trace_link: str | None = None
    command: str = ""
    """It shows the rest."""
    labels: dict[str, str] = {}
    """For Grafana."""
    silenced: bool = False
    silenced_until: str | None = None

    @property
    def key(self) -> str:
        return key_of(self.rule, self.labels)


def key_of(rule: str, labels: Mapping[str, str]) -> str:
    """The same for as long as one state holds. Each finding that is told has its own."""
    moment = None if rule == "server_down" else labels.get("at")
    return msgspec.json.encode([rule, *map(labels.get, _SUBJECT_LABELS), moment]).decode()


class Downtime(msgspec.Struct):
    server: str
    kind: str
    summary: str
    since: float
    until: float | None
    """None while the server is still down."""
    seconds: float
    """How much of it lies within the period that was asked about."""


class Episode(msgspec.Struct):
    alert: Alert
    began: float
    ended: float | None = None
