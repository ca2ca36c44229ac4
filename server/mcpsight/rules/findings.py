"""The rules about findings above `info`. A new kind of finding needs one entry in FINDINGS."""

from collections.abc import Iterator
from typing import Literal

from mcpsight.rules.figures import DAY, HOUR, ServerFigures
from mcpsight.rules.rates import is_unusual
from mcpsight.rules.rule import BY_SERVER, BY_TOOL, Breach, Rule
from mcpsight.settings import Settings
from mcpsight.wording import counted, period

_FEWEST_AGENTS = 5
HANGS = ("hung_call", "hung_call_resolved")


def _about(
    name: str,
    title: str,
    kinds: tuple[str, ...],
    labels: tuple[str, ...],
    when: str,
    *steps: str,
    severity: Literal["warning", "critical"] = "warning",
) -> Rule:
    return Rule(
        id=f"mcp-{name}",
        title=title,
        kinds=kinds,
        labels=labels,
        when=when,
        steps=steps,
        severity=severity,
        tells_of_event=True,
    )


FINDINGS = (
    _about(
        "loop",
        "Agent is looping",
        ("loop",),
        BY_TOOL,
        "an agent kept getting the same answer, the same error or empty results.",
        "Stop the agent if it is still running: each round costs tokens.",
        "Make the tool's answer say what to do next, or that trying again will not help.",
        "If the tool is meant to be polled, raise its `loop_count`.",
    ),
    _about(
        "hang",
        "Call hung",
        HANGS,
        BY_TOOL,
        "a call was silent for four times `hung_after`, or hung and then did not succeed.",
        "Look for a lock, a prompt on a terminal, or a request with no timeout.",
        "If the work is just long, have the tool report progress, or raise its `hung_after`.",
    ),
    _about(
        "hung-request",
        "Handshake hung",
        ("hung_request",),
        BY_SERVER,
        "a handshake or a tool listing got no reply within `hung_after`.",
        "Look for slow work at the server's start or in its listing, such as a download or a login.",
    ),
    _about(
        "blocked-loop",
        "Event loop was blocked",
        ("blocked_loop",),
        BY_TOOL,
        "a tool held the event loop for a second or more, so every other request waited.",
        "At the line in the message, await an async library, or run the work in a thread.",
    ),
    _about(
        "large-reply",
        "Reply is too large",
        ("large_reply",),
        BY_TOOL,
        "a result was over `large_reply` tokens, which a client may refuse or cut short.",
        "Give the tool paging, a limit or a filter, and a small default.",
        "If its clients can take that much, raise its `large_reply`.",
    ),
    _about(
        "drift",
        "Tools changed mid-session",
        ("drift",),
        BY_SERVER,
        "a server removed or redefined a tool, or added one unannounced.",
        "If you did not expect the change, disconnect the server: the model takes descriptions as instructions.",
        "If it was a deployment, restart the clients, so that they read the new list.",
    ),
    _about(
        "violation",
        "Protocol was broken",
        ("violation",),
        BY_SERVER,
        "a message broke MCP in a way that can break a client.",
        "For text on stdout, send the server's prints and logs to stderr.",
        "For a reused id or a reply to nothing, update the sender's SDK.",
    ),
    _about(
        "crash",
        "Server crashed",
        ("crash",),
        BY_SERVER,
        "a server failed or exited while its client was still there.",
        "Open the finding's chain to see the last call. Check whether it took effect before repeating it.",
        "Reconnect the client. Many do not restart a stdio server by themselves.",
        severity="critical",
    ),
)
_BY_KIND = {kind: rule for rule in FINDINGS for kind in rule.kinds}
_UPGRADE = "Upgrade mcpsight here, to get this kind's own alert."

OTHER_FINDING = _about(
    "other-finding", "Something else was found", (), BY_TOOL, "a newer recorder wrote an unknown warning.", _UPGRADE
)
CRITICAL_FINDING = _about(
    "critical-finding",
    "Something critical was found",
    (),
    BY_SERVER,
    "a newer recorder wrote an unknown critical finding.",
    _UPGRADE,
    severity="critical",
)


def rule_of(kind: str, severity: str) -> Rule:
    rule = _BY_KIND.get(kind, OTHER_FINDING)
    return CRITICAL_FINDING if severity == "critical" and rule.severity != "critical" else rule


def _spreading(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for (kind, tool), (agents, in_hour, in_day) in server.reach.items():
        expected = max(in_hour / HOUR, in_day / DAY) * settings.alert_window
        if agents >= _FEWEST_AGENTS and in_day and is_unusual(agents, expected):
            summary = f"{agents:,} agents had a {kind} finding. In the day before, it came {counted(in_day, 'time')}."
            yield Breach(tool, summary, agents, cause=kind)


SPREADING = Rule(
    id="mcp-finding-spread",
    title="A finding is spreading",
    labels=(*BY_TOOL, "anomaly"),
    when="a finding that was already told now hits five or more agents at once, far more than before.",
    steps=("What hits many agents at once is the server's doing: look for a new version, or a fault behind it.",),
    test=_spreading,
    ending=lambda _, __, settings: f"It hit no more agents than is usual in the last {period(settings.alert_window)}.",
)
