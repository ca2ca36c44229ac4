"""Ways to make Promtail lose and double lines, and to see what the audit does about it."""

import re
from contextlib import contextmanager

import yaml

from stack.local import eventually, http


def _positions(stack):
    return stack.folder / "var/lib/promtail/positions.yaml"


def _sizes(stack):
    return {str(path): str(path.stat().st_size) for path in stack.logs.glob("host/*.jsonl")}


def saved_positions(stack):
    """Waits until Promtail has noted that it read everything, and returns that note."""
    file = _positions(stack)
    eventually(lambda: file.exists() and _sizes(stack).items() <= yaml.safe_load(file.read_text())["positions"].items())
    return file.read_text()


@contextmanager
def lose(stack):
    """What is recorded within is noted as shipped, as when Promtail is killed with a batch in hand."""
    noted = yaml.safe_load(saved_positions(stack))["positions"]
    stack.stop("promtail")
    yield
    _positions(stack).write_text(yaml.safe_dump({"positions": noted | _sizes(stack)}))
    stack.start("promtail")


@contextmanager
def ship_twice(stack):
    """As when Promtail is killed just before it notes how far it has come."""
    before = saved_positions(stack)
    yield
    saved_positions(stack)
    stack.stop("promtail")
    _positions(stack).write_text(before)
    stack.start("promtail")
    saved_positions(stack)
    eventually(lambda: stack.promtail_metric("promtail_sent_entries_total") >= 1000)


def delete_requests(stack):
    return http("GET", stack.url("loki") + "/loki/api/v1/delete").json()


def notice_deletes(stack):
    """Loki looks for delete requests at its start, and then every five minutes. No flag shortens that."""
    stack.kill("loki")
    stack.start("loki")


def audited(stack, state, host="local"):
    """Lines in that state by the host's last audit, or with "at" its time. None before the first."""
    name = f'timestamp_seconds{{host="{host}"}}' if state == "at" else f'lines{{host="{host}",state="{state}"}}'
    found = re.search(rf"^mcp_audit_{re.escape(name)} (\S+)", http("GET", stack.url("audit") + "/metrics").text, re.M)
    return found and float(found[1])
