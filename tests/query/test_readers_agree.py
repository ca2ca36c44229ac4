"""DuckDB reads the files for questions, and `read_line` for `watch` and `tail`. They must count alike."""

import json
import random
from collections import Counter

import pytest

from mcpsight.events import CallEvent
from mcpsight.log.lines import read_line
from mcpsight.query import chains, report, series
from mcpsight.query.database import Database
from mcpsight.query.selection import Selection

WRONG = [None, "", "text", "7", "true", -1, 0, 1, 2.5, 10**16, True, False, [], [1], {"a": 1}]
TIMES = ["2027-01-15T08:00:00.000001Z", "2027-01-15T09:00:00+01:00", "2027-01-15 08:00:00", "2027-01-15T03:00:00-0500"]
TIMES += ["2027-01-15 08:00:00,100", "2027-01-15 08:00:00 UTC"]
RIGHT = {
    "v": [1, None],
    "timestamp": TIMES,
    "event": ["call", None],
    "server": ["shop"],
    "tool_name": ["a", "b"],
    "direction": ["request", "response", "error"],
    "is_error": [True, False],
    "duration_ms": [5, 7.5],
    "content_length": [10],
    "chain_id": ["c1", "c2"],
    "step": [1, 2],
    "span_id": ["s1", "s2"],
    "error_type": ["KeyError"],
    "error_message": ["no"],
    "invalid_fields": [{"a": "required"}],
    "args_shape": [{"a": "string"}],
}


@pytest.mark.parametrize("seed", range(3))
def test_fields_of_any_type_give_the_same_calls_and_break_no_view(seed, tmp_path):
    chance = random.Random(seed)
    events = [
        {name: chance.choice(WRONG if chance.random() < 0.1 else right) for name, right in RIGHT.items()}
        for _ in range(3000)
    ]
    lines = [json.dumps(event).encode() for event in events]
    entries = [entry for entry in map(read_line, lines) if entry]
    ends = [(time, e) for time, e in entries if isinstance(e, CallEvent) and e.direction != "request"]

    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    with Database([tmp_path / "a.jsonl"], Selection()) as database:
        rows = database.rows("SELECT epoch(time), server, tool_name, is_error, duration_ms FROM calls")
        json.dumps([report.report(database), series.agents(database), series.calls_over_time(database)])
        for listed in chains.chain_list(database):
            assert chains.chain(database, listed["chain_id"])["chain_id"] == listed["chain_id"]

    expected = [(time, call.server, call.tool_name, call.is_error, call.duration_ms) for time, call in ends]
    found = Counter(tuple(row.values()) for row in rows)
    assert len(expected) > 1000
    assert (found - Counter(expected), Counter(expected) - found) == ({}, {})
