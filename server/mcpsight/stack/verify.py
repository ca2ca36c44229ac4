"""Checks each link from the files to Prometheus. A check returns what it found, or raises ServiceError."""

import re
import time
from collections.abc import Iterable
from pathlib import Path

from mcpsight.backends.api import Service, ServiceError, summarize
from mcpsight.backends.loki import Loki
from mcpsight.settings import read_config
from mcpsight.stack.audit.auditor import AuditedFiles
from mcpsight.stack.audit.ledger import LOCAL_HOST, LokiLedger
from mcpsight.stack.audit.recording import recordings

# Promtail looks for new files every 10 s.
SHIPPING_SECONDS = 15
JOBS = ("mcp-servers", "promtail", "loki", "audit", "evaluator")


def listed(lines: Iterable[str]) -> str:
    items = list(lines)
    shown = items[:10] + ([f"and {len(items) - 10} more"] if items[10:] else [])
    return "".join(f"\n  {item}" for item in shown) + "\n"


def files(logs: Path) -> str:
    if not logs.is_dir():
        raise ServiceError(f"{logs} is not a folder. Run this through scripts/verify, or pass --logs.")
    found = len(recordings(logs))
    return f"{found} found" if found else "none yet. If you have recorded, set MCPSIGHT_HOME in .env"


def ready(service: Service) -> str:
    service.request("/ready")
    return "ready"


class Counts:
    """Compares the files with Loki, and changes neither. A second try compares only what differed or is new."""

    def __init__(self, logs: Path, loki: Loki) -> None:
        self._ledger = LokiLedger(loki, LOCAL_HOST)
        self._recordings = AuditedFiles(logs, self._ledger, complain=_fail)

    def __call__(self) -> str:
        self._recordings.compare(self._ledger.status().horizon, int(time.time()) - SHIPPING_SECONDS)
        for recording in self._recordings.by_path.values():
            recording.accept_harmless()
        balances = {path: recording.balance for path, recording in sorted(self._recordings.by_path.items())}
        wrong = [
            f"{path}: {found.recorded} lines, {found.missing} missing from Loki, {found.extra} extra"
            for path, found in balances.items()
            if found.missing or found.extra
        ]
        if wrong:
            raise ServiceError(
                f"Loki differs from the files:{listed(wrong)}"
                "The audit mends this within 15 minutes. If it stays, see: docker compose logs audit"
            )
        lines = sum(found.recorded for found in balances.values())
        return f"Loki holds exactly the {lines} lines that the files have within its retention"


def _fail(why: str) -> None:
    raise ServiceError(why)


def thresholds(path: Path) -> str:
    if not path.is_file():
        raise ServiceError(f"{path} is not a file. Run this in the repository's root.")
    read_config(path)
    return "valid"


def evaluator(service: Service) -> str:
    metrics = service.request("/metrics").text
    if blind := re.search(r'^mcpsight_evaluator_blind\{reason="(\w+)"\} 1', metrics, re.M):
        raise ServiceError(f"It cannot judge: {blind[1].replace('_', ' ')}. See: docker compose logs evaluator")
    return "judging"


def targets(prometheus: Service) -> str:
    active = prometheus.json("/api/v1/targets", state="active")["data"]["activeTargets"]
    problems = [
        f"{target['labels']['instance']}: {summarize(target['lastError']) or 'not scraped yet'}"
        for target in active
        if target["health"] != "up"
    ]
    problems += [f"{job}: no target" for job in JOBS if all(each["scrapePool"] != job for each in active)]
    if problems:
        raise ServiceError(
            f"Prometheus cannot scrape:{listed(problems)}See `docker compose ps` and prometheus/targets/."
        )
    return f"{len(active)} targets up"
