"""`watch --loki`, against a real Loki."""

import base64
import json
import time
from datetime import datetime
from itertools import count

import pytest
import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from from_loki import Watcher
from mcpsight.backends.api import ServiceError
from mcpsight.backends.loki import NANOSECONDS, Loki, Row
from mcpsight.events import HeartbeatEvent, Moment
from mcpsight.settings import Settings
from mcpsight.watch.loki.source import source
from programs import ROOT, everything_in, free_port, invoke, until
from recordings import Session
from services import service, watching
from stack.local import LocalStack

pytestmark = pytest.mark.posix
START = int(time.time()) - 3 * 3600
_jobs = count()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("loki")) as stack:
        yield stack.start("loki")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """Has tenants, and gives 100 lines at a time."""
    config = yaml.safe_load((ROOT / "loki/config.yaml").read_text()) | {"auth_enabled": True}
    config["limits_config"]["max_entries_limit_per_query"] = 100
    with LocalStack(tmp_path_factory.mktemp("theirs")) as stack:
        (stack.folder / "theirs.yaml").write_text(yaml.safe_dump(config))
        stack.start_loki("-memberlist.bind-addr=127.0.0.1", config=stack.folder / "theirs.yaml")
        yield stack


class Job:
    """One test's own streams."""

    def __init__(self, url, home):
        self.url, self.home, self.name = url, home, f"job{next(_jobs)}"
        self.selector, self.complaints = f'{{job="{self.name}"}}', []

    def ship(self, events, host="local", filename="today"):
        labels = {"job": self.name, "host": host, "filename": filename}
        rows = [
            Row(
                round(datetime.fromisoformat(event["timestamp"]).timestamp() * 1e6) * 1000,
                json.dumps(event),
                labels | {name: event[name] for name in ("event", "direction") if name in event},
                {},
            )
            for event in events
        ]
        Loki(self.url).push(rows)

    def watcher(self, at=0):
        return Watcher(self.url, self.selector, Settings(self.home), START + at, self.complaints.append)


@pytest.fixture
def job(stack, home):
    return Job(stack.url("loki"), home)


def seconds(first, last, step=5):
    return range(START + first, START + last + 1, step)


def calls(at, number, failures=0, server="shop"):
    return Session(None, START + at, server=server).calls(number, failures=failures).events.ends()


def beats(first, last, server="local", tap="shipper", start=START):
    about = {"v": 1, "event": "heartbeat", "server": server, "instance": server, "tap": tap, "interval_s": 30}
    return [about | {"timestamp": Moment(start + at, 0).timestamp, "phase": "alive"} for at in range(first, last, 30)]


def crash(at):
    session = Session(None, START + at)
    session.handshake()
    session.call("query_db")
    session.die()
    return session.events.findings()


def told(played):
    return [(at - START, notice.status, notice.rule) for at, notice in played]


def kinds(played):
    return [(status, rule) for _, status, rule in told(played)]


@pytest.mark.slow
def test_the_calls_of_every_host_count_together_and_once_though_shipped_again(job):
    here, there = calls(21, 6, failures=6), calls(22, 14, failures=2)
    job.ship(here)
    job.ship(here, filename="the audit's copy")
    job.ship(there, host="far")
    watcher = job.watcher()

    assert told(watcher.play(seconds(0, 100), late_by=0)) == [(25, "warning", "error_rate")]
    assert [alert.value for alert in watcher.incidents.firing()] == [8 / 20]


@pytest.mark.slow
@pytest.mark.parametrize(("late", "within"), [(5, 5), (100, 20), (200, 20)])
def test_calls_that_come_late_are_found(job, late, within):
    job.ship(calls(0, 1))
    watcher = job.watcher()
    watcher.play(seconds(0, 400, 50))
    job.ship(calls(400 - late, 20, failures=20), host="far")

    assert kinds(watcher.play(seconds(405, 400 + within))) == [("warning", "error_rate")]


@pytest.mark.slow
def test_a_crash_that_comes_hours_late_or_while_watch_is_stopped_is_told_once(job):
    job.ship(calls(0, 1) + crash(-100))
    watcher = job.watcher()
    assert watcher.play([START, START + 7200]) == []
    job.ship(crash(60), host="far")
    assert kinds(watcher.play(seconds(7205, 7300))) == [("critical", "crash")]
    job.ship(crash(7000), host="farther")

    assert kinds(job.watcher(8000).play(seconds(8000, 8060))) == [("critical", "crash")]
    assert job.watcher(9000).play(seconds(9000, 9060)) == []


