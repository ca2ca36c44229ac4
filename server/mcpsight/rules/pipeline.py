"""The rules about the stack itself. They run on Prometheus, so that they work while Loki does not."""

from mcpsight.events import MAX_LINE_BYTES
from mcpsight.rules import promql
from mcpsight.rules.rule import WHOLE, Rule


def _named(part: str, query: str) -> str:
    return f'label_replace({query}, "part", "{part}", "job", "(.*)")'


def _loki_queries(status: str) -> str:
    matchers = f'route="loki_api_v1_query", status_code=~"{status}"'
    return f"sum(increase(loki_request_duration_seconds_count{{{matchers}}}[2m])) > 0"


_PARTS_DOWN = (
    _named("$1", 'max by (job) (1 - up{job=~"promtail|loki|audit"}) > 0'),
    _named("loki queries", f"{_loki_queries('[45]..')} unless {_loki_queries('2..')}"),
)
# Less than one line's worth may be a torn last line, which is no reason to wake anybody.
_BACKLOG = f"max({promql.UNREAD_BYTES}) > {MAX_LINE_BYTES}"
_HELD_UP = f"sum(increase(promtail_batch_retries_total[2m])) > 0 or {_BACKLOG}"
_MOVING_OR_KNOWN_DOWN = 'sum(increase(promtail_sent_entries_total[2m])) > 0 or max(up{job="loki"}) == 0'

PIPELINE = (
    Rule(
        id="mcp-server-down",
        title="Server is down",
        by="server, instance",
        severity="critical",
        when="Prometheus cannot scrape the shop, or a server in `prometheus/targets/`.",
        steps=(
            "`scripts/verify` prints the scrape's error.",
            "If the server is running, check that it listens on an address that a container can reach.",
            "If it was retired, remove it from `prometheus/targets/`.",
        ),
        summary="Its /metrics has not answered for at least a minute.",
        expression=lambda _: '1 - up{job="mcp-servers"} > 0',
        source="prometheus",
        pending=60,
        dashboard="mcp-pipeline",
    ),
    Rule(
        id="mcp-pipeline-down",
        title="Pipeline is down",
        by="part",
        severity="critical",
        when="Promtail, Loki, the audit or Prometheus does not answer, or Loki fails every alert query. Servers are "
        "not affected, and recording goes on.",
        steps=(
            "Run `docker compose ps`, then `docker compose logs` for that service. Check for a full disk.",
            "Start it with `docker compose up -d`.",
            "Run `scripts/verify --wait 120`.",
        ),
        summary="It has been failing for at least 2 minutes. Other alerts may be blind.",
        expression=lambda _: "\nor ".join(_PARTS_DOWN),
        source="prometheus",
        pending=120,
        reports_query_errors=True,
        dashboard="mcp-pipeline",
    ),
    Rule(
        id="mcp-pipeline-stalled",
        title="Shipping has stalled",
        by="",
        severity="critical",
        when="Loki is up, yet Promtail has lines to send and gets none through.",
        steps=(
            "`docker compose logs promtail` shows Loki's answer.",
            "For 429, raise the limit that it names in `loki/config.yaml`, then `docker compose restart loki`. "
            "For 500, check Loki's disk.",
            "Promtail catches up by itself. Confirm with `scripts/verify --wait 120`.",
        ),
        summary="Promtail has lines to send, and has sent none for at least 2 minutes. Call alerts are blind.",
        expression=lambda _: f"({_HELD_UP}) unless ({_MOVING_OR_KNOWN_DOWN})",
        source="prometheus",
        pending=120,
        dashboard="mcp-pipeline",
    ),
    Rule(
        id="mcp-pipeline-discards",
        title="Loki discarded lines",
        by="reason",
        when="Loki refused lines, so counts are too low.",
        steps=(
            "The message names the reason, and `docker compose logs promtail` the host and file.",
            "`too_far_in_future` or `too_far_behind`: set that host's clock. `line_too_long`: something other than "
            "mcpsight writes to the file.",
            "Once the cause is gone, the audit ships the lines again.",
        ),
        summary=f"Lines discarded in 10m: {WHOLE}.",
        expression=lambda _: promql.discarded_within("600") + " > 0",
        source="prometheus",
        dashboard="mcp-pipeline",
    ),
    Rule(
        id="mcp-pipeline-miscount",
        title="Loki differs from the files",
        by="host, state",
        when="for 20 minutes, Loki has had fewer or more lines than a host's files. The audit mends that by itself "
        "in about ten, so something stops it.",
        steps=(
            "On that host, `docker compose logs audit` says why.",
            "If Promtail or Loki is down, start it.",
            "Lines that Loki refuses stay missing: those over 256 KiB, or dated more than 10 minutes ahead.",
        ),
        summary=f"Lines {{{{ $labels.state }}}} in Loki: {WHOLE}.",
        expression=lambda _: 'max by (host, state) (mcp_audit_lines{state=~"missing|extra"}) > 0',
        source="prometheus",
        pending=1200,
        dashboard="mcp-pipeline",
    ),
)
