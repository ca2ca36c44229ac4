import pytest

from mcpsight.record.detectors.crash import exception_in

PYTHON = 'Traceback (most recent call last):\n  File "s.py", line 1\n    raise X\nshop.OutOfStock: no Margarethe\n'


def test_a_crash_names_the_exception_and_the_calls_lost(talk):
    talk.call("reserve", who="Margarethe")
    talk.call("export")
    talk.die(3, PYTHON)

    finding = talk.events.findings().only
    assert (finding["severity"], finding["exit_code"], finding["calls_lost"]) == ("critical", 3, 2)
    assert finding["error_message"] == "shop.OutOfStock: no ***"
    assert "status 3 on OutOfStock" in finding["summary"]
    assert "2 calls were lost: reserve, export" in finding["summary"]


@pytest.mark.parametrize(("code", "open_calls", "crashes"), [(0, 0, 0), (0, 1, 1), (1, 0, 1)])
def test_a_crash_is_a_failure_or_an_exit_with_calls_open(talk, code, open_calls, crashes):
    for _ in range(open_calls):
        talk.call("a")
    talk.die(code)

    assert len(talk.events.findings(anomaly="crash")) == crashes


@pytest.mark.parametrize("code", [0, 1, 143])
def test_a_shutdown_after_the_client_left_is_no_crash(talk, code):
    talk.call("a")
    talk.leave(code)

    assert talk.events.findings() == []


def test_an_old_exception_is_not_blamed_for_a_kill(talk):
    talk.die(137, PYTHON)

    finding = talk.events.findings().only
    assert "killed by SIGKILL" in finding["summary"]
    assert "error_type" not in finding


@pytest.mark.parametrize(
    ("stderr", "name"),
    [
        (PYTHON + "shutting down\n", "OutOfStock"),
        (
            "  + Exception Group Traceback (most recent call last):\n  |   File x\n  | ExceptionGroup: two\n"
            "  +-+---------------- 1 ----------------\n    | Traceback (most recent call last):\n    |   File x\n"
            "    | KeyError: 'a'\n    +------------------------------------\n",
            "KeyError",
        ),
        ("s.js:1\n  x.y\n    ^\n\n\x1b[31mTypeError: x is null\x1b[0m\n    at s.js:1\n\nNode.js v22\n", "TypeError"),
        ("Error [ERR_MODULE_NOT_FOUND]: Cannot find package\n    at x\n", "Error"),
        ('Exception in thread "main" java.lang.IllegalStateException: no\n\tat Main\n', "IllegalStateException"),
        ("panic: runtime error: index out of range\n\ngoroutine 1 [running]:\n", "panic"),
        ("thread 'main' panicked at src/main.rs:2:5:\nboom\n", "panic"),
        ("listening\nuser Margarethe logged in\n", None),
    ],
)
def test_the_exception_is_found_in_each_languages_last_words(stderr, name):
    assert exception_in(stderr)[0] == name


@pytest.mark.parametrize(
    ("stderr", "kept"),
    [
        ("starting\nERROR: you are not logged in\n", "ERROR: you are not logged in"),
        ("fatal: cannot read /Users/jo/.acme for Lindqvist\nbye\n", "fatal: cannot read *** for ***"),
        ("Set ACME_API_KEY and run it again\n", "Set ACME_API_KEY and run it again"),
        ("loaded Vantongeren, 47\n", "loaded ***, ***"),
    ],
)
def test_a_crash_keeps_the_servers_last_words_masked(talk, stderr, kept):
    talk.call("find", name="Lindqvist").returns()
    talk.die(1, stderr)

    assert talk.events.findings().only["error_message"] == kept


def test_an_older_server_that_exits_on_the_discover_probe_has_not_crashed(talk):
    talk.ask("server/discover")
    talk.die(1, "ValidationError: unknown method\n")

    assert talk.events.findings() == []
    assert not talk.events.where(event="rpc").only["is_error"]


def test_a_server_that_exits_on_the_handshake_after_the_probe_has_crashed(talk):
    talk.ask("server/discover").error(-32601)
    talk.ask("initialize")
    talk.die(1)

    assert talk.events.findings().values("anomaly", "severity") == [("crash", "critical")]
