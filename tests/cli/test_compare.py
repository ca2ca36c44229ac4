import random
import time
from functools import cache

import pytest

from conversation import tool
from mcpsight.query.compare.sides import pairs_in
from mcpsight.query.compare.verdicts import Judge, sampled
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from programs import answer, invoke
from recordings import Session

LAST_WEEK, YESTERDAY = time.time() - 7 * 86400, time.time() - 86400
EXCEPTION = "TypeError: unsupported operand type(s) for +"


def workload(seed, *, calls=50, slower=1, reply=200, errors=None, tools=("search",), spread=0.8):
    """Each call's tool, seconds, error or None, reply's size, and the pause after it.

    `errors` gives, for each text, the share of calls that fail with it, or else their number.
    """
    rng = random.Random(seed)
    for number in range(calls):
        for name in tools:
            took = rng.lognormvariate(-3, spread) * slower
            failures = [
                text for text, rate in (errors or {}).items() if (rng.random() < rate if rate < 1 else number < rate)
            ]
            size = 0 if failures else int(reply * rng.lognormvariate(0, 0.5))
            yield name, took, next(iter(failures), None), size, rng.choice([1, 1, 1, 60])


def release(home, version, start, description="", **options):
    session = Session(home, start)
    hello = {"protocolVersion": "2025-11-25", "serverInfo": {"version": version}}
    session.ask("initialize", hello).result(hello)
    session.lists(tool("search", description))
    for number, (name, took, error, size, pause) in enumerate(workload(f"{version} 0", **options)):
        call = session.call(name, n=number)
        session.now += took
        call.fails(error) if error else call.returns("x" * size)
        session.now += pause
    return session.save()


def regressions(*arguments):
    return [(each["server"], each["tool_name"], each["what"]) for each in answer("compare", *arguments)["regressions"]]


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({}, []),
        ({"slower": 5}, ["latency"]),
        ({"slower": 0.2}, []),
        ({"reply": 8000}, ["reply_size"]),
        ({"errors": {EXCEPTION: 4}}, ["new_error"]),
        ({"errors": {EXCEPTION: 1}}, []),
        ({"errors": {"No such order": 5}}, []),
        ({"errors": {"No such order": 25}}, ["error_rate"]),
    ],
)
def test_only_what_is_worse_and_no_noise_is_a_regression(home, change, found):
    release(home, "1.0", LAST_WEEK - 86400, slower=0.01)
    release(home, "1.9", LAST_WEEK)
    release(home, "1.10", YESTERDAY, **change)

    assert regressions() == [("shop", "search", what) for what in found]
    assert invoke("compare").exit_code == len(found)


def test_a_large_change_in_a_few_calls_is_too_few_to_tell(home):
    release(home, "1", LAST_WEEK, calls=3)
    release(home, "2", YESTERDAY, calls=3, slower=50)

    assert regressions() == []
    assert "too few calls to tell" in invoke("compare").stdout


@pytest.mark.parametrize(("failures", "found"), [(1, []), (2, []), (3, [("shop", "search", "new_error")])])
def test_a_new_error_must_come_three_times_however_many_calls_went_well_before(home, failures, found):
    release(home, "1", LAST_WEEK, calls=200)
    release(home, "2", YESTERDAY, calls=failures, errors={EXCEPTION: failures})

    assert [each for each in regressions() if each[2] == "new_error"] == found


def test_versions_periods_folders_and_tool_lists_give_the_same_answer(home, tmp_path):
    for folder, versions in ((home, "12"), (tmp_path / "unversioned", "11")):
        release(folder, versions[0], LAST_WEEK, errors={"No such order": 3})
        release(folder, versions[1], YESTERDAY, slower=5, description="New")
    release(tmp_path / "old", "1", LAST_WEEK)
    release(tmp_path / "new", "1", YESTERDAY, slower=5)

    ways = [["1", "2"], ["--at", "3d"], ["8d..6d", "2d.."], [tmp_path / "old", tmp_path / "new"]]
    for way in [*ways, ["--from", tmp_path / "unversioned"]]:
        assert regressions(*way) == [("shop", "search", "latency")], way
    shown = invoke("compare").stdout
    for words in ("version 1 > version 2", "not_found 3 > 0", "Gone (3 calls", "Definition changed: description"):
        assert words in shown


def test_a_recording_with_the_version_only_on_its_session_is_compared(home):
    release(home, "1", LAST_WEEK)
    release(home, "2", YESTERDAY, slower=5)
    for file in home.glob("logs/*"):
        lines = file.read_text().splitlines(True)
        file.write_text("".join(line.replace("server_version", "x") if "direction" in line else line for line in lines))

    assert regressions() == [("shop", "search", "latency")]


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [([], 0, "--at"), (["1", "7"], 2, "shop: 1"), (["1"], 2, "give two"), (["--at", "lunch"], 2, "no period")],
)
def test_with_nothing_to_compare_it_says_what_to_do(home, arguments, status, advice):
    release(home, "1", LAST_WEEK)

    result = invoke("compare", *arguments)

    assert (result.exit_code, advice in result.stderr) == (status, True)


@cache
def ending(name, error):
    session = Session(None)
    call = session.call(name)
    call.fails(error) if error else call.returns("")
    return session.events.ends().only


def stamp_out(home, version, start, seed, **options):
    """As `release`, on a server of its own, but from copies of the core's events, which is far quicker."""
    session, chain = Session(home, start), 0
    for number, (name, took, error, size, pause) in enumerate(workload(f"{version} {seed}", **options)):
        session.now += took
        model = ending(name, error)
        ids = {"chain_id": f"{version} {seed} {chain}", "span_id": f"{version} {number}", "args_hash": str(number)}
        figures = {"duration_ms": round(took * 1000, 3), "content_length": model["content_length"] + size}
        place = {"timestamp": session.at.timestamp, "server": f"s{seed}", "server_version": version}
        session.events.append(model | ids | figures | place)
        session.now, chain = session.now + pause, chain + (pause > 30)
    session.save()


def raised_in_100(home, before, after, **both):
    """Each server is a trial, and is judged alone. Only their calls are read together, which is far quicker."""
    for seed in range(100):
        stamp_out(home, "1", LAST_WEEK, seed, **both, **before)
        stamp_out(home, "2", YESTERDAY, seed, **both, **after)
    with Recordings([], Selection(), home) as recordings:
        (pair,) = pairs_in(recordings, ["1", "2"])
        old, new = sampled(pair)
    trials = [[tool for tool in old if tool[0] == f"s{seed}"] for seed in range(100)]
    assert all(trials)
    judges = [Judge([(old[tool], new[tool]) for tool in tools]) for tools in trials]
    return sum(
        any(list(judge.regressions(tool, old[tool], new[tool])) for tool in tools)
        for judge, tools in zip(judges, trials, strict=True)
    )


def test_an_unchanged_workload_raises_at_most_2_in_100(home):
    errors = {EXCEPTION: 0.02, "The upstream service answered 503": 0.04, "No such order": 0.1}

    assert raised_in_100(home, {}, {}, errors=errors, tools=("a", "b", "c"), spread=1.2) <= 2


def test_a_fivefold_slowdown_over_50_calls_is_always_found(home):
    assert raised_in_100(home, {}, {"slower": 5}, spread=1.2) == 100
