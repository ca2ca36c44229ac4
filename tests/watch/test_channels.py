"""Channels by server, and Apprise."""

import json
import sys

import pytest
from apprise.plugins import discord, pagerduty

from mcpsight.settings import load
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.channels.notify import Notify
from mcpsight.watch.channels.routes import Routes
from programs import everything_in, invoke, until
from recordings import Session
from services import service, watching

pytestmark = pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")  # Apprise imports it.


@pytest.fixture
def hooks(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with service() as server:
        server.json = server.url.replace("http", "json")
        server.at = lambda path: [json.loads(each.body) for each in server.accepted if each.path.endswith(path)]
        yield server


def configure(home, text):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(text)


def test_a_servers_own_channel_takes_the_place_of_the_general_one_of_its_kind(home, hooks):
    configure(
        home,
        f"""
        slack_webhook = "{hooks.url}/all"
        smtp_url = "smtp://127.0.0.1"
        servers.shop = {{ slack_webhook = "{hooks.url}/sales", email_to = "sales@example.org" }}
        servers.till.slack_webhook = "{hooks.url}/sales"
        servers.billing.notify = "{hooks.json}/money"
        servers.trial.slack_webhook = ""
        """,
    )
    routes = Routes(load())

    found = {name: [each.name for each in routes.of(name)] for name in ("shop", "till", "billing", "trial", "new", "")}
    assert found == {
        "shop": ["slack of shop", "email of shop"],
        "till": ["slack of shop"],
        "billing": ["slack", "notify 1 (JSON) of billing"],
        "trial": [],
        "new": ["slack"],
        "": ["slack"],
    }


def test_with_no_general_channel_a_message_about_no_server_goes_to_every_team(home, hooks):
    configure(home, f'servers.a.slack_webhook = "{hooks.url}/a"\nservers.b.slack_webhook = "{hooks.url}/b"')

    assert [route.name for route in Routes(load()).of("")] == ["slack of a", "slack of b"]


def test_a_trial_goes_to_every_channel_and_names_the_one_that_fails(home, hooks):
    with service() as broken:
        broken.usually = 307, {"Location": hooks.url + "/elsewhere"}, b"s3cr3t"
        urls = [f"{hooks.json}/one", broken.url.replace("http://", "json://me:s3cr3t@")]
        configure(home, f'notify = {json.dumps(urls)}\nservers.shop.slack_webhook = "{hooks.url}/shop"')
        done = invoke("watch", "--test")

    assert [request.path for request in hooks.tried] == ["/one", "/shop"]
    assert (done.exit_code, done.stdout) == (1, "notify 1 (JSON): sent\nslack of shop: sent\n")
    assert (done.stderr.startswith("notify 2 (JSON): failed"), "s3cr3t" in done.stderr) == (True, False)


@pytest.mark.parametrize("url", ["nosuch://s3cr3t", "s3cr3t", "discord://s3cr3t"])
def test_a_url_that_apprise_cannot_use_gets_one_line_without_it(url):
    done = invoke("watch", "--test", "--notify", url)

    assert (done.exit_code, done.stderr.count("\n"), "s3cr3t" in done.stderr) == (2, 1, False)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)

    assert "[notify]" in invoke("watch", "--test", "--notify", "json://127.0.0.1").stderr


def send(channel, **about):
    notice = Notice(0, "Tool is failing", "critical", "shop", about.pop("tool", "a"), "Text.", **about)
    channel.send(notice.message("here"), notice)


def test_a_name_mentions_nobody_and_is_no_link_in_discord(hooks, monkeypatch):
    monkeypatch.setattr(discord.NotifyDiscord, "notify_url", hooks.url)

    send(Notify(f"discord://{'1' * 24}/{'a' * 64}", 1), tool="@everyone <@&1> <!channel> [a](b) query_db")

    (body,) = hooks.at("")
    assert not any(markup in body["content"] for markup in ("@everyone", "<@&", "<!channel", "]("))
    assert "query_db" in body["content"]


def test_the_end_of_an_alert_resolves_its_own_incident_in_pagerduty(hooks, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", hooks.url)
    monkeypatch.setattr(pagerduty.NotifyPagerDuty, "request_rate_per_sec", 0)
    channel = Notify("pagerduty://integration@key", 1)

    for key, resolved in (("first", False), ("second", False), ("first", True)):
        send(channel, key=key, resolved=resolved)

    first, second, end = hooks.at("")
    assert [each["event_action"] for each in (first, second, end)] == ["trigger", "trigger", "resolve"]
    assert first["dedup_key"] == end["dedup_key"] != second["dedup_key"]
    assert first["payload"]["severity"] == "critical"


@pytest.mark.slow
def test_each_team_gets_its_own_through_failures_a_restart_and_an_edit(home, tmp_path, hooks):
    configure(home, f'slack_webhook = "{hooks.url}/all"\nservers.shop.slack_webhook = "{hooks.url}/s3cr3t"')
    billing = f'\nservers.billing = {{ slack_webhook = "", notify = "{hooks.json}/s3cr3t/money" }}'
    hooks.usually = 503, {}, b""
    with watching(tmp_path) as watch:
        configure(home, "slack_webhok = 1")
        until(lambda: "The earlier settings stay" in watch.output())
        configure(home, f'slack_webhook = "{hooks.url}/all"\nservers.shop.slack_webhook = "{hooks.url}/typo"' + billing)
        until(lambda: "now in force" in watch.output())
        for server in ("shop", "billing", "other"):
            Session(home, server=server).calls(20, failures=20).save()
        until(lambda: len({request.path for request in hooks.tried}) == 3)
    output = watch.output()
    configure(home, (home / "config.toml").read_text().replace("typo", "sales"))
    hooks.usually = 200, {}, b"ok"
    with watching(tmp_path):
        until(lambda: hooks.at("/sales") and hooks.at("/money") and hooks.at("/all"))

    for path, server in (("/sales", "shop"), ("/money", "billing"), ("/all", "other")):
        assert all(f"on {server})" in str(body) for body in hooks.at(path))
    assert "s3cr3t" not in output + everything_in(home / "watch")
