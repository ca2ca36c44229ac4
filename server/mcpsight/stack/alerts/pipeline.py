"""The rules about the stack itself. They run on Prometheus, so that they work while Loki does not."""

from functools import partial

from mcpsight.events import MAX_LINE_BYTES
from mcpsight.stack import promql
from mcpsight.stack.alerts.rule import WHOLE, GrafanaRule

_rule = partial(GrafanaRule, source="prometheus", dashboard="mcp-pipeline")

_PART_DOWN = (
    'label_replace(max by (job) (1 - up{job=~"promtail|loki|audit|evaluator"}) > 0, "part", "$1", "job", "(.*)")'
)
_NOT_JUDGING = f'label_replace(absent({promql.JUDGING}), "part", "evaluator", "", "")'
_SCRAPED = 'up{job="mcp-servers"}'
_KNOWN_DOWN = promql.firing('rule="server_down"')
# Less than one line's worth may be a torn last line, which is no reason to wake anybody.
_BACKLOG = f"max({promql.UNREAD_BYTES}) > {MAX_LINE_BYTES}"
_HELD_UP = f"sum(increase(promtail_batch_retries_total[2m])) > 0 or {_BACKLOG}"
_MOVING_OR_KNOWN_DOWN = 'sum(increase(promtail_sent_entries_total[2m])) > 0 or max(up{job="loki"}) == 0'

PIPELINE = (
    _rule(
        id="mcp-pipeline-down",
        title="Pipeline is down",
        severity="critical",
        when="a service of the stack does not answer, or the evaluator cannot judge. Recording goes on.",
        steps=(
            "Read `docker compose logs` for that service, and check for a full disk.",
            "Run `docker compose up -d`, then `scripts/verify --wait 120`.",
        ),
        summary="It has been failing for at least 2 minutes. New trouble may go untold, and firing alerts stay.",
        # A dead part also stops the evaluator, which is then no further alert.
        query=f"{_PART_DOWN} or on () {_NOT_JUDGING}",
        pending_seconds=120,
        reports_query_errors=True,
    ),
    _rule(
        id="mcp-pipeline-stalled",
        title="Shipping has stalled",
        severity="critical",
        when="Loki is up, yet Promtail has lines to send and gets none through.",
        steps=(
            "`docker compose logs promtail` shows Loki's answer.",
            "For 429, raise the limit that it names in `loki/config.yaml`, and restart Loki. For 500, check the disk.",
        ),
        summary="Promtail has lines to send, and has sent none for at least 2 minutes. Call alerts are blind.",
        query=f"({_HELD_UP}) unless ({_MOVING_OR_KNOWN_DOWN})",
        pending_seconds=120,
    ),
    _rule(
        id="mcp-pipeline-discards",
        title="Loki discarded lines",
        when="Loki refused lines, so counts are too low.",
        steps=(
            "`docker compose logs promtail` names the host and file. For a line too new or too old, set that host's "
            "clock. The audit then ships it again.",
        ),
        summary=f"Lines discarded in 10m: {WHOLE}.",
        query=promql.discarded_within("600") + " > 0",
    ),
    _rule(
        id="mcp-pipeline-miscount",
        title="Loki differs from the files",
        when="for 20 minutes, the audit has not made Loki equal to a host's files.",
        steps=(
            "On that host, `docker compose logs audit` says why. Loki refuses lines over 256 KiB, or dated over 10 "
            "minutes ahead.",
        ),
        summary=f"Lines {{{{ $labels.state }}}} in Loki: {WHOLE}.",
        query='max by (host, state) (mcp_audit_lines{state=~"missing|extra"}) > 0',
        pending_seconds=1200,
    ),
    _rule(
        id="mcp-thresholds-invalid",
        title="Thresholds cannot be read",
        when="`grafana/thresholds.toml` has a mistake, so the earlier thresholds still apply.",
        steps=("Correct what `docker compose logs evaluator` names.",),
        summary="grafana/thresholds.toml has a mistake, so its last change is not in force.",
        query="max(1 - mcpsight_evaluator_config_ok) > 0",
        pending_seconds=60,
    ),
    _rule(
        id="mcp-target-down",
        title="Server cannot be scraped",
        severity="critical",
        when="Prometheus cannot scrape a server that is not known to be down.",
        steps=(
            "`scripts/verify` prints the error. Through a reverse proxy, `/metrics` needs `metrics_public`.",
            "If the server was retired, remove it from `prometheus/targets/`.",
        ),
        summary="Its /metrics has not answered for at least 3 minutes.",
        # Three minutes are longer than the evaluator takes to find an outage.
        query=f"1 - max_over_time({_SCRAPED}[3m]) > 0 and {_SCRAPED} offset 3m unless on (server) ({_KNOWN_DOWN})",
        pending_seconds=60,
    ),
)
