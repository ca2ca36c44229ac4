"""The stack's programs, filled with the demo's traffic."""

from contextlib import contextmanager

from programs import mcpsight
from stack.local import LocalStack, eventually
from stack.traffic import ended, recorded


@contextmanager
def demo_stack(folder, history="7d", live="45s"):
    with LocalStack(folder) as stack:
        stack.thresholds.write_text("slo = 0.98")
        stack.start("loki", "promtail", "prometheus", "server", "evaluator")
        done = mcpsight("demo-traffic", "--history", history, "--for", live, "--home", folder / "data")
        assert done.returncode == 0, done.stderr
        stack.events = recorded(folder / "data/logs")
        stack.wait_for_lines(sum(event["event"] == "call" for event in stack.events), 'event="call"')
        stack.start("audit")
        stack.wait_for_rollups(sum(map(ended, stack.events)))
        eventually(lambda: stack.promql("mcpsight_evaluator_knows == 1") != {})
        yield stack
