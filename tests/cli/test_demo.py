import json
import shlex
import subprocess
import sys
from typing import get_args

import pytest

from mcpsight.events import FindingKind
from programs import ROOT, mcpsight, python_with_mcp_1, recorded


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
    assert set(events.findings().values("anomaly")) == set(get_args(FindingKind))
    assert all(kind in done.stdout for kind in get_args(FindingKind))
    assert events.ends().values("step", "is_error")[:5] == [(1, False), (2, False), (3, True), (4, False), (5, False)]
    assert {"unknown_tool", "invalid_arguments"} <= set(events.ends().values("error_type"))
    assert len(set(events.ends().values("agent_id"))) == 1
    assert "16 calls, 7 failed" in done.stdout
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


def test_demo_traffic_has_a_flaky_tool_and_a_slow_one_and_stops():
    assert mcpsight("demo-traffic", "--for", "17s").returncode == 0

    found = json.loads(mcpsight("report", "--json", "--server", "demo").stdout)
    assert [row["tool_name"] for row in found["tools"] if row["errors"] > 0.1 * row["calls"]] == ["charge_card"]
    assert [row["tool_name"] for row in found["tools"] if row["p95_ms"] > 5000] == ["export_orders"]
    assert (found["findings"], found["unended"]) == ([], 0)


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