@pytest.mark.slow
def test_a_restart_reads_an_hour_keeps_the_alert_and_its_figure_and_repeats_nothing(job):
    for hours in range(2, 24):
        job.ship(calls(-hours * 3600, 50), filename=str(hours))
    job.ship(calls(10, 20, failures=10))
    first = job.watcher()
    assert kinds(first.play(seconds(0, 30), late_by=0)) == [("warning", "error_rate")]
    job.ship(calls(40, 20))

    second = job.watcher(60)
    assert second.play(seconds(60, 60)) == []
    assert (first.reader.status.lines_read > 1100, second.reader.status.lines_read) == (True, 40)
    assert [alert.value for alert in second.incidents.firing()] == [10 / 40]


@pytest.mark.slow
def test_a_line_is_read_under_thirty_times(job):
    job.ship(calls(100, 50))
    watcher = job.watcher()

    watcher.play([*seconds(0, 420), *seconds(480, 5000, 120)], late_by=0)

    assert 1 < watcher.reader.status.lines_read / 50 < 30


@pytest.mark.slow
def test_while_loki_cannot_be_read_nothing_resolves_and_one_message_says_so(job):
    job.ship(calls(10, 20, failures=20) + beats(0, 5000, "shop", "instrument"))
    watcher = job.watcher()
    watcher.play(seconds(0, 30), late_by=0)
    watcher.loki.url = nowhere = f"http://127.0.0.1:{free_port()}"
    assert told(watcher.play(seconds(40, 2000, 20))) == [(100, "critical", "alerts_blind")]

    watcher = job.watcher(2000)
    watcher.loki.url = nowhere
    assert watcher.play(seconds(2000, 4000, 20)) == []
    assert [alert.rule for alert in watcher.incidents.firing()] == ["error_rate"]
    assert (watcher.reader.status.blind, watcher.reader.status.judged) == ("loki_unreadable", START + 30)

    watcher.loki.url = job.url
    after = kinds(watcher.play(seconds(4020, 4200), late_by=0))
    assert sorted(after) == [("expired", "error_rate"), ("resolved", "alerts_blind")]


@pytest.mark.slow
@pytest.mark.parametrize("witness", [("local", "shipper"), ("billing", "instrument")])
def test_while_loki_gets_nothing_no_server_is_down_and_nothing_resolves(job, witness):
    def traffic(first, last):
        failures = [end for at in range(first + 10, last, 60) for end in calls(at, 20, failures=20)]
        return failures + beats(first, last, "shop", "instrument") + beats(first + 20, last, *witness)

    job.ship(traffic(0, 120))
    job.ship([finding | {"severity": "info"} for finding in crash(-7200)], filename="earlier")
    watcher = job.watcher()
    played = watcher.play(seconds(0, 900), late_by=0)
    assert kinds(played) == [("warning", "error_rate"), ("critical", "alerts_blind")]
    assert (played[1][0] - START <= 110 + 120, "shop" in played[1][1].text) == (True, True)

    watcher = job.watcher(900)
    assert watcher.play(seconds(900, 1200, 20)) == []
    job.ship(traffic(120, 1400))
    assert kinds(watcher.play(seconds(1205, 1400), late_by=0)) == [("resolved", "alerts_blind")]


@pytest.mark.slow
def test_after_an_outage_of_loki_no_verdict_comes_before_the_shippers_backlog(job):
    def traffic(first, last):
        return [end for at in range(first + 10, last, 30) for end in calls(at, 20, failures=20)] + beats(first, last)

    job.ship(traffic(0, 90))
    watcher = job.watcher()
    watcher.play(seconds(0, 60), late_by=0)
    watcher.loki.url = f"http://127.0.0.1:{free_port()}"
    watcher.play(seconds(65, 900, 60))
    watcher.loki.url = job.url

    assert watcher.play(seconds(900, 1100)) == []
    job.ship(traffic(90, 1300))
    assert kinds(watcher.play(seconds(1105, 1300), late_by=0)) == [("resolved", "alerts_blind")]


