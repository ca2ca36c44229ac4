import pytest

from conversation import Talk, tool
from mcpsight.record.detectors.loop import Loops
from mcpsight.record.protocol.session import Origin, Session
from programs import invoke, recorded
from transcripts import ClaudeCode, Codex, Gemini


def loops(talk):
    return talk.events.findings(anomaly="loop").values("severity", "tool_name")


def test_the_same_answer_again_and_again_warns_once(talk):
    for _ in range(5):
        talk.call("search", q="a", n=1).returns("nothing")
        talk.call("search", n=1, q="a").returns("nothing")

    finding = talk.events.findings().only
    assert (finding["severity"], finding["count"], finding["step"]) == ("warning", 3, 3)
    assert "search was called 3 times" in finding["summary"]


def test_failures_warn_even_if_their_words_differ(talk):
    talk.call("pay").fails("at 10:01")
    talk.call("pay").error(500, "at 10:02")
    talk.call("pay").cancel()

    assert loops(talk) == [("warning", "pay")]


@pytest.mark.parametrize("names", ["ab", "abc"])
@pytest.mark.parametrize("fails", [False, True])
def test_a_cycle_is_one_episode(talk, names, fails):
    for name in names * 6:
        talk.call(name).fails() if fails else talk.call(name).returns(name)

    assert talk.events.findings().values("severity", "cycle") == [("warning", list(names))]


def test_one_loop_after_another_is_two_episodes(talk):
    for name in "aaabbb":
        talk.call(name).returns()
    talk.wait(61)
    for name in "aaa":
        talk.call(name).returns()

    assert loops(talk) == [("warning", "a"), ("warning", "b"), ("warning", "a")]


def test_polling_whose_answer_changes_does_not_warn(talk):
    for status in ("queued", "running", "running", "running", "running", "done"):
        talk.call("job_status", job=7).returns(status)

    assert loops(talk) == [("info", "job_status")]


def test_sleeping_between_polls_does_not_warn(talk):
    for percent in range(6):
        talk.call("sleep", seconds=1).returns("slept")
        talk.call("job_status").returns(f"{percent}%")

    assert loops(talk) == [("info", "sleep")]


def test_polling_that_turns_into_failing_warns(talk):
    for percent in range(3):
        talk.call("job_status").returns(f"{percent}%")
    for _ in range(6):
        talk.call("job_status").fails()

    assert loops(talk) == [("info", "job_status"), ("warning", "job_status")]


def test_tests_rerun_between_edits_do_not_warn(talk):
    for attempt in range(6):
        talk.call("edit", text=attempt).returns()
        talk.call("run_tests").fails("1 failed")

    assert loops(talk) == [("info", "run_tests")]


def test_paging_is_no_loop(talk):
    for page in range(10):
        talk.call("list", page=page).returns("rows")

    assert loops(talk) == []


@pytest.mark.parametrize(("pause", "found"), [(2, [("warning", "search")]), (120, [("warning", "search")]), (400, [])])
def test_a_slow_model_is_as_stuck_as_a_fast_one(talk, pause, found):
    for _ in range(6):
        talk.call("search", q="tea").returns("three shops")
        talk.wait(pause)

    assert loops(talk) == found


def test_a_tool_can_have_its_own_count():
    talk = Talk(overrides={("shop", "status"): {"loop_count": 20}})
    for name in ["status"] * 10 + ["other"] * 3:
        talk.call(name).returns()

    assert loops(talk) == [("warning", "other")]


def test_equal_calls_that_are_lost_with_the_server_are_no_loop(talk):
    for _ in range(3):
        talk.call("read")
    talk.die()

    assert talk.events.findings().values("anomaly") == ["crash"]


def rules(talk):
    return talk.events.findings(anomaly="loop").values("severity", "rule", "count")


def test_one_error_with_varying_arguments_is_named_and_then_warned_of(talk):
    for attempt in range(12):
        talk.call("add_customer", email=f"try{attempt}").fails("Invalid parameter(s): email")

    assert rules(talk) == [("info", "same_error", 3), ("warning", "same_error", 4)]
    assert set(talk.events.findings().values("cause")) == {"bad_request"}
    assert "email" not in talk.events.findings()[0]["summary"]


def test_one_failure_with_other_calls_between_is_not_called_harmless(talk):
    for attempt in range(4):
        talk.call("save").returns('{"error": "No document is loaded"}')
        talk.call("look", at=attempt).returns()

    assert rules(talk) == [("warning", "same_error", 3)]


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_slow_retries_are_a_loop_too(is_cancelled):
    talk = Talk(hung_after=1000)
    for _ in range(11):
        call = talk.call("render")
        talk.wait(100)
        call.cancel() if is_cancelled else call.fails("Request timed out")

    assert rules(talk) == [("warning", "same_call", 3)]
    assert set(talk.events.findings().values("cause")) == {"timeout"}


