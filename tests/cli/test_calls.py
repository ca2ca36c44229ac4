"""Who called: `calls`, `report --by`, and the filters that every view takes."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from mcpsight.hashing import hashed_user
from mcpsight.log.home import hash_key
from mcpsight.query.selection import Selection
from programs import answer, invoke
from recordings import Session

START = 1_800_000_000
PROD, TEST = {"env": "prod"}, {"env": "test", "a/b~c": "odd"}


@pytest.fixture
def team(home):
    """Ada's token has expired. Bob and Cy both meet an outage. One call says nothing of its caller."""
    session = Session(home, START)
    session.handshake(client="cursor")
    session.calls(1, seconds=1)
    for number in range(3):
        session.by("ada", "acme", tags=PROD).call("query_db", n=number).fails("The token has expired")
        session.by("bob", "acme", tags=PROD).calls(1, seconds=1)
    session.by("bob", "acme", tags=PROD).call("search", n=1).fails("503 Service Unavailable")
    session.by("cy", "initech", tags=TEST).wait(1)
    session.call("search", n=2).fails("503 Service Unavailable")
    session.wait(1)
    session.call("search", n=3).cancel()
    session.call("search", n=4)
    return session.save()


def users(*arguments):
    return [event.get("user") for event in answer("calls", *arguments)]


def test_its_json_is_the_recorded_end_events_newest_first(team):
    assert answer("calls") == team.events.ends()[::-1]
    assert answer("calls", "--limit", 3) == team.events.ends()[:-4:-1]
    assert answer("calls", "--outcome", "unended") == team.events[-1:]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["TOKEN has"], ["ada"] * 3),
        (["unavailable", "--tenant", "acme"], ["bob"]),
        (["--failed", "--tag", "env=test"], ["cy"]),
        (["--tag", "env=test", "--tag", "a/b~c=odd"], ["cy"] * 2),
        (["--tag", "env=prod", "--tag", "a/b~c=odd"], []),
        (["--user", "bob", "--client", "cursor", "--outcome", "ok"], ["bob"] * 3),
        (["--outcome", "CANCELLED"], ["cy"]),
        (["%"], []),
        (["tool_error"], []),
        (["{calls}' OR 1=1 --", "--user", "«a b c»"], []),
    ],
)
def test_each_filter_finds_its_calls(team, arguments, expected):
    assert users(*arguments) == expected


def test_a_short_list_says_that_it_is_cut_and_leads_to_a_chain(team):
    done = invoke("calls", "--limit", 2)
    suggested = done.stderr.split()

    assert (done.stdout.count("user cy, tenant initech, client cursor"), "newest 2 calls" in done.stderr) == (2, True)
    assert "cancelled  this call" in invoke(*suggested[suggested.index("chains") :]).stdout


def test_with_no_match_it_says_so_on_stderr(home):
    assert "mcpsight wrap" in invoke("calls").stderr
    Session(home).calls(1).save()

    done = invoke("calls", "nothing")
    assert (done.exit_code, done.stdout, "No calls match" in done.stderr, users("nothing")) == (0, "", True, [])


def test_every_view_takes_the_same_filters(team):
    assert [answer("report", "--user", name)["calls"] for name in ("ada", "bob", "nobody")] == [3, 4, 0]
    assert [len(answer("chains", "--tenant", name)) for name in ("acme", "nobody")] == [1, 0]


@pytest.mark.parametrize("key_is_in", ["the home", "the config", "a named home"])
def test_a_name_matches_its_hash(home, tmp_path, key_is_in):
    folder = tmp_path / "other" if key_is_in == "a named home" else home
    secret = "a secret of some length" if key_is_in == "the config" else None
    hashed = hashed_user(hash_key(folder, secret), "ada")
    Session(folder).by(hashed).calls(2).by("ada").calls(1).by("bob").calls(1).save()
    (folder / "config.toml").write_text(f'hash_key = "{secret}"' if secret else "")
    source = ["--from", folder / "logs"] * (folder != home)

    assert users("--user", "ada", *source) == ["ada", hashed, hashed]
    assert users("--user", hashed, *source) == [hashed] * 2
    assert (folder / "hash.key").exists() != bool(secret)


