"""Shares a large amount of indexing among the cores. Run as a program, this is one worker.

multiprocessing would run the caller's main module again in each worker, and leave them waiting if it were killed.
"""

import gc
import subprocess
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from queue import SimpleQueue

import msgspec

from mcpsight.query.index.tables import Part
from mcpsight.query.index.writing import Job, write_parts
from mcpsight.query.sql import MOST_CORES, connect

# Fewer bytes than this are indexed sooner than a worker process can start.
_WORTH_SHARING = 32 * 1024 * 1024


def work_through(jobs: Sequence[Job]) -> Generator[list[Part], None, None]:
    """Each job's parts, in the order of the jobs. Raises what `write_parts` does."""
    count = min(MOST_CORES, len(jobs))
    if count < 2 or sum(job.weight for job in jobs) < _WORTH_SHARING:
        yield from _do(jobs)
        return
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    workers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) for _ in range(count)]
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
    for worker in workers:
        idle.put(worker)
    threads = ThreadPoolExecutor(count)
    try:
        for job, parts in zip(jobs, threads.map(lambda job: _hand_over(job, idle), jobs), strict=True):
            # What failed there fails here too, with its own exception; unless only the worker was at fault.
            yield from _do([job]) if parts is None else [parts]
    finally:
        for worker in workers:
            worker.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.communicate()


def _do(jobs: Iterable[Job]) -> Iterator[list[Part]]:
    """To open DuckDB takes as long as to index a small day, so they share it."""
    for folder, some in groupby(jobs, key=lambda job: job.folder):
        with connect(Path(folder), threads=1) as connection:
            yield from (write_parts(job, connection) for job in some)


def _hand_over(job: Job, idle: "SimpleQueue[subprocess.Popen[bytes]]") -> list[Part] | None:
    worker = idle.get()
    assert worker.stdin is not None
    assert worker.stdout is not None
    try:
        worker.stdin.write(msgspec.json.encode(job) + b"\n")
        worker.stdin.flush()
        return msgspec.json.decode(worker.stdout.readline(), type=list[Part])
    except (OSError, msgspec.DecodeError):
        return None
    finally:
        idle.put(worker)


if __name__ == "__main__":
    gc.disable()  # Events hold no cycles, and looking for some would take a tenth of the time.
    for parts in _do(msgspec.json.decode(line, type=Job) for line in sys.stdin.buffer):
        sys.stdout.buffer.write(msgspec.json.encode(parts) + b"\n")
        sys.stdout.buffer.flush()