@pytest.mark.slow
@pytest.mark.parametrize("witness", ["a shipper", "other output", "none"])
def test_a_silent_server_is_down_unless_everything_fell_silent_with_it(job, witness):
    dead = ["shop", "billing"] if witness != "none" else ["shop"]
    job.ship([beat for server in dead for beat in beats(0, 100, server, "instrument")])
    if witness == "a shipper":
        job.ship(beats(0, 400))
    elif witness == "other output":
        Loki(job.url).push([Row(at * NANOSECONDS, "GET /", {"job": job.name}, {}) for at in seconds(0, 400, 10)])

    played = job.watcher().play(seconds(0, 300), late_by=0)

    assert kinds(played) == [("critical", "server_down")] * len(dead)


@pytest.mark.slow
def test_a_query_that_takes_loki_too_long_is_asked_in_pieces(job, monkeypatch):
    def gives_up(loki, query, start, end, *more, ask=Loki._query):
        if "timestamp" in query and start < (START - 100) * NANOSECONDS < end and end - start > 900 * NANOSECONDS:
            raise ServiceError("Loki answered 504.")
        return ask(loki, query, start, end, *more)

    monkeypatch.setattr(Loki, "_query", gives_up)
    job.ship(calls(-100, 20, failures=20))

    assert kinds(job.watcher().play(seconds(0, 55))) == [("warning", "error_rate")]


@pytest.mark.slow
def test_a_selector_that_matches_nothing_is_not_health(job):
    watcher = job.watcher()

    ((_, notice),) = watcher.play(seconds(0, 120))

    assert (notice.rule, job.selector in notice.text, watcher.reader.status.judged) == ("alerts_blind", True, None)


@pytest.mark.slow
def test_any_number_of_lines_in_one_nanosecond_are_read_within_a_low_limit(theirs):
    loki, at = Loki(theirs.url("loki"), headers={"X-Scope-OrgID": "crowd"}), START * NANOSECONDS
    crowd = [f'{{"a": "{"x" * (n % 7)}\\"`}}}} 한 {n}"}}' for n in range(450)]
    rows = [Row(at + 1, line, {"job": "crowd", "part": str(n % 3)}, {}) for n, line in enumerate(crowd)]
    rows += [Row(at + 1, "the same", {"job": "crowd", "copy": str(n)}, {}) for n in range(120)]
    rows += [Row(at + n, f"line {n}", {"job": "crowd"}, {}) for n in range(300)]
    loki.push(rows)

    found = loki.rows('{job="crowd"}', START, START + 1)

    assert sorted(row.line for row in found) == sorted({row.line for row in rows})
    assert {name for row in found for name in row.labels} == {"job", "part", "copy"}


def gauges(port):
    text = requests.get(f"http://127.0.0.1:{port}/metrics").text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def alerts(port):
    return [sample for sample in gauges(port) if sample.name == "mcpsight_alert"]


@pytest.mark.slow
def test_one_tenants_pod_logs_become_gauges_and_an_edit_of_the_limits_applies(theirs, home, tmp_path):
    def pods_print(tenant, server):
        events = Session(None, server=server).by("ada@example.org", "acme").calls(400, failures=140).events
        lines = [f"2027-01-02T10:00:00Z stdout F {json.dumps(event, separators=(',', ':'))}" for event in events]
        lines += ["Listening", '{"timestamp": "2027-01-02T10:00:00Z", "message": "hi", "tool_name": "query_db"}']
        rows = [Row(time.time_ns(), line, {"namespace": "prod"}, {}) for line in lines]
        Loki(theirs.url("loki"), headers={"X-Scope-OrgID": tenant}).push(rows)

    port, limits = free_port(), tmp_path / "thresholds.toml"
    limits.write_text('alert_window = "1m"')
    flags = ["--loki", theirs.url("loki") + "/loki/api/v1/push", "--loki-tenant=ours", f"--config={limits}"]
    with watching(tmp_path, *flags, '--loki-selector={namespace="prod"}', f"--listen=127.0.0.1:{port}") as watch:
        pods_print("others", "billing")
        pods_print("ours", "shop")
        (alert,) = until(lambda: [each for each in alerts(port) if each.value == 0.35])
        limits.write_text('alert_window = "1m"\nalert_error_rate = 0.5')
        until(lambda: [(each.labels, each.value) for each in alerts(port)] == [(alert.labels, 0)])

    assert alert.labels.items() >= {"rule": "error_rate", "server": "shop", "tool_name": "query_db"}.items()
    assert "ada" not in str(alert.labels)
    assert all(not line.startswith(" ") for line in watch.output().splitlines())


