"""What the benchmarks share: timing a process, and printing a row of the table that scripts/bench puts together."""

import os
import subprocess
import sys
import time
from statistics import median
from typing import NamedTuple

MCPSIGHT = [sys.executable, "-m", "mcpsight"]
HEADING = "| What | Measured | Ratio | Against | Target | Met |\n|---|---|---|---|---|---|"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """Of the largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s (CPU {self.cpu_seconds:.2f} s), {self.megabytes:,.0f} MB"


def row(
    what: str,
    measured: object,
    ratio: float | None = None,
    against: str = "",
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """`at_most` or `at_least` is the target for the ratio."""
    target = met = ""
    if ratio is not None and at_most is not None:
        target, met = f"≤ {at_most:.3g}x", "yes" if ratio <= at_most else "**no**"
    elif ratio is not None and at_least is not None:
        target, met = f"≥ {at_least:.3g}x", "yes" if ratio >= at_least else "**no**"
    times = "" if ratio is None else f"{ratio:.2f}x"
    print(f"| {what} | {measured} | {times} | {against} | {target} | {met} |", flush=True)


def run(*command: object, statuses: tuple[int, ...] = (0,)) -> tuple[Cost, bytes]:
    """The cost of a whole process, start-up included, and what it printed."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        sys.exit(f"{' '.join(map(str, command))} ended with status {process.returncode}.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1000)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, megabytes), output


def usual(costs: list[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))
