"""The shape of an entry in the registry."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mcpsight.rules.figures import ServerFigures
from mcpsight.rules.logql import JOB, labelled, number
from mcpsight.rules.scopes import Limit, Scope, Setting, scopes
from mcpsight.settings import Settings

WHOLE = '{{ printf "%.0f" .Value }}'
"""The query's value, in a summary."""


class Breach(NamedTuple):
    subject: str | None
    """A tool's label or a method. None for the whole server."""
    summary: str
    chain_id: str | None = None
    is_of_window: bool = True
    """Its figures are those of the alert window."""


class Detail(NamedTuple):
    """A further query that adds a sentence to a message. As a label, a change in it would make a new alert."""

    name: str
    logql: Callable[[Scope], str]
    sentence: str


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    title: str
    by: str
    """The labels that tell one alert from another."""
    when: str
    """With `steps`, its runbook, in Markdown."""
    steps: tuple[str, ...]
    summary: str
    """A Prometheus template about `.Value`, the query's value. WINDOW stands for `alert_window`.

    The Slack template adds the names, escaped.
    """
    ending: str = "It is within its limit or what is usual for it, or has too few calls, over WINDOW."
    """What `watch` says when it is resolved."""
    expression: Callable[[Scope], str]
    """It returns only what is wrong, so a healthy or idle system returns nothing."""
    test: Callable[[ServerFigures, Settings], Iterable[Breach]] | None = None
    """The same in Python. A rule about the stack itself has none, and one about findings has `kinds`."""
    kinds: tuple[str, ...] = ()
    setting: Setting | None = None
    """The one that gives its limit, which may differ by server and tool."""
    details: tuple[Detail, ...] = ()
    dashboard: str = "mcp-tool"
    link: Mapping[str, str] = field(default_factory=dict)
    """Values for the dashboard's variables, as templates, so that it shows the limit that was passed."""
    severity: Literal["warning", "critical"] = "warning"
    source: Literal["loki", "prometheus"] = "loki"
    pending: float = 0
    """For how many seconds it must hold."""
    can_wait: bool = False
    """The stack evaluates it less often, since each time Loki reads a day of calls."""
    tells_of_event: bool = False
    """It tells of something that happened, not of a state, so the stack sends no message when it ends."""
    reports_query_errors: bool = False
    """Set on one rule only, or a dead datasource would send one alert for each."""

    @property
    def name(self) -> str:
        """As `check` prints it."""
        return self.id.removeprefix("mcp-").replace("-", "_")

    def query(self, settings: Settings, job: str = JOB) -> str:
        return self.over_scopes(self.expression, settings, job)

    def over_scopes(self, expression: Callable[[Scope], str], settings: Settings, job: str) -> str:
        """One query for all of the user's limits. A series has its limit in words as `limit`, and bare as `above`."""
        covered = (
            scope for scope in scopes(settings, self.setting, job) if scope.has_servers_limit or "tool_name" in self.by
        )
        return "\nor ".join(self._with_limit(expression(scope), scope.limit) for scope in covered)

    def _with_limit(self, query: str, limit: Limit) -> str:
        if self.setting == "alert_error_rate":
            words, bare = f"{number(limit.above * 100)}%", number(limit.above)
        elif self.setting == "alert_p95":
            words, bare = f"{number(limit.above * 1000)} ms", number(limit.above * 1000)
        else:
            return query
        return labelled(labelled(query, "limit", words), "above", bare)
