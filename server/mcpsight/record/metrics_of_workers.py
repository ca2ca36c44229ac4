"""Adds up the metrics of a server's worker processes, since a scrape reaches only one of them."""

import os
import socket
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import psutil

from mcpsight.hashing import digest
from mcpsight.log.home import locked, replace
from mcpsight.record.metrics import GAUGES, Metrics, Series
from mcpsight.record.stderr import warn
from mcpsight.settings import Settings

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric

_DELETED_AFTER = 30 * 86400

_Values = dict[tuple[str, ...], list[float]]


class _Totals(msgspec.Struct):
    counters: list[Series] = []
    """Counters outlive the worker that counted them, so they never go down when a worker is replaced."""
    gauges: dict[int, list[Series]] = {}
    """By process id."""


def supervisor_pid() -> int | None:
    """uvicorn, hypercorn and granian start workers with multiprocessing. gunicorn forks, and names itself."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and (parent := multiprocessing.parent_process()):
        return int(parent.pid)
    return os.getppid() if os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn") else None


def warn_of_unshared_metrics(error: OSError) -> None:
    warn(f"the workers cannot share their metrics: {error.strerror}. Each scrape shows only one worker's.")


class WorkerMetrics:
    """Workers belong together if they have one supervisor and one port. Every method may raise OSError."""

    def __init__(self, settings: Settings, supervisor: int) -> None:
        self._settings, self._supervisor = settings, supervisor
        self._shared: _Values = {}

    def share(self, metrics: Metrics, worker_pid: int, port: int | None) -> None:
        """Adds what this worker has counted since the last time."""
        now = {key: values.copy() for key, values in metrics.series.items()}
        if now == self._shared:
            return
        with self._locked() as (home, prefix):
            if not self._shared:
                _remove_stale(home / "workers")
            name = f"workers/{prefix}{port}.json"
            totals = _read(home / name)
            counters = dict(totals.counters)
            for key, values in now.items():
                if key[0] not in GAUGES and values != (before := self._shared.get(key, [0] * len(values))):
                    _add(counters, key, [value - old for value, old in zip(values, before, strict=True)])
            totals.gauges[worker_pid] = [series for series in now.items() if series[0][0] in GAUGES]
            replace(home, name, msgspec.json.encode(_Totals(list(counters.items()), totals.gauges)))
        self._shared = now

    def registry(self, port: int | None) -> "CollectorRegistry":
        """Of the workers on that port, or with None on any."""
        with self._locked() as (home, prefix):
            groups = [_read(path) for path in (home / "workers").glob(f"{prefix}{port or '*'}.json")]
        total: _Values = {}
        for group in groups:
            for key, values in (*group.counters, *(series for own in group.gauges.values() for series in own)):
                _add(total, key, values)
        registry = Metrics(total.items(), of_this_process=False).registry
        registry.register(_Processes([pid for group in groups for pid in group.gauges]))
        return registry

    @contextmanager
    def _locked(self) -> Iterator[tuple[Path, str]]:
        """Yields the home of the group's files, and the prefix of their names."""
        home = self._settings.home if self._settings.output == "file" else _private_temporary_folder()
        try:
            # Containers that share a home have the same process ids, and so does a machine after a restart.
            started = psutil.Process(self._supervisor).create_time()
        except psutil.Error:
            started = 0
        with locked(home, "workers/lock"):
            yield home, digest(f"{socket.gethostname()} {self._supervisor} {started:.0f}") + "-"


class _Processes:
    """The `process_` metrics of each worker, under its own label."""

    def __init__(self, pids: list[int]) -> None:
        self._pids = pids

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import ProcessCollector

        families: dict[str, Metric] = {}
        for pid in set(self._pids):
            for family in ProcessCollector(pid=pid.__int__, registry=None).collect():
                samples, family.samples = family.samples, []
                labelled = [sample._replace(labels={"worker": str(pid)}) for sample in samples]
                families.setdefault(family.name, family).samples += labelled
        yield from families.values()


def _read(path: Path) -> _Totals:
    try:
        totals = msgspec.json.decode(path.read_bytes(), type=_Totals)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return _Totals()
    totals.gauges = {pid: own for pid, own in totals.gauges.items() if psutil.pid_exists(pid)}
    return totals


def _add(total: _Values, key: tuple[str, ...], values: list[float]) -> None:
    total[key] = [a + b for a, b in zip(total[key], values, strict=True)] if key in total else values


def _remove_stale(folder: Path) -> None:
    for path in folder.glob("*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _DELETED_AFTER:
                path.unlink()


def _private_temporary_folder() -> Path:
    """For a server that has no home to write in."""
    if sys.platform == "win32":  # There each user has a temporary folder of their own.
        return Path(tempfile.gettempdir(), "mcpsight")
    folder = Path(tempfile.gettempdir(), f"mcpsight-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise PermissionError(0, f"{folder} is another user's")
    return folder
