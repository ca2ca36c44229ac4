"""Checks each link from the files to Prometheus. A check returns what it found, or raises StackError."""

import time
from collections.abc import Iterable
from pathlib import Path

from mcpsight.stack.api import Service, StackError, summarize
from mcpsight.stack.counts import CallLog, recordings

# Promtail looks for new files every 10 s.
SHIPPING_SECONDS = 15
JOBS = ("mcp-servers", "promtail", "loki", "audit")


def listed(lines: Iterable[str]) -> str:
    items = list(lines)
    shown = items[:10] + ([f"and {len(items) - 10} more"] if items[10:] else [])
    return "".join(f"\n  {item}" for item in shown) + "\n"


def files(logs: Path) -> str:
    if not logs.is_dir():
        raise StackError(f"{logs} is not a folder. Run this through scripts/verify, or pass --logs.")
    found = len(recordings(logs))
    return f"{found} found" if found else "none yet. If you have recorded, set MCPSIGHT_HOME in .env"


def ready(service: Service) -> str:
    service.request("/ready")
    return "ready"


def counts(call_log: CallLog) -> str:
    balances = call_log.balances(until=int(time.time()) - SHIPPING_SECONDS)
    wrong = [
        f"{path}: {found.lines} lines, {found.missing} missing from Loki, {found.extra} extra"
        for path, found in balances.items()
        if not found.exact
    ]
    if wrong:
        raise StackError(
            f"Loki differs from the files:{listed(wrong)}"
            "If the numbers are shrinking, Promtail is catching up. If they stay, run scripts/repair."
        )
    lines = sum(found.lines for found in balances.values())
    return f"Loki holds exactly the {lines} lines that the files have within its retention"


def targets(prometheus: Service) -> str:
    active = prometheus.json("/api/v1/targets", state="active")["data"]["activeTargets"]
    problems = [
        f"{target['labels']['instance']}: {summarize(target['lastError']) or 'not scraped yet'}"
        for target in active
        if target["health"] != "up"
    ]
    problems += [f"{job}: no target" for job in JOBS if all(each["scrapePool"] != job for each in active)]
    if problems:
        raise StackError(f"Prometheus cannot scrape:{listed(problems)}See `docker compose ps` and prometheus/targets/.")
    return f"{len(active)} targets up"