def test_a_success_or_a_long_pause_ends_a_streak(talk):
    for number in range(12):
        call = talk.call("order", id=number)
        call.returns() if number % 3 == 0 else call.fails("Order not found")
    for number in range(4):
        talk.wait(3600)
        talk.call("order", id=number).fails("Order not found")

    assert rules(talk) == []


def test_different_errors_are_progress(talk):
    for number, text in enumerate(["Sheet not found", "Invalid range", "The cell is locked"]):
        talk.call("write", n=number).fails(text)

    assert rules(talk) == []


def test_a_run_of_empty_results_is_named_and_then_warned_of(talk):
    for number in range(19):
        talk.call("search_files", pattern=number).returns("No matches found")

    assert rules(talk) == [("info", "empty_results", 3), ("warning", "empty_results", 6)]


def test_probing_and_going_through_empty_things_may_go_on_for_longer(talk):
    for number in range(8):
        talk.call("get_file", path=f"/src/{number}").fails(f"/src/{number} not found")
    for number in range(30):
        talk.call("list_comments", issue=number).returns("[]")

    assert rules(talk) == [("info", "same_error", 3), ("info", "empty_results", 3)]


def test_writes_that_answer_with_nothing_are_no_loop(talk):
    for number in range(19):
        talk.call("insert_row", n=number).result({"content": []})

    assert rules(talk) == []


@pytest.mark.parametrize("same_arguments", [False, True])
def test_a_batch_is_one_attempt(talk, same_arguments):
    for _ in range(2):
        for call in [talk.call("get_label", name=0 if same_arguments else number) for number in range(8)]:
            call.fails("Label not found")

    assert rules(talk) == []


def batches(talk, turns, size):
    for turn in range(turns):
        talk.wait(4)
        for number in range(size):
            talk.call("get_label", name=f"{turn} {number}").fails("Label not found")
            talk.wait(0.02)


@pytest.mark.parametrize(
    ("turns", "size", "severities"),
    [(2, 12, []), (3, 4, ["info"]), (6, 4, ["info", "warning"]), (1, 60, ["info", "warning"])],
)
def test_a_batch_that_is_sent_one_call_after_another_is_one_attempt(talk, turns, size, severities):
    talk.call("whoami").returns()
    batches(talk, turns, size)

    assert [severity for severity, *_ in rules(talk)] == severities


STUCK = {
    "between other calls": (4, "save", lambda n: {}, "No document is loaded", 1, ["warning"]),
    "slowly": (11, "render", lambda n: {}, "Request timed out", 100, ["warning"]),
    "over seven sets": (9, "add", lambda n: {"email": n % 7}, "Invalid parameter(s): email", 1, ["info", "warning"]),
    "finding nothing": (19, "search_files", lambda n: {"pattern": n}, "No matches found", 1, ["info", "warning"]),
}


@pytest.mark.parametrize("case", STUCK)
@pytest.mark.parametrize("has_other_work", [False, True])
@pytest.mark.parametrize("client", [None, ClaudeCode, Codex, Gemini])
def test_a_stuck_agent_is_noticed_live_and_in_a_transcript(home, user, case, has_other_work, client):
    times, name, arguments_of, text, seconds, severities = STUCK[case]
    calls = []
    for number in range(times):
        calls.append((name, arguments_of(number), text, name != "search_files", seconds))
        if has_other_work or case == "between other calls":
            calls.append(("look", {"at": number}, "fine", False, 1))
    if client:
        transcript = client(user)
        for call in calls:
            transcript.wait(3).call(*call)
        transcript.save()
        assert invoke("import").exit_code == 0
        events = recorded(home)
    else:
        events = (talk := Talk()).events
        for name, arguments, text, is_error, seconds in calls:
            talk.wait(3)
            call = talk.call(name, **arguments)
            talk.wait(seconds)
            call.fails(text) if is_error else call.returns(text)

    assert events.findings(anomaly="loop").values("severity") == severities


def test_the_calls_of_an_imported_turn_are_one_attempt(talk):
    for number in range(9):
        call = talk.call("get_label", name=number)
        talk.session.open_calls[0].turn = f"turn {number // 3}"
        call.fails("Label not found")

    assert talk.events.findings().values("rule", "count", "step") == [("same_error", 3, 7)]


@pytest.mark.parametrize(
    ("name", "answer", "blocks", "pause"),
    [
        ("job_status", "running", 0, 3),
        ("get_export", '{"state": "IN_PROGRESS", "log": "%s"}' % ("x" * 400), 0, 3),
        ("job_status", "step two", 0, 3),
        ("get_video", '{"status": "generating"}', 0, 3),
        ("get_checks", '[{"status": "completed", "log": "%s"}, {"status": "queued"}]' % ("x" * 400), 0, 3),
        ("read_process_output", "(No output)", 0, 3),
        ("wait_for_change", "no change", 25, 0),
        ("get_updates", "No new messages", 100, 0),
    ],
)
def test_a_poll_warns_only_when_it_has_gone_on_unreasonably_long(name, answer, blocks, pause):
    talk = Talk(hung_after=1000)

    def poll_until(seconds):
        while talk.now < seconds:
            call = talk.call(name, job=7)
            talk.wait(blocks)
            call.returns(answer)
            talk.wait(pause)

    poll_until(700)
    assert talk.events.alarms() == []
    poll_until(1500)
    assert [alarm["rule"] for alarm in talk.events.alarms()] == ["same_call"]


