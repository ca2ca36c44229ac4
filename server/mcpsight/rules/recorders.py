"""The rules about what is not known: a recorder or a host that has gone silent, and events that were dropped."""

from collections.abc import Iterator, Mapping

from mcpsight.rules.figures import ServerFigures
from mcpsight.rules.logql import count, fields, first_of, last_time, span, total, unless
from mcpsight.rules.rule import WHOLE, Breach, Rule
from mcpsight.rules.scopes import Scope
from mcpsight.settings import Settings
from mcpsight.wording import counted

SILENT_AFTER = 130
REMEMBERED = 86400
# After a machine wakes, every heartbeat is old. So the stack waits this long for a new one before it alerts,
# and its query matches this much sooner to make up for the wait.
_TIME_TO_WAKE = 60
_SHIPPER = "shipper"


def silent_for(newest: Mapping[str, tuple[float, str]], now: float) -> float | None:
    """`newest` has the time and phase of each tap's last heartbeat. Any worker's counts, so a restart is no silence."""
    ages = (now - time for tap, (time, phase) in newest.items() if phase == "alive" and tap != _SHIPPER)
    return max((age for age in ages if age < REMEMBERED), default=None)


def _silent_server(server: ServerFigures, _: Settings) -> Iterator[Breach]:
    if server.silent_for is not None and server.silent_for > SILENT_AFTER:
        ago = counted(round(server.silent_for / 60), "minute")
        yield Breach(None, f"Its last heartbeat was {ago} ago, and told of no stop.", is_of_window=False)


def _silent(scope: Scope, taps: str, by: str) -> str:
    """The series whose newest heartbeat is old and says `alive`. An orderly stop ends with one that says `stopped`."""
    beats = scope.lines('event="heartbeat"') + fields("tap", "phase") + f" | {taps}"
    alive, stopped = (last_time(f'{beats} | phase="{phase}"', span(REMEMBERED), by) for phase in ("alive", "stopped"))
    return unless(
        f"{alive} > bool 0", first_of(count(beats, span(SILENT_AFTER - _TIME_TO_WAKE), by), f"{stopped} >= {alive}")
    )


def _silent_hosts(scope: Scope) -> str:
    return _silent(scope, f'tap="{_SHIPPER}"', "host")


def _silent_servers(scope: Scope) -> str:
    # Nothing is known of the servers on a host that ships nothing, and that has its own alert.
    return unless(_silent(scope, f'tap!="{_SHIPPER}"', "host, server, tap"), _silent_hosts(scope), on="host")


SERVER_SILENT = Rule(
    id="mcp-server-silent",
    title="Server has gone silent",
    by="host, server, tap",
    severity="critical",
    when="an HTTP server under `instrument()`, or a `proxy`, has sent no heartbeat for two minutes, and did not stop "
    "in an orderly way.",
    steps=(
        "See whether its process is running. If it is gone, look for a kill: too little memory, or a dead host.",
        "If it is running, it may be frozen, or its disk full.",
        "If it was retired with a kill, silence this alert. It ends after a day.",
    ),
    summary="It has sent no heartbeat for at least two minutes, and told of no stop.",
    expression=_silent_servers,
    test=_silent_server,
    ending="It is back, or has now been silent for a day and is taken for retired.",
    pending=_TIME_TO_WAKE,
    dashboard="mcp-pipeline",
)
HOST_SILENT = Rule(
    id="mcp-host-silent",
    title="Host has stopped shipping",
    by="host",
    severity="critical",
    when="no line has come from a host's shipper for two minutes, and it did not stop in an orderly way.",
    steps=(
        "On that host, run `docker compose ps` and `docker compose logs promtail` in `shipper/`.",
        "Check that it can reach this stack, and that its password is still right.",
        "Its servers go on recording, and what they wrote is shipped once it is back.",
    ),
    summary="Nothing has come from it for at least two minutes. Alerts about its servers are blind.",
    # The rules about the pipeline cover this machine's own shipper.
    expression=lambda scope: _silent_hosts(scope._replace(servers=('host!="local"',))),
    pending=_TIME_TO_WAKE,
    dashboard="mcp-pipeline",
)


def _dropping(server: ServerFigures, _: Settings) -> Iterator[Breach]:
    if server.dropped > 0:
        yield Breach(None, f"{server.dropped:,} events were not recorded, so failures may be missing.")


GAP = Rule(
    id="mcp-recorder-gap",
    title="Recorder dropped events",
    by="server",
    when="a recorder gave up events rather than hold up traffic. They are not in the files, so nothing restores them.",
    steps=(
        "The `gap` event gives the reason. The Pipeline dashboard lists them.",
        "Check that the disk under the home folder is neither full nor slow.",
        "Read that server's counts for the period as a lower bound.",
    ),
    summary=f"Events dropped in WINDOW: {WHOLE}.",
    expression=lambda scope: total("dropped", scope.lines('event="gap"') + fields("dropped"), scope.recent, "server"),
    test=_dropping,
    ending="None was dropped in WINDOW.",
    dashboard="mcp-pipeline",
)
