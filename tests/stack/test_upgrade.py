"""Volumes that were filled under the first release's configs, which are kept in first_release/."""

from pathlib import Path

import pytest

from stack.local import eventually, key
from stack.mending import audited, delete_requests, lose
from stack.traffic import DAY, Traffic

pytestmark = pytest.mark.slow
RELEASED = Path(__file__).parent / "first_release"


def test_all_data_is_kept_and_rolled_up_and_what_was_lost_before_is_mended(stack):
    traffic = Traffic()
    for days in (0, 3, 20):
        traffic.calls(40, "shop", "query_db", failures=4, ago=days * DAY + 300)
    traffic.call(300, "shop", "query_db", "protocol_error", error_type="invalid_arguments")
    traffic.write(stack.logs / "host")
    stack.start_loki("-memberlist.bind-addr=127.0.0.1", config=RELEASED / "loki.yaml")
    stack.start_promtail(config=RELEASED / "promtail.yaml")
    stack.wait_for_lines(242)
    with lose(stack):
        stack.stop("loki")
        min((stack.logs / "host").iterdir()).unlink()  # Pruned.
        traffic.calls(5, "shop", "lost", ago=3 * DAY + 300)
        traffic.write(stack.logs / "host")

    stack.start("loki", "prometheus", "audit")

    stack.wait_for_lines(252)
    stack.wait_for_rollups(126)
    assert stack.promql("sum by (blame) (sum_over_time(mcp_rollup_calls[29d]))") == {
        key(): 113,
        key(blame="server"): 13,  # That release shipped no blame.
    }
    eventually(lambda: (audited(stack, "missing"), audited(stack, "extra")) == (0, 0))
    assert delete_requests(stack) == []