@pytest.mark.slow
def test_through_promtail_and_a_restart_of_loki(tmp_path, home):
    port = free_port()

    def knows():
        return next(sample.value for sample in gauges(port) if sample.name == "mcpsight_evaluator_knows")

    with LocalStack(tmp_path) as stack, service() as slack:
        (stack.logs / "host").rmdir()
        (stack.logs / "host").symlink_to(tmp_path / "recorder/logs")
        Session(tmp_path / "recorder").calls(20, "first", failures=20).save()
        stack.start("loki", "promtail")
        flags = ["--loki", stack.url("loki"), f"--metrics-port={port}", f"--slack-webhook={slack.url}"]
        with watching(tmp_path, *flags):
            until(lambda: slack.accepted and alerts(port))
            stack.kill("loki")
            until(lambda: not knows())
            assert [alert.value for alert in alerts(port)] == [1]
            Session(tmp_path / "recorder").calls(20, "second", failures=20).save()
            stack.start("loki")
            until(lambda: knows() and len(alerts(port)) == 2 and "second" in "".join(slack.texts()), 120)

    assert ["first" in text for text in slack.texts() if "Tool is failing" in text] == [True, False]


@pytest.mark.parametrize("way", ["url", "variable", "file"])
def test_a_password_is_sent_and_never_shown(tmp_path, monkeypatch, way):
    def echoes(request):
        return 502, {}, f"No upstream for {request.headers['Authorization']} s3cr3t/한".encode()

    (tmp_path / "password").write_text("s3cr3t/한\r\n", "utf-8-sig")
    monkeypatch.setenv("MCPSIGHT_LOKI_PASSWORD", "s3cr3t/한" if way == "variable" else "")
    with service() as gateway:
        gateway.usually = echoes
        url = gateway.url.replace("//", "//me:s3cr3t%2F%ED%95%9C@") if way == "url" else gateway.url
        found = source(url, None, "ours", "me", tmp_path / "password" if way == "file" else None)
        with pytest.raises(ServiceError, match="answered 502") as refusal:
            found.loki.newest(found.selector, 0, 1)

    login = base64.b64encode("me:s3cr3t/한".encode()).decode()
    assert [gateway.tried[0].headers[name] for name in ("Authorization", "X-Scope-OrgID")] == [f"Basic {login}", "ours"]
    assert not any(secret in f"{refusal.value} {found.loki.url}" for secret in ("s3cr3t", login))


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--loki=me:s3cr3t@127.0.0.1:3100"], "must be a URL"),
        (["--loki=http://me:12/s3cr3t@127.0.0.1:3100"], "Percent-encode"),
        (["--loki=http://127.0.0.1:3100", "--loki-selector=job=mcp"], "LogQL"),
        (["--loki=http://127.0.0.1:3100", "--loki-password-file=missing"], "cannot read"),
        (["--loki-tenant=ours"], "Add --loki"),
        (["--config=missing.toml"], "is not a file"),
        (["--probe=http://127.0.0.1:8000/mcp?key=s3cr3t"], "SERVER=URL"),
    ],
)
def test_a_bad_option_gets_one_line_without_its_value(home, flags, advice):
    done = invoke("watch", *flags)

    assert (done.exit_code, done.stderr.count("\n"), advice in done.stderr) == (2, 1, True)
    assert "s3cr3t" not in done.stderr + everything_in(home)


@pytest.mark.slow
def test_a_probe_tells_of_an_outage_while_loki_cannot_be_read_and_resolves_nothing_else(job):
    job.ship(calls(10, 20, failures=20))
    watcher = job.watcher()
    watcher.play(seconds(0, 30), late_by=0)
    watcher.loki.url = f"http://127.0.0.1:{free_port()}"
    played = []

    for at in range(600, 1200, 10):
        about = {"phase": "failing", "reason": "unreachable"} if at < 900 else {"phase": "alive"}
        stamp = Moment(START + at, 0).timestamp
        watcher.reader.take_from_probe(
            [HeartbeatEvent(1, stamp, "till", instance="a", interval_s=30, tap="probe", **about)]
        )
        played += watcher.play([START + at])

    assert kinds(played) == [("critical", "alerts_blind"), ("critical", "server_down"), ("resolved", "server_down")]
