"""Whether anything in the selected recordings would notify a person."""

from mcpsight.query import report
from mcpsight.query.database import Database, Row
from mcpsight.rules.limits import Figures, breaches
from mcpsight.settings import Settings

# By label, as in Grafana: invented names add up under _other.
_FIGURES = """
SELECT server, coalesce(tool_label, tool_name, '_other') AS tool_name,
    count(*) AS calls, count_if(is_error) AS errors, count_if(NOT waited) AS timed,
    quantile_cont(duration_ms, 0.95) FILTER (NOT waited) AS p95_ms,
    arg_max(chain_id, time) FILTER (is_error) AS error_rate,
    arg_max(chain_id, duration_ms) FILTER (NOT waited) AS latency_p95
FROM calls GROUP BY ALL ORDER BY ALL
"""


def check(database: Database, settings: Settings) -> Row:
    alerts = []
    for row in database.rows(_FIGURES):
        where = {"server": row["server"], "tool_name": row["tool_name"]}
        figures = Figures(*(row[name] for name in Figures._fields))
        for rule, summary in breaches(figures, settings.for_tool(*where.values())).items():
            alerts.append({"rule": rule, **where, "summary": summary, "chain_id": row[rule]})
    findings = [group for group in report.findings(database) if group["severity"] != "info"]
    return {"ok": not (alerts or findings), **report.totals(database), "alerts": alerts, "findings": findings}
