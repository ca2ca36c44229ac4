"""`mcpsight export grafana`: the command, and the files as far as they can be checked without running them."""

import json
import os

import pytest
import yaml
from grafana_foundation_sdk.models import alerting

from mcpsight.settings import read_config
from programs import MCPSIGHT
from services import service
from stack.local import ROOT, program, run
from stack.provisioning_schema import check, strings

pytestmark = pytest.mark.slow
SETTINGS = """
slack_webhook = "https://hooks.slack.com/hidden"
trace_url = "https://traces.example.org/{trace_id}"
[tools.search]
alert_p95 = "42s"
[servers."bü $x"]
slo = 0.99
expect_up = true
probe = "https://example.org/hidden"
"""


def export(folder, *flags):
    return run(MCPSIGHT, "export", "grafana", folder / "out", "--home", folder, *flags)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    (folder / "config.toml").write_text(SETTINGS, encoding="utf-8")
    done = export(folder, "--loki-uid", "team-logs", "--loki-url", "https://logs.example.org/loki/api/v1/push")
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == sorted(str(path) for path in folder.glob("out/*/*"))
    return folder / "out"


def loaded(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def test_grafanas_files_pass_the_strict_check_and_leave_the_teams_routing_alone(exported):
    files = {path.name: loaded(path) for path in exported.glob("grafana/*")}
    dashboards = {(board := loaded(path))["uid"]: board for path in exported.glob("dashboards/*")}
    teams = {"name": "Logs", "uid": "team-logs", "type": "loki", "access": "proxy", "url": "http://logs"}

    check(files | {"team": {"apiVersion": 1, "datasources": [teams]}}, dashboards, {"MCPSIGHT_SLACK_WEBHOOK_PATH"})

    assert {key for file in files.values() for key in file} == {
        "apiVersion",
        "groups",
        "deleteRules",
        "contactPoints",
        "templates",
    }
    assert [point["name"] for point in files["mcpsight-slack.yaml"]["contactPoints"]] == [
        "mcpsight",
        "mcpsight-findings",
    ]


def test_a_finding_goes_where_no_resolved_message_follows_and_one_rule_tells_of_a_dead_loki(exported):
    rules = {
        rule["uid"]: rule
        for group in loaded(exported / "grafana/mcpsight-rules.yaml")["groups"]
        for rule in group["rules"]
    }

    assert {uid: rule["notification_settings"]["receiver"] for uid, rule in rules.items()} == {
        **dict.fromkeys(["mcp-error-rate", "mcp-latency-p95", "mcp-latency-p95-2", "mcp-recorder-gap"], "mcpsight"),
        "mcp-crash": "mcpsight-findings",
    }
    assert [uid for uid, rule in rules.items() if rule["execErrState"] == "Error"] == ["mcp-recorder-gap"]
    assert max(len(rule["data"][0]["model"]["expr"]) for rule in rules.values()) <= 400


def test_the_script_creates_editable_rules_after_the_contact_points_that_they_name(exported):
    with service() as grafana:
        grafana.RequestHandlerClass = type("Api", (base := grafana.RequestHandlerClass,), {"do_PUT": base.do_POST})
        grafana.answers.append((409, {}, b""))  # The folder exists.
        given = {"GRAFANA_URL": grafana.url + "/", "GRAFANA_TOKEN": "token", "MCPSIGHT_SLACK_WEBHOOK_PATH": "T/B/X"}
        program("curl")

        done = run("sh", exported / "grafana-api/create.sh", env=os.environ | given | {"no_proxy": "*"})

    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "folder.json: 409")
    kinds = ["folders", "mcpsight", *["contact-points"] * 2, *["alert-rules"] * 5]
    assert [request.path.rpartition("/")[2] for request in grafana.tried] == kinds
    for request in grafana.tried:
        assert (request.headers["Authorization"], request.headers["X-Disable-Provenance"]) == ("Bearer token", "true")
    folder, _, *bodies = (json.loads(request.body) for request in grafana.tried)
    for point in bodies[:2]:
        assert alerting.ContactPoint.from_json(point).to_json() == point
        assert point["settings"]["url"] == "https://hooks.slack.com/services/T/B/X"
    for rule in bodies[2:]:
        assert alerting.Rule.from_json(rule).to_json().keys() == rule.keys()
        assert rule["folderUID"] == folder["uid"]
        assert rule["notification_settings"]["receiver"] in [point["name"] for point in bodies[:2]]


