import pytest

from dashboards.incident import an_incident, verdicts
from mcpsight.stack.prometheus import Prometheus
from stack.local import LocalStack, eventually


@pytest.fixture(scope="package")
def incident(tmp_path_factory):
    """A Loki and a Prometheus with a month of everything. A tool fails in its last five minutes. Do not add to it."""
    with LocalStack(tmp_path_factory.mktemp("incident")) as stack:
        stack.start("loki", "prometheus")
        stack.traffic = an_incident().write(stack.logs / "host")
        stack.start("promtail")
        Prometheus(stack.url("prometheus")).write(list(verdicts(stack.traffic.now)))
        eventually(lambda: stack.promtail_metric("promtail_sent_entries_total") == len(stack.traffic.events) + 1)
        stack.wait_for_lines(len(stack.traffic.events))
        yield stack
