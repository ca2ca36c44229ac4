"""The rules about findings above `info`. A new kind of finding needs one entry in FINDINGS."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mcpsight.model.findings import Finding
from mcpsight.rules.figures import ServerFigures
from mcpsight.rules.judging import is_unusual, usual_series
from mcpsight.rules.logql import BY_TOOL, all_of, any_of, count, fields, first_of, largest, span, unless
from mcpsight.rules.rule import WHOLE, Breach, Rule
from mcpsight.rules.scopes import Scope, limit_for
from mcpsight.settings import Settings
from mcpsight.wording import counted

HOUR, DAY = 3600, 86400
LONG_CALLS_WITHIN = 7 * DAY
FEWEST_AGENTS = 5
_FEWEST_LONG_CALLS = 3
_OVER_LONGEST = 2
_CRITICAL_MAY_BE_LATE = 6 * HOUR
_CRITICAL_EVERY = 15 * 60
_HANGS = ("hung_call", "hung_call_resolved")


class LongCalls(NamedTuple):
    """A tool's calls within LONG_CALLS_WITHIN that were taken for hung, and then succeeded."""

    calls: int
    longest_ms: float

    @classmethod
    def of(cls, durations_ms: Sequence[float]) -> "LongCalls":
        return cls(len(durations_ms), max(durations_ms, default=0))


def is_long_success(finding: Finding) -> bool:
    return finding.anomaly == "hung_call_resolved" and finding.outcome == "ok"


def rule_for(finding: Finding, long_calls: LongCalls, settings: Settings) -> Rule | None:
    """None if it notifies nobody."""
    if finding.history or not finding.is_above_info:
        return None
    rule = _BY_KIND.get(finding.anomaly, OTHER_FINDING)
    if finding.severity == "critical" and rule.severity != "critical":
        return CRITICAL_FINDING
    is_habit = (
        finding.anomaly in _HANGS
        and long_calls.calls >= _FEWEST_LONG_CALLS
        and (finding.duration_ms or 0) <= _OVER_LONGEST * long_calls.longest_ms
        and not limit_for(settings, "hung_after", finding.server, finding.label).is_chosen
    )
    return None if is_habit else rule


def _lines(scope: Scope, *filters: str) -> str:
    return " | ".join([scope.lines('event="anomaly"') + fields("anomaly", "severity", "outcome"), *filters])


def _warnings(scope: Scope, *filters: str) -> str:
    return _lines(scope, 'severity!~"info|critical"', *filters)


def _first_in_a_day(found: Callable[[str, str], str]) -> str:
    """It holds for an hour, so that a line may be that late. `found` takes a window, and how long ago that ends."""
    return unless(found(span(HOUR), ""), found(span(DAY), span(HOUR)))


def _once_a_day(by: str, matcher: str) -> Callable[[Scope], str]:
    return lambda scope: _first_in_a_day(lambda window, ago: count(_warnings(scope, matcher), window, by, ago))


def _each_time(matcher: str) -> Callable[[Scope], str]:
    """The label `at` makes a later one a new alert, while the earlier is still within the long window."""
    start = f"mul (div (__timestamp__ | unixEpoch) {_CRITICAL_EVERY}) {_CRITICAL_EVERY}"
    stages = ['severity="critical"', f"label_format at=`{{{{ {start} }}}}`"]
    return lambda scope: count(_lines(scope, matcher, *stages), span(_CRITICAL_MAY_BE_LATE), "server, at")


def _hangs_query(scope: Scope) -> str:
    hung, week = _warnings(scope, f"anomaly=~{any_of(_HANGS)}"), span(LONG_CALLS_WITHIN)
    succeeded = _lines(scope, 'anomaly="hung_call_resolved"', 'outcome="ok"')
    habit = all_of(
        f"{largest('duration_ms', succeeded, week, BY_TOOL)} * {_OVER_LONGEST}",
        f"{count(succeeded, week, BY_TOOL)} >= {_FEWEST_LONG_CALLS}",
    )

    def found(window: str, ago: str) -> str:
        # One call can be reported twice: while it hangs, and when it then fails.
        calls = f"count by ({BY_TOOL}) ({count(hung, window, BY_TOOL + ', span_id', ago)})"
        excused = f"{largest('duration_ms', hung, window, BY_TOOL, ago)} <= {habit}"
        return calls if scope.limit.is_chosen else unless(calls, excused)

    return _first_in_a_day(found)


def _warning(name: str, title: str, kind: str, by: str, plural: str, when: str, *steps: str) -> Rule:
    return Rule(
        id=f"mcp-{name}",
        title=title,
        kinds=(kind,),
        by=by,
        when=when,
        steps=steps,
        summary=f"{plural} in the past hour: {WHOLE}.",
        expression=_once_a_day(by, f'anomaly="{kind}"'),
        dashboard="mcp-findings",
        tells_of_event=True,
    )


