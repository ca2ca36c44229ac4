import sys

import pytest

from stack.fake_grafana import fake_grafana
from stack.local import LocalStack, eventually
from stack.traffic import a_month_of_everything

# The stack runs in Linux containers, and its tests stand in for those with a Linux machine's paths and programs.
collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(scope="package")
def month(tmp_path_factory):
    """One Loki with 200 tools over 25 days, 2,000 sessions, a torn line and every finding. Do not add to it."""
    with LocalStack(tmp_path_factory.mktemp("month")) as stack:
        stack.start("loki")
        stack.traffic = a_month_of_everything().write(stack.logs / "host")
        stack.start("promtail")
        lines = len(stack.traffic.events)
        eventually(lambda: stack.promtail_metric("promtail_sent_entries_total") == lines + 1)
        stack.wait_for_lines(lines)
        yield stack


@pytest.fixture
def stack(tmp_path):
    with LocalStack(tmp_path) as stack:
        yield stack


@pytest.fixture
def grafana():
    with fake_grafana() as grafana:
        yield grafana
