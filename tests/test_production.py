"""Runs the steps of "A production HTTP service" as they stand there, on real processes."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from programs import ROOT, free_port, is_listening, until
from services import service

pytestmark = [pytest.mark.slow, pytest.mark.posix]

PAGE = (ROOT / "docs/production.md").read_text()


def test_from_one_line_to_an_alert_with_its_users_and_line_and_then_an_outage(tmp_path):
    port = free_port()
    with service() as slack, ExitStack() as stack:
        page = re.sub(r"https://hooks.slack.com[\w/]+", f"{slack.url}/hook", PAGE).replace("8000", str(port))
        _install, server, config, start, users, alert, questions = re.findall(r"```\w*\n(.*?)```", page, re.DOTALL)
        (tmp_path / ".mcpsight").mkdir()
        for name, text in {"server.py": server, "users.py": users, ".mcpsight/config.toml": config}.items():
            (tmp_path / name).write_text(text)
        environment = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        shell = {"shell": True, "cwd": tmp_path, "env": environment, "text": True}
        printed = stack.enter_context((tmp_path / "printed").open("w"))

        def begin(line):
            process = stack.enter_context(subprocess.Popen(f"exec {line}", stdout=printed, stderr=printed, **shell))
            stack.callback(process.kill)
            return process

        start_server, start_watch = start.splitlines()
        running = begin(start_server)
        until(lambda: is_listening(port))
        subprocess.run("python users.py", check=True, **shell)
        begin(start_watch)  # Only now, or the alert would hold the figures of whichever call tipped the rule.

        (message,) = until(slack.texts)
        assert ("3 users" in message, "convert:11" in message) == (True, True), message
        assert [name for name in ("ada", "northwind", "CHF") if name in message] == []
        until(lambda: " ".join(alert.split()) in " ".join((tmp_path / "printed").read_text().split()))
        calls, tenants, summary = (subprocess.check_output(line, **shell) for line in questions.splitlines())
        assert (calls.count("user ada"), "bram" in calls) == (3, False)
        assert re.search(r"northwind +12 .* 6 ", tenants)
        assert ("tinkerlab" in summary, "budget" in summary, "ada" in summary) == (True, True, False)

        running.terminate()
        assert "billing" in until(lambda: next((each for each in slack.texts() if "down" in each), None), seconds=180)
