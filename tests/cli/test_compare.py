import random
import time

import pytest

from conversation import tool
from programs import answer, invoke
from recordings import Session
from releases import NOISES, alarms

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
    return session.save() if home else session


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
    assert "Too few calls to tell" in invoke("compare").stdout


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
    for words in ("version 1 -> version 2", "not found 3 -> 0", "Gone (3 calls", "Definition changed: description"):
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


def test_a_fix_comes_first_and_a_few_milliseconds_are_no_regression(home):
    release(home, "1", LAST_WEEK, slower=0.1, spread=0.1, errors={"No such order": 22})
    release(home, "2", YESTERDAY, slower=0.26, spread=0.1)

    result = invoke("compare")

    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "1 error gone.")


@pytest.mark.parametrize("later_calls", [0, 1, 5])
def test_an_error_is_not_gone_after_a_few_calls(home, later_calls):
    release(home, "1", LAST_WEEK, errors={"No such order": 10}, tools=("search", "pay"))
    release(home, "2", YESTERDAY, calls=later_calls)
    release(home, "2", YESTERDAY + 3600, tools=("pay",))

    tools = {tool["tool_name"]: tool for tool in answer("compare")["servers"][0]["tools"]}

    assert (tools["search"]["gone_errors"], len(tools["search"]["unseen_errors"])) == ([], 1)
    assert "too few calls to say" in invoke("compare").stdout


def test_the_cause_that_grew_is_named_and_its_example_is_a_call_of_it(home):
    release(home, "1", LAST_WEEK, calls=200, errors={"No such order": 52, "Request timed out": 56})
    after = release(home, "2", YESTERDAY, calls=200, errors={"No such order": 52, "Request timed out": 100})

    (found,) = answer("compare")["regressions"]

    assert "timeout went from 4 to 48" in found["summary"]
    assert after.events.ends().where(span_id=found["span_id"]).only["cause"] == "timeout"


def scripted(home, version, start, tools, answers):
    session = Session(home, start)
    hello = {"protocolVersion": "2025-11-25", "serverInfo": {"version": version}}
    session.ask("initialize", hello).result(hello)
    session.lists(*map(tool, tools))
    for number in range(60):
        for name, text in answers.items():
            call = session.call(name, n=number)
            call.returns(text) if name in tools else call.fails(f"Unknown tool: {name}")
    session.save()


def test_a_renamed_tool_that_agents_still_call_is_a_regression_of_the_server(home):
    scripted(home, "1", LAST_WEEK, ["search", "pay"], {"search": "tea", "pay": "paid"})
    scripted(home, "2", YESTERDAY, ["find", "pay"], {"search": "tea", "pay": "paid"})

    assert regressions() == [("shop", None, "error_rate")]
    assert "agents call search, which the server does not have" in invoke("compare").stdout


def test_a_tool_that_now_returns_nothing_is_a_regression(home):
    scripted(home, "1", LAST_WEEK, ["search"], {"search": "[1, 2]"})
    scripted(home, "2", YESTERDAY, ["search"], {"search": "[]"})

    assert regressions() == [("shop", "search", "empty_results")]


def test_more_calls_to_a_tool_that_always_failed_are_no_regression(home):
    for version, start, flaky_calls in (("1", LAST_WEEK, 20), ("2", YESTERDAY, 300)):
        release(home, version, start, calls=200, tools=("pay",))
        release(home, version, start + 7200, calls=flaky_calls, errors={"No such order": 0.5})

    assert regressions() == []


def test_an_error_that_an_older_version_grouped_is_neither_new_nor_gone(home):
    old = release(None, "1", LAST_WEEK, errors={EXCEPTION: 10})
    for event in old.events.ends().where(is_error=True):
        event["error_group"] = "0a1b2c3d"
    kept = Session(home, LAST_WEEK)
    kept.events.extend(old.events)
    kept.save()
    release(home, "2", YESTERDAY, errors={EXCEPTION: 10})

    (compared,) = answer("compare")["servers"][0]["tools"]

    assert (compared["verdict"], compared["new_errors"], compared["gone_errors"]) == ("no_regression", [], [])


def test_one_bad_session_is_inconclusive_and_never_an_all_clear(home):
    for version, start in (("1", LAST_WEEK), ("2", YESTERDAY)):
        for number in range(8):
            is_bad = (version, number) == ("2", 3)
            release(home, version, start + 3600 * number, calls=20, errors={"HTTP 503": 20} if is_bad else {})

    result = invoke("compare")

    assert (result.exit_code, "inconclusive" in result.stdout, "No regression" in result.stdout) == (0, True, False)


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
def test_an_unchanged_release_raises_at_most_2_in_100(home, noise):
    assert alarms(home, 100, NOISES[noise], NOISES[noise]) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"failing": 0.3}, {"slower": 5}, {"empty": 1}])
def test_a_broken_release_is_found_among_bad_sessions(home, change):
    noise = NOISES["sessions that fail"]

    assert alarms(home, 20, noise, noise._replace(**change)) >= 19
