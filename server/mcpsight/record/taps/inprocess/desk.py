"""Turns a process's notes into jobs for the worker's thread. It runs in the helper, or else in the server."""

import pickle
from functools import partial
from weakref import WeakValueDictionary

from mcpsight.record.metrics import Metrics, Series
from mcpsight.record.metrics_of_workers import WorkerMetrics, warn_of_own_counts
from mcpsight.record.taps.inprocess import notes
from mcpsight.record.taps.inprocess.recording import RecordingTap
from mcpsight.record.taps.worker import WORKER


class Desk:
    def __init__(self, server_pid: int) -> None:
        self._server_pid = server_pid
        self._metrics = Metrics(of_this_process=False)
        self._taps: WeakValueDictionary[int, RecordingTap] = WeakValueDictionary()
        self._in_use: dict[int, RecordingTap] = {}
        """One that was put aside lives on only while it has work."""
        self._fellow_workers: WorkerMetrics | None = None
        self._port: int | None = None

    def take(self, note: notes.Note) -> None:
        match note:
            case notes.Copied():
                tap = self._in_use[note.tap]
                tap.submit(partial(tap.receive, note), len(note.message))
            case notes.Described():
                self._describe(note)
            case notes.PutAside():
                self._in_use.pop(note.tap).put_aside()
            case notes.HasFellowWorkers():
                self._port = note.port
                self._fellow_workers = WorkerMetrics(pickle.loads(note.settings), note.supervisor)
            case notes.TapNote():
                self._in_use[note.tap].take(note)

    def take_over(self, reason: str) -> None:
        """After messages were lost. How many is not known, so each tap's gap counts one."""
        for tap in self._in_use.values():
            tap.submit(partial(tap.take_over, notes.new_number(), reason))

    def counts(self) -> list[Series]:
        WORKER.catch_up()
        return list(self._metrics.series.copy().items())

    def _describe(self, note: notes.Described) -> None:
        tap = self._taps.get(note.tap) or RecordingTap(note, self._server_pid, self._metrics, self._share_metrics)
        self._taps[note.tap] = self._in_use[note.tap] = tap
        tap.submit(partial(tap.change, note))

    def _share_metrics(self) -> None:
        if self._fellow_workers:
            try:
                self._fellow_workers.share(self._metrics, self._server_pid, self._port)
            except OSError as error:
                warn_of_own_counts(error)