def test_a_call_of_an_earlier_release_has_its_sessions_client(home):
    session = Session(home)
    session.handshake(client="cursor")
    for event in session.calls(2).events.where(event="call"):
        del event["client"]
    session.save()

    assert len(answer("calls", "--client", "cursor")) == 2


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("user", [("bob", 4, 1), ("ada", 3, 3), ("cy", 2, 1), (None, 1, 0)]),
        ("tenant", [("acme", 7, 4), ("initech", 2, 1), (None, 1, 0)]),
        ("client", [("cursor", 10, 5)]),
        ("env", [("prod", 7, 4), ("test", 2, 1), (None, 1, 0)]),
    ],
)
def test_a_report_by_caller_adds_up_to_its_totals(team, by, expected):
    found = answer("report", "--by", by)

    assert [(row["name"], row["calls"], row["errors"]) for row in found["by"]] == expected
    assert (found["calls"], found["errors"]) == (10, 5)
    assert f"{expected[0][0]} {expected[0][1]} " in " ".join(invoke("report", "--by", by).stdout.split())


def test_an_unknown_tag_gets_the_known_ones(team):
    assert "user, tenant, client, a/b~c, env" in invoke("report", "--by", "users").stderr


@pytest.mark.parametrize("filters", [[], ["--tenant", "acme"]])
def test_one_users_trouble_is_told_apart_from_everybodys(team, filters):
    team.by("bob", "acme").call("search", n=5).fails("503 Service Unavailable")
    team.by("ada", "acme").calls(1, "search").save()

    own, shared = answer("report", *filters)["failures"]
    assert (own["users"], own["only_user"], shared["only_user"]) == (1, "ada", None)
    assert (shared["users"], shared["tenants"]) == ((1, 1) if filters else (2, 2))
    assert invoke("report", *filters).stdout.count("Only one user, ada, gets this error") == 1


def test_a_user_who_was_alone_in_an_outage_is_not_singled_out(home):
    Session(home, START).by("bob").calls(5).save()
    Session(home, START + 3600).by("ada").calls(5, failures=5).save()

    assert [(group["users"], group["only_user"]) for group in answer("report")["failures"]] == [(1, None)]


def test_callers_stay_text(home):
    name = "\x1b[2J[bold]\u202e"
    session = Session(home).by("ada").calls(2, failures=2)
    for event in session.events.where(event="call"):
        event |= {"user": name, "tenant": name, "client": name, "tags": {name: name}}
    session.by("bob").calls(1).save()

    for command in (["calls"], ["report"], ["report", "--by", name], ["chains", session.chain_id]):
        text = invoke(*command).stdout
        assert (set(text) & set("\x1b\u202e"), "[bold]" in text) == (set(), True)
    assert json.loads(invoke("calls", "--json", "--user", name).stdout)[0]["user"] == name


def test_a_time_of_day_is_the_latest_such_time(home):
    now = datetime.now(UTC).astimezone()
    for hours in (1, 3, 25):
        Session(home, time.time() - hours * 3600).by(str(hours)).calls(1).save()

    def ago(hours):
        return f"{(now - timedelta(hours=hours)).astimezone():%H:%M}"

    assert users("--since", ago(2)) == ["1"]
    assert users("--since", ago(4), "--until", ago(2)) == ["3"]
    assert users("--since", ago(-2)) == ["1", "3"]


def test_a_period_may_cross_midnight_or_name_its_day():
    night = Selection.parse("2026-03-01T23:50", "0:10")
    day = Selection.parse("Yesterday", "today")

    assert night.until - night.since == timedelta(minutes=20)
    assert [f"{end.astimezone():%H:%M}" for end in (day.since, day.until)] == ["00:00"] * 2
    assert Selection.parse("yesterday 8:38", "9:00").until.astimezone().date() == day.since.astimezone().date()


@pytest.mark.parametrize(
    "arguments", [["--since", "25:00"], ["--since", "yesterday 3"], ["--until", "8:5"], ["--tag", "env"]]
)
def test_a_bad_filter_gets_one_line(arguments):
    done = invoke("calls", *arguments)

    assert (done.exit_code, done.stderr.count("\n"), "such as" in done.stderr) == (2, 1, True)