def test_asking_after_a_finished_job_again_and_again_warns(talk):
    for _ in range(3):
        talk.call("job_status", job=7).returns("done")
        talk.wait(3)

    assert rules(talk) == [("warning", "same_call", 3)]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("press_key", {"key": "ArrowDown"}),
        ("computer", {"action": "scroll"}),
        ("computer", {"action": "wait"}),
        ("move", {"direction": "north"}),
        ("run_command", {"command": "sleep 5"}),
    ],
)
def test_taking_one_step_several_times_does_not_warn(talk, name, arguments):
    for _ in range(8):
        talk.call(name, **arguments).returns("ok")

    assert talk.events.alarms() == []


@pytest.mark.parametrize(
    ("name", "answer"),
    [("search", "Running shoes, $80"), ("get_weather", "Humidity 80%"), ("get_user", '{"id": 7, "request_id": "r#"}')],
)
def test_the_same_answer_warns_though_it_resembles_a_status_or_has_a_new_request_id(talk, name, answer):
    for number in range(3):
        talk.call(name).returns(answer.replace("#", str(number)))
        talk.wait(3)

    assert rules(talk) == [("warning", "same_call", 3)]


def test_fewer_failing_tests_after_each_edit_do_not_warn(talk):
    for failing in range(10, 0, -1):
        talk.call("edit", text=failing).returns()
        talk.call("run_tests").fails(f"{failing} tests failed")

    assert talk.events.alarms() == []


@pytest.mark.parametrize(("ids", "warnings"), [([2, 2, 2, 2], 0), ([2, 3, 4, 5], 1)])
def test_stateless_clients_that_share_a_token_are_told_apart_by_their_ids(talk, ids, warnings):
    origin = Origin("shared", "proxy", "http")
    talk.session = Session(talk.server, origin, Loops(talk.server, origin), talk.at)
    for request_id in ids:
        talk.call("whoami", request_id=request_id).returns("the shop")

    assert len(talk.events.alarms()) == warnings


def test_a_call_that_keeps_failing_is_no_poll(talk):
    for _ in range(16):
        talk.call("get_export", job=7).fails("The export is not ready yet")
        talk.wait(3)

    assert rules(talk) == [("info", "same_call", 3), ("warning", "same_call", 12)]


def test_a_model_that_cannot_get_a_call_right_is_stuck_whatever_the_errors(talk):
    for number, text in enumerate(["Sheet not found", "Invalid range", "The cell is locked", "Too many rows"]):
        talk.wait(5)
        talk.call("write", n=number).fails(text)

    assert rules(talk) == [("warning", "keeps_failing", 4)]


def test_one_search_again_and_again_warns_though_other_work_comes_between(talk):
    for number in range(6):
        talk.call("search", q="tea").returns("three shops")
        talk.call("open", page=number).returns()

    assert rules(talk) == [("info", "same_call", 3), ("warning", "same_call", 6)]


def test_looking_for_many_files_at_once_is_no_loop(talk):
    for number in range(40):
        talk.call("read_file", path=f"/src/{number}.py").fails(f"No such file: /src/{number}.py")

    assert talk.events.alarms() == []


def test_sub_agents_that_make_the_same_call_are_no_loop(talk):
    slow = talk.call("build")
    for _ in range(5):
        talk.wait(2)
        call = talk.call("get_docs")
        talk.wait(0.1)
        call.returns("the manual")
    slow.returns()

    assert talk.events.alarms() == []


def test_sub_agents_that_their_client_names_are_no_loop(talk):
    for thread in "abcde":
        talk.ask("tools/call", {"name": "docs", "_meta": {"x-codex-turn-metadata": {"thread_id": thread}}}).returns()

    assert loops(talk) == []


def test_an_apps_panel_may_poll_a_tool_that_no_model_sees(talk):
    talk.lists(tool("refresh") | {"_meta": {"ui": {"visibility": ["app"]}}})
    for _ in range(9):
        talk.call("refresh").returns("four cards")

    assert loops(talk) == []


@pytest.mark.parametrize(("faults", "warnings"), [([3] * 6, 1), ([6, 5, 4, 3, 2, 1], 0)])
def test_a_check_that_gives_one_verdict_after_each_change_is_a_loop(talk, faults, warnings):
    for draft, count in enumerate(faults):
        talk.wait(10)
        talk.call("validate_flow", draft=draft).returns(f'{{"valid": false, "errors": {list(range(count))}}}')

    assert len(talk.events.alarms()) == warnings
