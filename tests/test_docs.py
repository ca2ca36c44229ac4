import re
import subprocess
import sys
from typing import get_args

import pytest

from mcpsight import events, settings
from mcpsight.record.protocol.observer import Rule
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
    assert missing([*get_args(Rule), *get_args(events.FindingKind)], page("findings.md")) == []


@pytest.mark.parametrize("name", ["settings.md", "findings.md"])
def test_the_example_settings_load(name, tmp_path):
    (tmp_path / "config.toml").write_text(*examples("toml", page(name)))

    assert settings.read_config(tmp_path / "config.toml").for_tool("ci", "job_status").loop_count == 50


def test_the_example_server_runs():
    (code,) = examples("python", page("recording.md"))

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
