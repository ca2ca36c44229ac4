"""Runs indexing jobs: in this process, or on several cores if there is much to do."""

import gc
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import groupby
from pathlib import Path

import duckdb

from mcpsight.process_pool import map_in_processes
from mcpsight.query.index.tables import Part
from mcpsight.query.index.writing import Job, write_parts
from mcpsight.query.sql import MOST_CORES, connect

# Fewer bytes than this are indexed sooner than a worker process can start.
_WORTH_SHARING = 32 * 1024 * 1024


def run_jobs(jobs: Sequence[Job]) -> Generator[list[Part], None, None]:
    """Each job's parts, in the order of the jobs. Raises what `write_parts` does."""
    count = min(MOST_CORES, len(jobs))
    if count < 2 or sum(job.weight for job in jobs) < _WORTH_SHARING:
        yield from _run_here(jobs)
        return
    with closing(map_in_processes(_run_in_worker, jobs, count)) as results:
        for job, parts in zip(jobs, results, strict=True):
            # A job that failed in a worker is run again here, where its exception can reach the user.
            yield from _run_here([job]) if parts is None else [parts]


def _run_here(jobs: Iterable[Job]) -> Iterator[list[Part]]:
    """Opening DuckDB takes as long as indexing a small day, so the jobs share a connection."""
    for folder, some in groupby(jobs, key=lambda job: job.folder):
        with connect(Path(folder), threads=1) as connection:
            yield from (write_parts(job, connection) for job in some)


def _run_in_worker(job: Job) -> list[Part]:
    gc.disable()  # Events hold no cycles, and looking for some would take a tenth of the time.
    return write_parts(job, _workers_connection(job.folder))


@cache
def _workers_connection(folder: str) -> duckdb.DuckDBPyConnection:
    return connect(Path(folder), threads=1)
