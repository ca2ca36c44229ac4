import json
import shlex
import subprocess
import sys
from typing import get_args

import pytest

from mcpsight.events import Cause
from mcpsight.rules import RULES
from mcpsight.shop.traffic import write_history
from mcpsight.wording import in_words
from programs import ROOT, mcpsight, python_with_mcp_1, recorded

pytestmark = [pytest.mark.slow, pytest.mark.posix]

FINDINGS = {kind for rule in RULES for kind in rule.kinds}


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.delenv("MCPSIGHT_HOME")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def check_demo(command, folder):
    done = run(command, "demo", "--no-ui")

    (home,) = folder.glob("mcpsight-demo-*")
    events = recorded(home)
    # With the demo's short `hung_after`, a slow start is a hung request too.
    assert set(events.findings().values("anomaly")) | {"hung_request"} == FINDINGS
    assert all(in_words(kind) in done.stdout.lower() for kind in FINDINGS - {"hung_request"})
    assert events.ends().values("step", "is_error")[:5] == [(1, False), (2, False), (3, True), (4, False), (5, False)]
    assert {"unknown_tool", "invalid_arguments"} <= set(events.ends().values("error_type"))
    assert events.ends().where(outcome="unflagged_error").values("tool_name", "cause") == [("track_parcel", "denied")]
    assert len(set(events.ends().where(user=None).values("agent_id"))) == 1
    assert set(events.ends().where(server="checkout").values("user")) == {"ada", "eli", "gus"}
    assert ("23 calls" in done.stdout, "fetch_archive" in done.stdout, "render_pdf" in done.stdout) == (True,) * 3
    assert [outage["server"] for outage in json.loads(run(command, "report", home, "--json").stdout)["outages"]] == [
        "checkout"
    ]
    assert "went on without its result, for 2 more steps" in run(*shlex.split(done.stderr.splitlines()[-1])).stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_the_demo_shows_every_finding(source, elsewhere):
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", elsewhere, ROOT)
        (package,) = elsewhere.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", package)

    check_demo(elsewhere / "venv" / "bin" / "mcpsight", elsewhere)


def test_demo_traffic_has_a_flaky_tool_and_a_slow_one_in_short_chains_and_stops(tmp_path):
    assert mcpsight("demo-traffic", "--for", "17s", "--history", "1ms", "--home", tmp_path).returncode == 0

    found = json.loads(mcpsight("report", "--json", "--server", "demo", "--home", tmp_path).stdout)
    assert [row["tool_name"] for row in found["tools"] if row["errors"] > 0.1 * row["calls"]] == ["charge_card"]
    assert [row["tool_name"] for row in found["tools"] if row["p95_ms"] > 5000] == ["export_orders"]
    # Three users share the gateway, so by chance one may fail three times in a row, which is a finding of level info.
    warnings = [each["anomaly"] for each in found["findings"] if each["severity"] != "info"]
    assert (warnings, found["unended"]) == (["blocked_loop"], 0)
    events = recorded(tmp_path).where(server="demo")
    assert max(events.ends().values("step")) == 3
    assert len(set(events.where(phase="identity").values("client"))) == 3
    assert len(set(events.ends().values("tenant"))) == 3
    assert {place.split(":")[1] for place in events.ends().values("slow_at") if place} >= {
        "fetch_archive",
        "render_pdf",
    }


def test_the_demos_history_looks_like_a_teams_and_is_written_once(tmp_path):
    write_history(tmp_path, 3 * 86400)
    events = recorded(tmp_path)
    write_history(tmp_path, 3 * 86400)

    calls = events.ends()
    assert set(events.values("history")) == {True}
    assert events.values("timestamp") == sorted(events.values("timestamp"))
    assert len(calls) == len(events.where(direction="request"))
    assert max(calls.values("step")) < 20
    assert len(set(calls.values("server"))) == 4
    assert set(calls.where(server="demo-tickets").values("server_version")) == {"2.3.1", "2.4.0"}
    assert set(calls.where(is_error=True).values("cause")) >= set(get_args(Cause)) - {"unknown"}
    assert set(calls.values("outcome")) == {"ok", "tool_error", "unflagged_error", "transport_error"}
    assert set(events.findings().values("anomaly")) >= FINDINGS - {"hung_call_resolved"}
    assert (len(set(calls.values("user"))), len(events.where(phase="failing"))) == (8, 12)
    assert len(recorded(tmp_path)) < 1.01 * len(events)


def test_beside_mcp_1_the_demo_says_what_it_needs():
    done = subprocess.run([python_with_mcp_1(), "-m", "mcpsight", "demo"], capture_output=True, text=True, check=False)

    assert (done.returncode, "needs mcp 2.x" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("python", "advice"),
    [("exit 1", "needs Python 3.11 or newer"), ('[ "$1" = -c ]', "apt install python3-venv")],
    ids=["too old", "no venv"],
)
def test_the_scripts_name_the_fix_for_an_unfit_python(python, advice, elsewhere, monkeypatch):
    run("cp", "-r", ROOT / "scripts", ROOT / "pyproject.toml", elsewhere)
    (elsewhere / "python").write_text(f"#!/bin/sh\n{python}\n")
    (elsewhere / "python").chmod(0o700)
    monkeypatch.setenv("PYTHON", str(elsewhere / "python"))

    for script in ("scripts/demo", "scripts/test"):
        done = subprocess.run([script], capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr.count("\n"), advice in done.stderr) == (1, 1, True)
