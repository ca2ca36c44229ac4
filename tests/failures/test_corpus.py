"""Real agents' calls, where a corpus of them lies beside the repository."""

import shutil
from collections import Counter

import pytest

from failures.corpus import servers_of, tasks_in, through_wrap
from programs import ROOT, answer, program, recorded
from stack.local import LocalStack, key

CORPUS = ROOT.parent / "shared" / "corpus"


@pytest.mark.slow
@pytest.mark.skipif(not CORPUS.is_dir(), reason="there is no corpus beside the repository")
def test_the_files_the_report_and_loki_count_the_same(home, tmp_path):
    program("loki"), program("promtail")
    tasks = list(tasks_in(CORPUS))
    calls = [call for task in tasks for call in task["calls"]]
    for server in {server for task in tasks for server in servers_of(task)}:
        through_wrap(tasks, server, home)
    events = recorded(home)
    ends = events.ends()
    flagged = [end for end in ends if end["outcome"] in ("tool_error", "protocol_error")]
    assert (len(ends), len(flagged)) == (len(calls), sum(call["is_error"] for call in calls))
    assert ends.where(outcome="unflagged_error")

    def counted(some, *names):
        return Counter(key(**{name: event[name] for name in names}) for event in some)

    report = answer("report", "--home", home)
    tools = {key(server=row["server"], tool_name=row["tool_name"]): row for row in report["tools"]}
    assert {tool: row["calls"] for tool, row in tools.items()} == counted(ends, "server", "tool_name")
    failing = counted(ends.where(is_error=True), "server", "tool_name")
    assert {tool: row["errors"] for tool, row in tools.items() if row["errors"]} == failing

    with LocalStack(tmp_path / "stack") as stack:
        shutil.copytree(home / "logs", stack.logs / "host", dirs_exist_ok=True)
        stack.start("loki", "promtail")
        stack.wait_for_lines(len(events))

        def in_loki(selector, *names):
            fields = ", ".join(f'{name}_="{name}"' for name in names)
            lines = f'{{job="mcp_debug", {selector}}} | json {fields}'
            found = stack.logql(f"sum by ({', '.join(name + '_' for name in names)}) (count_over_time({lines} [1d]))")
            return {key(**{name[:-1]: value for name, value in labels}): count for labels, count in found.items()}

        by_outcome = "server", "outcome"
        assert in_loki('event="call", direction!="request"', *by_outcome) == counted(ends, *by_outcome)
        by_cause = "cause", "blame"
        assert in_loki('event="call", direction="error"', *by_cause) == counted(ends.where(is_error=True), *by_cause)
        assert in_loki('event="anomaly"', "anomaly", "severity") == counted(events.findings(), "anomaly", "severity")
