"""The files in chains/, and /metrics."""

import json
import stat
import time
from collections import Counter

import pytest
import requests

from conversation import tool
from mcpsight.record.protocol.identity import PROBE_CLIENT
from mcpsight.settings import Settings
from mcpsight.watch.base import Reader
from mcpsight.watch.chain_files import ChainFiles
from mcpsight.watch.file_metrics import FileMetrics
from programs import answer, free_port, invoke, until
from recordings import Session
from services import catch_up, watching

START = time.time() - 20_000


def run(kind, home, at):
    """Each run is a restart."""
    sink = kind(Settings(home), pytest.fail)
    catch_up(Reader(sink), START + at)
    sink.save()
    return sink


def written(home, at):
    run(ChainFiles, home, at)
    return {file.stem: json.loads(file.read_text()) for file in home.glob("chains/*")}


@pytest.mark.posix
def test_a_failed_chain_is_written_once_it_has_finished(home):
    Session(home, START).calls(3).save()
    session = Session(home, START).calls(1, "search").calls(1, failures=1)
    slow = session.call("slow")
    session.save()
    assert written(home, 100) == {}
    session.now += 100
    slow.returns()
    session.save()
    assert written(home, 120) == {}

    (told,) = written(home, 140).values()
    assert told.items() < answer("chains", session.chain_id).items()
    assert (told["summary"]["failed_steps"], len(told["steps"])) == ([2], 3)
    assert stat.S_IMODE(next(home.glob("chains/*")).stat().st_mode) == 0o600


@pytest.mark.parametrize(("end", "at"), [("leave", 1), ("die", 1), (None, 3700)])
def test_a_chain_also_finishes_with_its_session_or_its_recorder(home, end, at):
    session = Session(home, START).calls(1, failures=1)
    session.call("open")
    if end:
        getattr(session, end)()
    session.save()

    assert written(home, at)[session.chain_id]["summary"]["steps"] == 2


def test_a_chain_that_goes_on_after_all_is_written_again(home):
    session = Session(home, START, chain_gap=600).calls(1, failures=1).save()
    written(home, 100)
    session.wait(200)
    session.calls(2).save()

    assert written(home, 300)[session.chain_id]["summary"]["steps"] == 3


def test_an_id_cannot_name_a_file_elsewhere(home):
    session = Session(home, START).calls(1, failures=1)
    for event in session.events:
        event["chain_id"] = "../config"
    session.save()

    assert [told["chain_id"] for told in written(home, 100).values()] == ["../config"]


def totals(home, at, name):
    families = run(FileMetrics, home, at).metrics.registry.collect()
    found = Counter()
    for sample in (sample for family in families for sample in family.samples if sample.name == name):
        found[sample.labels.get("outcome") or sample.labels.get("le") or sample.labels["server"]] += sample.value
    return +found


def test_counts_go_on_across_restarts_and_pruning(home):
    Session(home, START - 5 * 86400).calls(10, failures=3, seconds=0.1).save()
    assert totals(home, 0, "mcp_tool_calls_total") == {"ok": 7, "tool_error": 3}
    next(home.glob("logs/*")).unlink()
    Session(home, START).calls(5, seconds=3).save()

    assert totals(home, 9, "mcp_tool_calls_total") == {"ok": 12, "tool_error": 3}
    buckets = totals(home, 9, "mcp_server_operation_duration_seconds_bucket")
    assert [buckets[bound] for bound in ("0.05", "0.1", "2.0", "5.0", "+Inf")] == [0, 10, 10, 15, 15]
    assert totals(home, 9, "mcp_server_operation_duration_seconds_sum") == {"shop": pytest.approx(16)}


def test_the_calls_of_a_killed_recorder_do_not_stay_in_flight(home):
    session = Session(home, START).calls(2)
    session.call("open")
    session.save()

    assert totals(home, 5, "mcp_tool_calls_in_flight") == {"shop": 1}
    assert totals(home, 3700, "mcp_tool_calls_in_flight") == {}


@pytest.mark.slow
def test_metrics_are_served_to_this_machine_only(home, tmp_path):
    Session(home).loops().save()
    url = f"http://127.0.0.1:{free_port()}/metrics"

    with watching(tmp_path, "--metrics-port", url.split(":")[2].split("/")[0]):
        until(lambda: requests.get(url).ok)
        assert 'mcp_anomalies_total{anomaly="loop",server="shop",severity="warning"} 1.0' in requests.get(url).text
        assert requests.get(url, headers={"Host": "rebound.example"}).status_code == 421
        assert requests.get(url, headers={"X-Forwarded-For": "203.0.113.7"}).status_code == 403


def test_chain_files_take_a_small_share_of_the_disk_and_the_newest_are_kept(home):
    (home / "chains").mkdir(parents=True)
    (home / "chains/of-an-older-version.json").write_text("{}")
    chains = []
    for at in (0, 5000):
        chains += [Session(home, START + at + n).calls(5, failures=1).save().chain_id for n in range(150)]
        kept = written(home, at + 1000).keys() - {"of-an-older-version"}

    assert 20 < len(kept) < 150
    assert kept == set(chains[-len(kept) :])
    assert sum(file.stat().st_size for file in home.glob("chains/*")) < 2**20
    assert (home / "chains/of-an-older-version.json").exists()


def test_a_chain_that_was_followed_from_its_start_is_told_alike_with_no_index(home):
    session = Session(home, START).calls(2).loops().save()

    (told,) = written(home, 100).values()

    assert not (home / "index").exists()
    assert told.items() < answer("chains", session.chain_id).items()
    assert told["steps"][-1]["findings"]


@pytest.mark.parametrize("age", ["30", '"6m"'])
def test_keep_refuses_an_age_that_was_meant_as_days_or_months(home, age):
    Session(home, time.time() - 9 * 86400).calls(1).save()
    (home / "config.toml").write_text(f"keep = {age}")

    done = invoke("watch")

    assert (done.exit_code, "such as 30d" in done.stderr, len(list(home.glob("logs/*")))) == (2, True, 1)


def test_a_probe_counts_in_no_metric(home):
    session = Session(home, START)
    session.handshake(client=PROBE_CLIENT)
    session.lists(tool("a"))
    session.save()

    assert totals(home, 9, "mcp_server_operation_duration_seconds_count") == {}


@pytest.mark.slow
def test_keep_prunes_what_is_older_and_names_it(home, tmp_path):
    for days in (9, 1):
        Session(home, time.time() - days * 86400).calls(1).save()
    old, recent = sorted(home.glob("logs/*"))

    with watching(tmp_path, "--keep", "7d") as watch:
        until(lambda: f"deleted {old}" in watch.output())

    assert (old.exists(), recent.exists()) == (False, True)
