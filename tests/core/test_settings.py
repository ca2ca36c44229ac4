import pytest

from mcpsight import settings

CONFIG = """
hung_after = "20s"
loop-count = 4

[servers.ci]
hung_after = "2m"
alert_p95 = 60

[tools.status]
loop_count = 50

[servers.ci.tools."build.all"]
hung_after = "10m"
"""


@pytest.fixture
def config(home):
    home.mkdir()
    return home / "config.toml"


def test_the_defaults_are_the_documented_ones():
    chosen = settings.load(environ={})

    assert (chosen.home.name, chosen.capture, chosen.chain_gap, chosen.alert_window) == (".mcpsight", "shape", 30, 300)
    assert chosen.defaults == settings.ToolSettings("shape", True, 25_000, 3, 60, 15, 0.10, 5, 10)


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    config.write_text(CONFIG)
    assert settings.load().for_tool("ci", "a").hung_after == 120
    monkeypatch.setenv("MCPSIGHT_HUNG_AFTER", "500ms")
    assert settings.load().for_tool("ci", "a").hung_after == 0.5
    assert settings.load({"hung_after": "7d"}).for_tool("ci", "a").hung_after == 7 * 86400


@pytest.mark.parametrize("saved", [CONFIG.encode(), CONFIG.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_most_specific_threshold_wins(config, saved):
    config.write_bytes(saved)
    found = [settings.load().for_tool(*place) for place in [("x", "a"), ("ci", "status"), ("ci", "build.all")]]

    assert [(each.hung_after, each.loop_count, each.alert_p95) for each in found] == [
        (20, 4, 5),
        (120, 50, 60),
        (600, 4, 60),
    ]


@pytest.mark.parametrize(
    ("saved", "advice"),
    [
        (b"hung_afer = 3", "Did you mean hung_after"),
        (b"hung_after = 5m", "plain quotes"),
        (b"hung_after = -1", "above zero"),
        (b"hung_after = nan", "above zero"),
        (b"loop_count = true", "whole number"),
        (b"alert_error_rate = 10", "10%"),
        (b'capture = "all"', "shape, arguments or full"),
        (b"[servers.a]\nchain_gap = 5", "top of the file"),
        (b"[tools.a.b]\nloop_count = 9", "needs quotes"),
        (b"servers = 3", "one table for each name"),
        ("loop_count = 9".encode("utf-16"), "as UTF-8"),
        (b"#" * 2**21, "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_of_advice_and_the_default(config, saved, advice):
    config.write_bytes(saved)
    complaints = []

    chosen = settings.load(complain=complaints.append)

    assert [str(config) in line and advice in line for line in complaints] == [True]
    assert (chosen.defaults, chosen.capture) == (settings.ToolSettings(), "shape")


def test_a_credential_is_never_repeated(config):
    config.write_text('slack_webhook = "https://hooks.test/hunter2"\nhung_after = "hunter2"')
    complaints = []

    chosen = settings.load(complain=complaints.append)

    assert chosen.slack_webhook.endswith("hunter2")
    assert "hunter2" not in repr([chosen, complaints])


@pytest.mark.parametrize("age", ["30", '"30"', '"6m"', '"1.5"', "30.0", '"a month"'])
def test_an_age_that_may_be_meant_as_days_or_months_is_refused(tmp_path, age):
    (tmp_path / "config.toml").write_text(f"keep = {age}")

    with pytest.raises(settings.SettingsError, match="30d"):
        settings.load({"home": tmp_path})


def test_a_servers_own_channel_beats_the_general_one_wherever_that_is_set(tmp_path):
    (tmp_path / "config.toml").write_text(
        'notify = "json://a json://b"\nslo = "99.5%"\n'
        '[servers.pay]\nslack_webhook = "team"\ntags = { env = "prod", n = 2 }'
    )

    found = settings.load({"home": tmp_path}, environ={"MCPSIGHT_SLACK_WEBHOOK": "all"})

    assert [found.for_server(name).slack_webhook for name in ("pay", "other")] == ["team", "all"]
    assert (found.for_server("pay").tags, found.for_server("pay").notify) == ({"env": "prod", "n": "2"}, found.notify)
    assert (found.notify, found.for_tool("pay", "refund").slo) == (("json://a", "json://b"), 0.995)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("slo = 99.5", "such as 0.995"),
        ("slo = 1", "below 1"),
        ('probe = "http://localhost/mcp"', "servers.NAME"),
        ('[servers.a]\nprobe = "localhost:8000"', "http://"),
        ('trace_url = "https://traces.example/"', "trace_id"),
        ('tags = "prod"', "env=prod"),
        ('user_header = "X-User: ada"', "HTTP header"),
        ('hash_key = "short"', "16 characters"),
        ('probe_headers = { A = "b\\nC: d" }', "table of headers"),
        ('[tools.a]\nnotify = "json://a"', "not a setting here"),
    ],
)
def test_a_mistake_in_a_value_says_what_is_right(tmp_path, line, advice):
    (tmp_path / "config.toml").write_text(line)

    with pytest.raises(settings.SettingsError, match=advice):
        settings.load({"home": tmp_path})
