"""The rules about a server that is down, and about what is not known: a silent host, and events that were dropped."""

from collections.abc import Iterator

from mcpsight.rules.figures import ServerFigures
from mcpsight.rules.rule import BY_SERVER, Breach, Rule
from mcpsight.settings import Settings
from mcpsight.wording import period


def _dropping(server: ServerFigures, _: Settings) -> Iterator[Breach]:
    if server.dropped > 0:
        yield Breach(None, f"{server.dropped:,} events were not recorded, so failures may be missing.", server.dropped)
    elif server.unrecorded_for:
        summary = "The server passes its probe, but its recorder has gone silent, so failures may be missing."
        yield Breach(None, summary, 1, is_of_window=False)


SERVER_DOWN = Rule(
    id="mcp-server-down",
    title="Server is down",
    labels=BY_SERVER,
    severity="critical",
    when="clients cannot use the server at all. The message says why.",
    steps=(
        "No heartbeat, or it keeps restarting: look for a crash, too little memory, a frozen process or a full disk.",
        "Stopped: finish the deployment. If it was retired, set `expect_up = false`.",
        "Blocked event loop: restart it, then mend the line in the message.",
        "Unreachable, or a failed probe or handshake: read the server's log, then check the network before it.",
    ),
)
HOST_SILENT = Rule(
    id="mcp-host-silent",
    title="Host has stopped shipping",
    labels=("host",),
    severity="critical",
    when="a host's shipper has gone silent, without an orderly stop.",
    steps=(
        "On that host, run `docker compose ps` and `docker compose logs promtail` in `shipper/`.",
        "Check that it can reach this stack, and its password. What it missed is shipped once it is back.",
    ),
)
GAP = Rule(
    id="mcp-recorder-gap",
    title="Recorder dropped events",
    labels=BY_SERVER,
    when="a recorder gave up events rather than hold up traffic, or is silent while its server passes the probe.",
    steps=(
        "A `gap` event gives the reason. Check that the home folder's disk is neither full nor slow.",
        "Read that server's counts for the period as a lower bound.",
    ),
    test=_dropping,
    ending=lambda _, __, settings: f"No event was dropped in the last {period(settings.alert_window)}.",
)
