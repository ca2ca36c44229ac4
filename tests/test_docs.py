import os
import re
import shutil
import subprocess
import sys
from typing import get_args

import pytest

from mcpsight import events, settings
from mcpsight.record.protocol.observer import Rule
from mcpsight.rules import RULES
from programs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def missing(names, text):
    return [name for name in names if f"`{name}`" not in text]


def examples(language, text):
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


def anchors(file):
    titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_every_link_leads_somewhere(file):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text()):
        target = file.parent / path if path else file
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_every_field_setting_and_rule_is_documented():
    kinds = [kind for kind in vars(events).values() if isinstance(kind, type) and issubclass(kind, events.Event)]

    assert missing({field for kind in kinds for field in kind.__struct_fields__}, page("events.md")) == []
    assert missing(settings.OPTIONS, page("settings.md")) == []
    assert missing([*get_args(Rule), *(kind for rule in RULES for kind in rule.kinds)], page("findings.md")) == []


@pytest.mark.parametrize("name", ["settings.md", "findings.md"])
def test_the_example_settings_load(name, tmp_path):
    (tmp_path / "config.toml").write_text(*examples("toml", page(name)))

    assert settings.read_config(tmp_path / "config.toml").for_tool("ci", "job_status").loop_count == 50


def test_the_example_server_runs():
    code = "\n".join(["import logging", *examples("python", page("recording.md"))])

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_detector_takes_its_file_and_one_entry(tmp_path, home):
    detector, entry = examples("python", page("architecture.md"))
    package = shutil.copytree(ROOT / "server/mcpsight", tmp_path / "mcpsight")
    (package / "record/detectors/chatty.py").write_text(detector)
    rules = package / "rules/findings.py"
    rules.write_text(rules.read_text().replace("\nFINDINGS = (\n", f"\nFINDINGS = (\n{entry},"))
    traffic = """
from recordings import Session
session = Session(pathlib.Path(sys.argv[1]))
call = session.call("build")
for _ in range(101):
    call.progress()
call.returns()
session.save()"""

    def run(*arguments):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT / "tests")}, "check": False}
        return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options).stdout

    run("-c", "import pathlib, sys" + traffic, home)

    assert "build reported progress 101 times" in run("-m", "mcpsight", "check")
    assert "## Tool is chatty" in run("-m", "mcpsight.stack.alerts", "runbooks")
    assert "title: Tool is chatty" in run("-m", "mcpsight.stack.alerts")
