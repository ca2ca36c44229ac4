"""Keeps comparing the files with Loki, and offers the result to Prometheus."""

import sys
import time
from typing import NoReturn

from prometheus_client import CollectorRegistry, Gauge, start_http_server

from mcpsight.stack.api import StackError
from mcpsight.stack.counts import CallLog
from mcpsight.stack.text import printable


def run(call_log: CallLog, address: tuple[str, int], every: float) -> NoReturn:
    registry = CollectorRegistry()
    # Labelled, so that nothing is claimed before the first comparison.
    lines = Gauge(
        "mcp_audit_lines",
        "Lines within the retention: recorded in the files, missing from Loki, or extra in Loki.",
        ["state"],
        registry=registry,
    )
    finished = Gauge("mcp_audit_timestamp_seconds", "When the last comparison ended.", registry=registry)
    start_http_server(address[1], address[0], registry)
    while True:
        try:
            # The newest lines are still on their way.
            balances = call_log.balances(until=int(time.time() - every / 2)).values()
        except StackError as error:
            sys.stderr.write(printable(str(error)) + "\n")
        else:
            lines.labels("recorded").set(sum(balance.lines for balance in balances))
            lines.labels("missing").set(sum(balance.missing for balance in balances))
            lines.labels("extra").set(sum(balance.extra for balance in balances))
            finished.set_to_current_time()
        time.sleep(every)
