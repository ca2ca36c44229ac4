"""released/home was written by release 2bc561e, while Slack was down. answers.json is what that release said of it."""

import json
import re
import shutil
from pathlib import Path

import pytest
import requests

from programs import answer, free_port, invoke, until
from recordings import Session
from services import service, watching

RELEASED = Path(__file__).parent / "released"
ANSWERS = json.loads((RELEASED / "answers.json").read_text())


@pytest.fixture(autouse=True)
def _released(home):
    shutil.copytree(RELEASED / "home", home)


def within(new, old):
    """`new`, without the keys that `old` does not have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: within(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new


@pytest.mark.parametrize("command", ANSWERS)
def test_every_key_of_its_answers_is_still_there_with_the_same_value(command):
    assert within(answer(*command.split()), ANSWERS[command]) == ANSWERS[command]


@pytest.mark.slow
def test_watch_sends_what_was_unsent_and_counts_on_from_where_it_was(home, tmp_path):
    Session(home).calls(1).save()
    url = f"http://127.0.0.1:{(port := free_port())}/metrics"

    with service() as slack, watching(tmp_path, "--slack-webhook", slack.url, "--metrics-port", port) as watch:
        until(lambda: all(title in "".join(slack.texts()) for title in ("Agent is looping", "Server crashed")))
        metrics = until(lambda: requests.get(url)).text

    assert sum(map(float, re.findall(r"^mcp_tool_calls_total{.* (\S+)$", metrics, re.M))) == 9 + 1
    assert "cannot be read" not in watch.output()


def test_reading_and_pruning_leave_its_backups_and_chain_files_alone(home):
    def kept(folder):
        return {file.name: file.read_bytes() for name in ("backups", "chains") for file in (folder / name).iterdir()}

    assert invoke("report").exit_code == invoke("prune", "--older-than", "36500d").exit_code == 0
    assert kept(home) == kept(RELEASED / "home")
