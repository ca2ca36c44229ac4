"""The index answers questions, and a follower feeds `watch` and `tail`. Whatever the lines, they must tell the same."""

import gzip
import json
import random
from collections import Counter

import msgspec
import pytest

from conversation import tool
from mcpsight.log.follow import Follower
from mcpsight.model.assembly import Assembler, assemble
from mcpsight.model.calls import UNENDED, Call
from mcpsight.model.chains import chains_of
from mcpsight.model.documents import chain_document, timestamp
from mcpsight.model.findings import Finding
from mcpsight.query import chains, events, tables
from mcpsight.query.browsing import series
from mcpsight.query.chain_list import chain_list
from mcpsight.query.index import upkeep
from mcpsight.query.recordings import Recordings
from mcpsight.query.report import report
from mcpsight.query.selection import Selection
from programs import invoke
from recordings import Session

BEFORE_MIDNIGHT = 1_800_000_000 + 16 * 3600 - 100
WRONG = [None, "", "text", "7", "true", -1, 0, 1, 2.5, 10**16, True, False, [], [1], {"a": 1}]


def traffic(chance):
    """Events by the real core, from three sessions that cross midnight."""
    found = []
    for server in ("shop", "shop", "git"):
        session, waiting = Session(None, BEFORE_MIDNIGHT + chance.random(), server), []
        for _ in range(60):
            match chance.randrange(8):
                case 0:
                    session.loops()
                case 1:
                    while len(waiting) > (chance.random() < 0.1):
                        waiting.pop().returns()
                    session.wait(40)
                case 2:
                    session.lists(tool("query_db", str(chance.random())))
                case 3:
                    session.ask("resources/read", {"uri": "file:///a"}).error(-32002)
                case 4 | 5 if waiting:
                    call = waiting.pop(chance.randrange(len(waiting)))
                    chance.choice([call.returns, call.fails, call.cancel])()
                case _:
                    waiting.append(session.call("query_db", n=chance.randrange(9)))
            session.wait(chance.random())
        found += session.events
    return sorted(found, key=lambda event: event["timestamp"])


def mistreated(chance, events):
    """Lines by day: some torn, some with a field of any type, some repeated, and some late."""
    placed = []
    for place, event in enumerate(events):
        day = event["timestamp"][:10].replace("-", "")
        if chance.random() < 0.1:
            event = event | {chance.choice([*event, "cause", "truncated"]): chance.choice(WRONG)}
        line = json.dumps(event).encode()
        line = line[: chance.randrange(len(line))] if chance.random() < 0.03 else line
        for _ in range(chance.choice([1] * 8 + [2, 3])):
            placed.append((place + chance.choice([0] * 8 + [5, 300]), day, line + b"\n"))
    return [(day, line) for _, day, line in sorted(placed)]


def comparable(things):
    """A follower cannot know a start that comes late. Chains, which are compared whole, show that it is joined."""
    ignored = {"started": None, "start_is_inferred": None}
    return Counter(json.dumps(msgspec.to_builtins(thing) | ignored, sort_keys=True) for thing in things)


def figures_of(chain):
    times = timestamp(chain.started), timestamp(chain.ended), chain.total_ms
    findings = [finding for step in chain.steps for finding in step.findings] + chain.findings
    counts = len(chain.steps), len(chain.failures), sum(finding.is_above_info for finding in findings)
    failure = next(((call.step, call.tool_name, call.ending, call.cause) for call in chain.failures), (None,) * 4)
    return chain.server, chain.agent_id, *times, *counts, *failure


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2, 12])
def test_damaged_repeated_and_late_lines_give_the_same_calls_chains_and_findings(seed, home, monkeypatch):
    monkeypatch.setattr(upkeep, "_JOB_BYTES", 60_000)
    monkeypatch.setattr(upkeep, "_ALWAYS_REDONE_BYTES", 0)
    monkeypatch.setattr(tables, "_WORTH_KEEPING_BYTES", 30_000)
    chance, logs = random.Random(seed), home / "logs"
    logs.mkdir(parents=True)
    follower, followed = Follower(logs, {}), []
    lines = mistreated(chance, traffic(chance))
    pauses = [*chance.sample(range(len(lines)), 2), len(lines) - 1]
    for place, (day, line) in enumerate(lines):
        with (file := logs / f"tools_{day}.jsonl").open("ab") as stream:
            stream.write(line)
        if place == pauses[0]:
            file.with_suffix(".jsonl.gz").write_bytes(gzip.compress(file.read_bytes()))
            file.unlink()
        if place in pauses:
            followed += [entry for batch in iter(follower.read, None) for entry in batch]
            assert (done := invoke("report")).exit_code == 0, done.stderr

    assembler = Assembler()
    live, whole = [assembler.see(*entry) for entry in followed], assemble(followed)
    calls, told = [seen for seen in live if isinstance(seen, Call)], chains_of(whole)
    assert min(len(calls) // 5, len(told), len(whole.findings)) > 5
    with Recordings([], Selection(), home) as recordings:
        found, listed = report(recordings), chain_list(recordings)
        indexed = chains.with_ids(recordings, [row.chain_id for row in listed])

        assert comparable(recordings.each_call("FROM ({calls} UNION ALL BY NAME {requests})")) == comparable(calls)
        assert comparable(events.findings(recordings)) == comparable(seen for seen in live if isinstance(seen, Finding))
        assert {each.chain_id: chain_document(each) for each in indexed} == {
            each.chain_id: chain_document(each) for each in told
        }
        assert found.calls == sum(not call.method for call in calls)
        assert found.errors == sum(group.count for group in found.failures)
        assert found.unended == sum(call.outcome == UNENDED for call in whole.calls)
        assert {row.chain_id: msgspec.structs.astuple(row)[1:] for row in listed} == {
            chain.chain_id: figures_of(chain) for chain in told
        }
        assert sum(bar.calls for bar in series.calls_over_time(recordings)[1]) == found.calls
