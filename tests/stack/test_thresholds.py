"""The thresholds file, and the command that checks it."""

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from mcpsight.settings import Settings, read_config
from mcpsight.stack.__main__ import main
from stack.grafana_files import GRAFANA

THRESHOLDS = (GRAFANA / "thresholds.toml").read_text()


def test_the_thresholds_are_the_defaults_of_config_toml_and_hold_for_the_demos_bad_tools():
    fixed = {("demo", "charge_card"): {"alert_error_rate": 0.1}, ("demo", "export_orders"): {"alert_p95": 5}}

    settings = read_config(GRAFANA / "thresholds.toml")

    assert {scope: limits for scope, limits in settings.overrides.items() if limits} == fixed
    assert replace(settings, overrides={}) == Settings(GRAFANA)


def test_a_table_for_the_demos_server_can_be_added(tmp_path):
    (tmp_path / "thresholds.toml").write_text(THRESHOLDS + "[servers.demo]\nslo = 0.9\n")

    assert read_config(tmp_path / "thresholds.toml").for_tool("demo", "charge_card").slo == 0.9


def test_the_commented_examples_work(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBE_TOKEN", "token")
    head, mark, examples = THRESHOLDS.partition("# [servers.ci]")
    examples, _ = examples.split("\n\n", 1)
    head = head.replace("#slo", "slo").replace("#trace_url", "trace_url")
    (tmp_path / "thresholds.toml").write_text(head + ("\n" + mark + examples).replace("\n# ", "\n"))

    settings = read_config(tmp_path / "thresholds.toml")

    assert (settings.for_tool("ci", None).alert_p95, settings.defaults.slo) == (120, 0.995)
    assert settings.for_server("ci").probe


@pytest.mark.parametrize(
    ("thresholds", "status", "message"),
    [
        ("\ufeff" + THRESHOLDS.replace("\n", "\r\n"), 0, "is valid"),
        (None, 1, "is not a file"),
        ("alert_p95 = 5s", 1, "is not valid TOML"),
        ("alert_eror_rate = 0.2", 1, "Did you mean alert_error_rate?"),
    ],
    ids=["Windows", "absent", "not TOML", "misspelt"],
)
def test_the_file_can_be_checked(tmp_path, thresholds, status, message):
    if thresholds is not None:
        (tmp_path / "thresholds.toml").write_bytes(thresholds.encode())

    done = CliRunner().invoke(main, ["rules", f"--thresholds={tmp_path}/thresholds.toml"])

    assert done.exit_code == status
    assert message in done.output
