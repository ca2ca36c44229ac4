"""The dashboards' JSON, checked without drawing it."""

import importlib
import json
import re
from itertools import combinations

import pytest

from mcpsight.stack.dashboards import portable
from programs import ROOT
from stack.grafana_files import DASHBOARDS, GRAFANA, panels_of
from stack.provisioning_schema import strings

each_dashboard = pytest.mark.parametrize("board", DASHBOARDS.values(), ids=DASHBOARDS)


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # Grafana cannot provision those from files.
def test_the_committed_dashboards_are_the_generated_ones(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    generated = importlib.import_module("scripts.dashboards.__main__").render()

    committed = {path.name: path.read_text(encoding="utf-8") for path in GRAFANA.glob("dashboards/*")}
    assert committed == generated, "Run: python -m scripts.dashboards"


@each_dashboard
def test_every_panel_explains_itself(board):
    panels = panels_of(board)

    assert board["schemaVersion"] == 42
    assert len({panel["id"] for panel in panels}) == len({panel["title"] for panel in panels}) == len(panels)
    for panel in panels:
        assert all([panel["title"], panel["description"], panel["fieldConfig"]["defaults"]["unit"]]), panel["title"]


@each_dashboard
def test_panels_fit_the_grid_and_do_not_overlap(board):
    def cells(x, y, w, h, **_):
        assert x + w <= 24
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    for one, other in combinations(panels_of(board), 2):
        assert not cells(**one["gridPos"]) & cells(**other["gridPos"]), (one["title"], other["title"])


@each_dashboard
def test_dashboards_link_to_each_other_and_only_trends_has_a_time_range_of_its_own(board):
    links = {link["url"].removeprefix("/d/"): link for link in board["links"]}

    assert links.keys() == DASHBOARDS.keys() - {board["uid"], "mcp-runbooks"}
    for uid, link in links.items():
        assert (link["includeVars"], link["keepTime"]) == (True, "mcp-trends" not in (uid, board["uid"]))
    assert [path for path, text in strings(board) if text == "inControlsMenu"] == []


@each_dashboard
def test_every_variable_is_defined_and_escaped_where_it_is_used(board):
    def variables(uid):
        return {variable["name"] for variable in DASHBOARDS[uid]["templating"].get("list", [])}

    built_in = {"__all", "__all_variables", "__auto", "__interval", "__range", "__rate_interval", "__url_time_range"}
    not_grafanas = {"1", "name", "rule"}  # A regular expression's group, and a Loki template's own.
    for path, text in strings(board):
        for name, form in re.findall(r"\$\{?(\w[\w.]*)(?::(\w+))?", text):
            is_a_link = path[-1] == "url" and (form == "queryparam" or text == "${__value.raw}")
            if name not in built_in | not_grafanas:
                assert form in ("regex", "percentencode") or f"`${{{name}:raw}}`" in text or is_a_link, path
                assert name in variables(board["uid"]) or name.startswith(("__value.raw", "__data.fields.")), path
        if leads_to := re.match(r"/d/([\w-]+)", text):
            assert set(re.findall(r"var-(\w+)=", text)) <= variables(leads_to[1]), path


@each_dashboard
def test_a_link_reads_only_columns_that_its_table_has(board):
    for panel in panels_of(board):
        headings = {each["matcher"]["options"] for each in panel["fieldConfig"].get("overrides", [])}

        assert set(re.findall(r"__data\.fields\.(\w+)", json.dumps(panel))) <= headings, panel["title"]


def test_exported_dashboards_ask_only_the_datasource_that_is_picked():
    boards = {board["uid"]: board for board in map(json.loads, portable("logs").values())}

    assert boards.keys() == DASHBOARDS.keys() - {"mcp-trends"}
    for uid, board in boards.items():
        asked = {text for path, text in strings(board) if path[-2:] == ("datasource", "uid")} - {"-- Dashboard --"}
        pickers = [each["query"] for each in board["templating"].get("list", []) if each["type"] == "datasource"]
        assert (asked, pickers) == ((set(), []) if uid == "mcp-runbooks" else ({"${loki}"}, ["loki"]))
        assert {link["url"].removeprefix("/d/") for link in board["links"]} <= boards.keys()