FINDINGS = (
    _warning(
        "loop",
        "Agent is looping",
        "loop",
        BY_TOOL,
        "Loops",
        "an agent kept getting the same answer, the same error or empty results.",
        "Open the finding's chain, and read what the tool answered the first time.",
        "Stop the agent if it is still running: each round costs tokens.",
        "Make that answer say what to do next, or that trying again will not help.",
        "If the tool is meant to be polled, raise its `loop_count` in `config.toml`.",
    ),
    Rule(
        id="mcp-hang",
        title="Call hung",
        kinds=_HANGS,
        by=BY_TOOL,
        when="a call was silent for four times `hung_after`, or hung and then did not succeed. A tool that succeeded "
        "after a long silence three times in the past week may take twice its longest.",
        steps=(
            "Open the finding's chain. If the call has no end there, it is still open: look at the server process.",
            "Look for a lock, a prompt on a terminal, or a request with no timeout.",
            "If the work is just long, have the tool report progress, or raise its `hung_after` in `config.toml`.",
        ),
        summary=f"Hung calls in the past hour: {WHOLE}.",
        expression=_hangs_query,
        setting="hung_after",
        dashboard="mcp-findings",
        tells_of_event=True,
    ),
    _warning(
        "large-reply",
        "Reply is too large",
        "large_reply",
        BY_TOOL,
        "Large replies",
        "a result was over `large_reply` tokens, which a client may refuse or cut short.",
        "Open the finding's chain, and see what the call asked for.",
        "Give the tool paging, a limit or a filter, and a small default.",
        "If its clients can take that much, raise its `large_reply` in `config.toml`.",
    ),
    _warning(
        "drift",
        "Tools changed mid-session",
        "drift",
        "server",
        "Changes",
        "a server removed or redefined a tool, or added one unannounced, within a session.",
        "Read the old and the new text in the finding.",
        "If you did not expect the change, disconnect the server: the model takes descriptions as instructions.",
        "If it was a deployment, restart the clients, so that they read the new list.",
    ),
    _warning(
        "violation",
        "Protocol was broken",
        "violation",
        "server",
        "Violations",
        "a message broke MCP in a way that can break a client.",
        "The finding's summary names the rule.",
        "For text on stdout, send the server's prints and logs to stderr.",
        "For a reused id or a reply to nothing, update the sender's SDK, or report it to its authors.",
    ),
    Rule(
        id="mcp-crash",
        title="Server crashed",
        kinds=("crash",),
        by="server, at",
        severity="critical",
        when="a server failed or exited while its client was still there.",
        steps=(
            "Read the finding's summary and message, then open its chain to see the last call.",
            "Reconnect the client. Many do not restart a stdio server by themselves.",
            "Before repeating a lost call, check whether it took effect.",
        ),
        summary=f"Crashes: {WHOLE}.",
        expression=_each_time('anomaly="crash"'),
        dashboard="mcp-findings",
        tells_of_event=True,
    ),
)
_BY_KIND = {kind: rule for rule in FINDINGS for kind in rule.kinds}
_OF_A_NEWER_VERSION = (
    "Read the finding's summary.",
    "Upgrade mcpsight here, to get this kind's own alert and runbook.",
)

OTHER_FINDING = Rule(
    id="mcp-other-finding",
    title="Something else was found",
    by=BY_TOOL,
    when="a recorder wrote a warning of a kind that this version does not know.",
    steps=_OF_A_NEWER_VERSION,
    summary=f"Findings in the past hour: {WHOLE}.",
    expression=_once_a_day(BY_TOOL, f"anomaly!~{any_of(_BY_KIND)}"),
    dashboard="mcp-findings",
    tells_of_event=True,
)
CRITICAL_FINDING = Rule(
    id="mcp-critical-finding",
    title="Something critical was found",
    by="server, at",
    severity="critical",
    when="a recorder wrote a critical finding of a kind that has no critical rule in this version.",
    steps=_OF_A_NEWER_VERSION,
    summary=f"Findings: {WHOLE}.",
    expression=_each_time(f"anomaly!~{any_of(kind for kind, rule in _BY_KIND.items() if rule.severity == 'critical')}"),
    dashboard="mcp-findings",
    tells_of_event=True,
)


def _spreading(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for (kind, tool), (agents, in_hour, in_day) in server.reach.items():
        expected = max(in_hour / HOUR, in_day / DAY) * settings.alert_window
        if agents >= FEWEST_AGENTS and in_day and is_unusual(agents, expected):
            before = counted(in_day, "time")
            yield Breach(tool, f"{agents:,} agents had a {kind} finding. In the day before, it came {before}.")


def _spreading_query(scope: Scope) -> str:
    by = BY_TOOL + ", anomaly"
    lines = _warnings(scope, "label_format agent=`{{ or .agent_id .session_id }}`")
    agents = f"count by ({by}) ({count(lines, scope.recent, by + ', agent')})"
    in_hour, in_day = (count(_warnings(scope), span(each), by, scope.recent) for each in (HOUR, DAY))
    usual = first_of(
        usual_series(agents, f"{in_hour} * {scope.window / HOUR:.9f}"),
        usual_series(agents, f"{in_day} * {scope.window / DAY:.9f}"),
    )
    return unless(all_of(f"{agents} >= {FEWEST_AGENTS}", in_day), usual)


SPREADING = Rule(
    id="mcp-finding-spread",
    title="A finding is spreading",
    by=BY_TOOL + ", anomaly",
    when="a kind of finding that had already come that day now hits five or more agents at once, far more than before.",
    steps=(
        "Open the message's link, and read the newest findings.",
        "What hits many agents at once is the server's doing: look for a new version, or a fault behind it.",
    ),
    summary=f"Agents with it in WINDOW: {WHOLE}.",
    expression=_spreading_query,
    test=_spreading,
    ending="It hit no more agents than is usual in WINDOW.",
    dashboard="mcp-findings",
)
