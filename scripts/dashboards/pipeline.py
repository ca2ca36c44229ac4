"""A row holds only Loki's panels or only Prometheus', so that the first can be exported without the second."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import Dashboard

from mcpsight.stack import promql
from mcpsight.stack.logql import count, fields, labelled, last_time, stream, total

from . import colours, columns, tables
from .board import BY_SERVER, finish, frame
from .columns import Column
from .panels import AnyPanel, bars, graph, tile
from .queries import AUTO, SERVER, Target, count_by_step, formatted, in_range, metric, metric_now, or_else, over_time

_LOCAL = "Only for this machine's Promtail, not for further hosts."
_TARGETS = "The pipeline's parts, the shop and the servers listed in prometheus/targets/."
_GAPS = stream('event="gap"', SERVER) + fields("dropped", "reason")
_ANY_IS_BAD = [(1, colours.BAD)]
_NO_AUDIT = colours.worded(-1, "No audit", colours.BAD)
_SILENT_AFTER = "2m"


def _audit() -> list[AnyPanel]:
    def differing(state: str, title: str, meaning: str) -> AnyPanel:
        description = f"{meaning}, within its retention, on any host. The audit mends this within 15 minutes."
        target = metric_now(or_else(f'sum(mcp_audit_lines{{state="{state}"}})', -1))
        return tile(title, description, "locale", target, width=6, levels=_ANY_IS_BAD, words=[_NO_AUDIT])

    return [
        differing("missing", "Lines missing", "Lines of the files that are not in Loki"),
        differing("extra", "Lines counted twice", "Lines that Loki counts more often than the files have them"),
        tile(
            "Last audit",
            "Time since the files were compared with Loki, on the host where that is longest.",
            "s",
            metric_now(or_else("time() - min(mcp_audit_timestamp_seconds > 0)", -1)),
            width=6,
            levels=[(300, colours.BAD)],
            words=[_NO_AUDIT],
        ).decimals(0),
        tile(
            "Targets down",
            f"Targets whose last scrape failed. {_TARGETS}",
            "locale",
            metric_now("sum(1 - up)"),
            width=6,
            levels=_ANY_IS_BAD,
        ),
    ]


def dropped_events(width: int) -> AnyPanel:
    description = (
        "Events that a recorder gave up in the time range, rather than hold up traffic. No figure counts them."
    )
    target = in_range(or_else(total("dropped", _GAPS, AUTO)))
    return tile("Dropped", description, "locale", target, width=width, levels=_ANY_IS_BAD)


def _recording() -> list[AnyPanel]:
    return [
        tile(
            "Events in the last 5 minutes",
            "Lines that reached Loki. With none, either all is idle or nothing is being shipped.",
            "locale",
            in_range(or_else(count(stream(), "5m"))),
            width=8,
            words=[colours.worded(0, "None", colours.DOUBTFUL)],
        ),
        dropped_events(width=8),
        tile(
            "Unreadable lines",
            "Lines that are no event, such as one torn by a full disk. No other panel counts them.",
            "locale",
            in_range(or_else(count(stream('event=""'), AUTO))),
            width=8,
            levels=_ANY_IS_BAD,
        ),
    ]


def _heartbeats() -> AnyPanel:
    beats = stream('event="heartbeat"', "server=~`${server:regex}|`") + fields("instance", "phase", "tap")
    beats += formatted(who='{{ or .server "(shipper)" }}{{ if eq .tap "probe" }} (probe){{ end }}')
    by = "host, who, instance"
    last = last_time(beats, AUTO, by)
    stopped, failing = (last_time(f'{beats} | phase="{phase}"', AUTO, by) for phase in ("stopped", "failing"))
    state = f"({stopped} >= {last}) * 0 + 1 or ({failing} >= {last}) * 0 + 3"
    state += f" or {count(beats, _SILENT_AFTER, by)} * 0 or {last} * 0 + 2"
    words = [
        colours.worded(0, "Alive", "green"),
        colours.worded(1, "Stopped", colours.QUIET),
        colours.worded(2, "Silent", colours.BAD),
        colours.worded(3, "Failing", colours.BAD),
    ]
    return (
        tables.totals(
            "Heartbeats",
            f"HTTP servers, proxies, probes and shipping hosts. One is silent after {_SILENT_AFTER} with neither a "
            "heartbeat nor an orderly stop. A stdio server sends none.",
            [
                Column("Value #B", "State", 90, "none", words=words),
                Column("who", "Server", 150),
                Column("host", "Host", 110),
                columns.a_time("Value #A", "Last heard"),
            ],
            in_range(last),
            in_range(state),
            sort="-State",
        )
        .span(9)
        .height(7)
    )


def _gaps() -> AnyPanel:
    description = "Events that recorders dropped, and why. These servers' counts may be too low."
    shown = [Column("what", "Server and reason"), columns.a_count("Value #A", "Dropped", 100)]
    target = in_range(total("dropped", _GAPS + formatted(what="{{ .server }}: {{ .reason }}"), AUTO, "what"))
    return tables.totals("Gaps", description, shown, target, sort="-Dropped").span(7).height(7)


def _shipping() -> list[AnyPanel]:
    def per_second(counter: str, name: str) -> Target:
        return metric(f"sum(rate({counter}[$__rate_interval]))", name)

    none_discarded = labelled('max(up{job="loki"} == 1) * 0', "reason", "none")
    return [
        graph(
            "Shipping",
            f"Lines that Loki took, and batches that had to be tried again. {_LOCAL}",
            "cps",
            per_second("promtail_sent_entries_total", "lines sent"),
            per_second("promtail_batch_retries_total", "retries"),
            series={"lines sent": "blue", "retries": colours.BAD},
        ),
        graph(
            "Shipping lag",
            f"Bytes in the files that Promtail has yet to read. {_LOCAL}",
            "bytes",
            metric(f"sum({promql.UNREAD_BYTES})", "unread"),
            series={"unread": colours.DOUBTFUL},
        ).axis_soft_max(1024),
        graph(
            "Discarded lines",
            "Lines that Loki has refused for good since it started.",
            "short",
            metric(
                f"sum by (reason) ({promql.DISCARDED}) or on () {none_discarded}",
                "{{reason}}",
            ),
            series={"none": colours.QUIET},
        ).axis_soft_max(5),
    ]


def _scraped() -> list[AnyPanel]:
    def gauge(name: str, legend: str) -> Target:
        zero = 'max by (server) (up{job="mcp-servers"} == 1) * 0'
        return metric(f"sum({name}{{{SERVER}}}) or sum({zero})", legend)

    shipped = f"rate(mcp_tool_duration_ms_bucket{{{SERVER}}}[$__rate_interval])"
    states = [colours.worded(0, "up", "green"), colours.worded(1, "down", colours.BAD)]
    return [
        tables.totals(
            "Targets",
            _TARGETS,
            [
                Column("Value", "State", 75, "none", words=states),
                Column("job", "Job", 110),
                columns.SERVER._replace(width=110),
                Column("instance", "Address"),
            ],
            metric_now("1 - up"),
            sort="-State",
        )
        .span(9)
        .height(7),
        graph(
            "Scraped servers",
            "What was open at each scrape of the shop and the servers listed in prometheus/targets/.",
            "short",
            gauge("mcp_sessions_active", "sessions"),
            gauge("mcp_tool_calls_in_flight", "calls in flight"),
            series={"sessions": colours.QUIET, "calls in flight": "blue"},
        ).axis_soft_max(5),
        graph(
            "p95 by Promtail's histogram",
            "A rough cross-check of Loki's latency. It counts a call when it is shipped, so older files "
            f"appear as now. {_LOCAL}",
            "ms",
            metric(f"histogram_quantile(0.95, sum by (server, le) ({shipped}))", "{{server}}"),
            width=7,
        ),
    ]


def _firing_in_grafana() -> AnyPanel:
    # The SDK has no builder for this kind of panel.
    states = {"firing": True, "pending": True, "error": True, "noData": False, "normal": False}
    return (
        dashboard.Panel()
        .type("alertlist")
        .title("Firing in Grafana")
        .description("Alerts that are firing or about to, now, those about the pipeline included.")
        .unit("none")
        .span(24)
        .height(5)
        .options({"viewMode": "list", "maxItems": 20, "dashboardAlerts": False, "stateFilter": states})
    )


def build() -> Dashboard:
    by_host = over_time(count_by_step(stream(), "host"), "{{host}}")
    panels = [
        *_audit(),
        *_recording(),
        _heartbeats(),
        bars("Lines by host", "What Loki holds from each host.", by_host),
        _gaps(),
        *_shipping(),
        *_scraped(),
        _firing_in_grafana(),
    ]
    return finish(frame("Pipeline", "Can I trust these graphs?", BY_SERVER), panels)
