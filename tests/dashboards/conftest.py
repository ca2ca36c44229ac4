import pytest

from dashboards.incident import an_incident
from stack.local import LocalStack, eventually


@pytest.fixture(scope="package")
def incident(tmp_path_factory):
    """One Loki with a month of everything, in whose last five minutes a tool fails. Do not add to it."""
    with LocalStack(tmp_path_factory.mktemp("incident")) as stack:
        stack.start("loki")
        stack.traffic = an_incident().write(stack.logs / "host")
        stack.start("promtail")
        eventually(lambda: stack.promtail_metric("promtail_sent_entries_total") == len(stack.traffic.events) + 1)
        stack.wait_for_lines(len(stack.traffic.events))
        yield stack