def test_the_manifest_runs_watch_on_the_users_loki_with_the_users_limits(exported, tmp_path):
    config, _, deployment = yaml.safe_load_all((exported / "watch/kubernetes.yaml").read_text(encoding="utf-8"))
    (tmp_path / "config.toml").write_text(config["data"]["config.toml"], encoding="utf-8")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]

    given, found = read_config(exported.parent / "config.toml"), read_config(tmp_path / "config.toml")
    for server, tool in (("bü $x", "search"), ("other", "other")):
        assert found.for_tool(server, tool) == given.for_tool(server, tool)
    assert found.for_server("bü $x").expect_up
    assert container["command"][:4] == ["mcpsight", "watch", "--loki", "https://logs.example.org"]
    assert run(MCPSIGHT, *container["command"][1:], "--help").returncode == 0


def test_every_dashboard_asks_for_its_datasource(exported):
    for path in exported.glob("dashboards/*"):
        uids = {text for where, text in strings(json.loads(path.read_bytes())) if where[-2:] == ("datasource", "uid")}

        assert not uids & {"loki", "prometheus"}, path.name
    picker, *_, trace_url = loaded(exported / "dashboards/chain.json")["templating"]["list"]
    assert (picker["current"]["value"], trace_url["query"]) == ("team-logs", "https://traces.example.org/{trace_id}")


def test_the_users_limits_and_addresses_are_in_the_files_and_no_secret_is(exported):
    for name in ("grafana", "loki"):
        assert "42000" in (exported / name / "mcpsight-rules.yaml").read_text()
    for name in ("files", "kubernetes"):
        assert (
            loaded(exported / f"promtail/{name}.yaml")["clients"][0]["url"]
            == "https://logs.example.org/loki/api/v1/push"
        )
    assert [path for path in exported.glob("*/*") if b"/hidden" in path.read_bytes()] == []


def test_alertmanager_routes_only_our_alerts_to_us(exported):
    config = loaded(exported / "alertmanager/alertmanager.yaml")
    config["route"]["receiver"] = "team"
    config["receivers"].append({"name": "team"})
    joined = exported / "alertmanager/joined.yaml"
    joined.write_text(yaml.safe_dump(config))

    def receiver(*labels):
        return run(program("amtool"), "config", "routes", "test", f"--config.file={joined}", *labels).stdout.strip()

    assert receiver("severity=critical", "kind=event") == "team"
    assert receiver("service=mcpsight", "severity=critical") == "mcpsight"
    assert receiver("service=mcpsight", "kind=event") == "mcpsight-findings"


@pytest.mark.parametrize(("shipper", "compose"), [("promtail", "docker-compose.yml"), ("alloy", "alloy/compose.yaml")])
def test_a_daemonset_runs_the_stacks_shipper_and_mounts_what_the_config_names(exported, shipper, compose):
    pod = loaded(exported / shipper / "daemonset.yaml")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    config = loaded(exported / "promtail/kubernetes.yaml")
    paths = [config["positions"]["filename"], config["scrape_configs"][0]["static_configs"][0]["labels"]["__path__"]]

    assert container["image"] == loaded(ROOT / compose)["services"]["promtail"]["image"]
    assert container["readinessProbe"]["httpGet"]["port"] == config["server"]["http_listen_port"]
    assert [mount["name"] for mount in container["volumeMounts"]] == [volume["name"] for volume in pod["volumes"]]
    for path in [*paths, container["args"][-1].rpartition("=")[2]]:
        assert any(path.startswith(mount["mountPath"] + "/") for mount in container["volumeMounts"]), path


def test_an_edited_file_is_replaced_only_by_force(tmp_path):
    assert export(tmp_path).returncode == export(tmp_path).returncode == 0
    edited = tmp_path / "out/promtail/kubernetes.yaml"
    edited.write_text("mine")

    done = export(tmp_path)

    assert (done.returncode, edited.read_text()) == (2, "mine")
    assert "kubernetes.yaml would be replaced" in done.stderr
    assert export(tmp_path, "--force").returncode == 0
    assert edited.read_text() != "mine"


@pytest.mark.parametrize(
    ("flag", "value", "said"),
    [
        ("--loki-url", "loki:3100", "must be an address"),
        ("--loki-url", "https://me:token@logs.example.org", "must hold no login"),
        ("--grafana-url", 'https://g/"}}', "must be an address"),
        ("--loki-uid", "My Loki", "uid, not its name"),
        ("--image", "a: b", "an image's name"),
        ("--alert-window", "10s", "1m or more"),
    ],
)
def test_a_bad_value_is_explained_and_nothing_is_written(tmp_path, flag, value, said):
    done = export(tmp_path, flag, value)

    assert done.returncode == 2
    assert said in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/dashboards").touch()

    done = export(tmp_path)

    assert done.returncode == 2
    assert "cannot write" in done.stderr
