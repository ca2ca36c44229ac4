"""A further host that ships through the gateway, and two Lokis on one S3 server."""

import base64
import re
import sys
from collections import Counter

import pytest
import yaml

from mcpsight.settings import Settings
from stack.grafana_files import firing, query_of, with_limits
from stack.local import ROOT, LocalStack, Processes, eventually, free_port, http, key, program, run
from stack.mending import audited, delete_requests, lose, notice_deletes, ship_twice
from stack.traffic import DAY, Traffic

pytestmark = pytest.mark.slow
SHIPPER = yaml.safe_load((ROOT / "shipper/compose.yaml").read_text())["services"]
PASSWORD = "pa$$ word"
S3_KEYS = {"ACCESS_KEY_ID": "loki", "SECRET_ACCESS_KEY": "only-for-this-test"}


def step_in_docs(start):
    """A command of docs/scaling.md, as it stands there."""
    text = (ROOT / "docs/scaling.md").read_text().replace("\\\n", "")
    return re.search(rf"^ *({start}.*)", text, re.M)[1]


def caddy(stack, name, source, text_for, environment, script=None):
    config = stack.folder / "Caddyfile"
    config.write_text(text_for(source.read_text().replace("bind 0.0.0.0", "bind 127.0.0.1")))
    folders = {f"XDG_{kind}_HOME": str(stack.folder) for kind in ("DATA", "CONFIG")}
    script = (script or "exec caddy run --config /etc/caddy/Caddyfile").replace("/etc/caddy/Caddyfile", str(config))
    program("caddy")
    stack.spawn(name, ["sh", "-c", script.replace("$$", "$")], environment=environment | folders)


@pytest.fixture
def central(stack):
    private = stack.folder / "central/private"
    private.mkdir(parents=True)
    program("openssl")
    run(
        "sh",
        "-c",
        step_in_docs("openssl req").replace("central.example.org", "localhost"),
        cwd=stack.folder,
        check=True,
    )
    hashed = run(program("caddy"), "hash-password", input=PASSWORD + "\n", check=True).stdout
    (private / "shippers").write_text(f"laptop {hashed}")
    stack.start("loki", "prometheus", "audit")
    stack.gateway, stack.certificate = f"localhost:{free_port()}", private / "cert.pem"

    def local(text):
        text = text.replace(":3443", stack.gateway.removeprefix("localhost")).replace("/etc/gateway", str(private))
        for address in ("loki:3100", "audit:9081"):
            text = text.replace(address, stack.localized(address))
        return text

    caddy(stack, "gateway", ROOT / "central/Caddyfile", local, {})
    eventually(lambda: http("GET", f"https://{stack.gateway}/", verify=stack.certificate).status_code == 404)
    return stack


def relay(laptop, central, password=PASSWORD):
    def local(text):
        text = text.replace(":3100", f":{laptop.ports['loki']}")
        return text.replace("/etc/trusted/central.pem", str(central.certificate))

    settings = {"MCPSIGHT_CENTRAL": central.gateway, "MCPSIGHT_HOST": "laptop", "MCPSIGHT_PASSWORD": password}
    caddy(laptop, "relay", ROOT / "shipper/Caddyfile", local, settings, SHIPPER["loki"]["command"][-1])


@pytest.fixture
def laptop(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("laptop"), {"MCPSIGHT_HOST": "laptop"}) as laptop:
        yield laptop


def test_a_further_host_ships_over_tls_and_a_wrong_password_loses_nothing(central, laptop):
    traffic = Traffic()
    traffic.calls(50, "shop", "query_db", ago=3 * DAY)
    traffic.calls(50, "shop", "query_db")
    traffic.write(laptop.logs / "host")
    relay(laptop, central, "wrong")
    laptop.start("promtail")
    eventually(lambda: "The gateway answered 401" in laptop.output("promtail"))
    assert central.stored() == 0
    laptop.kill("relay")
    relay(laptop, central)

    central.wait_for_lines(200, 'host="laptop"')
    central.wait_for_rollups(100)  # Though this host runs no audit, as one from before there was one.


def test_a_further_hosts_losses_and_doubles_are_seen_and_mended_and_it_shows_that_it_is_alive(central, laptop):
    def beats(phase):
        lines = f'{{event="heartbeat", host="laptop"}} | json | tap="shipper" | phase="{phase}"'
        return central.logql(f"sum(count_over_time({lines} [1h]))").get(key(), 0)

    traffic = Traffic()
    relay(laptop, central)
    laptop.start("promtail")
    with ship_twice(laptop):
        traffic.calls(1500, "shop", "doubled", ago=2 * DAY)
        traffic.write(laptop.logs / "host")
    with lose(laptop):
        traffic.calls(10, "shop", "lost", ago=DAY)
        traffic.write(laptop.logs / "host")
        options = [f"--logs={laptop.logs}", *(f"--{name}={laptop.url(name)}" for name in ("loki", "promtail"))]
        command = [sys.executable, *SHIPPER["audit"]["command"][1:], *options, "--every=2"]
        laptop.spawn("audit", command, environment=laptop.environment)
        eventually(lambda: audited(central, "missing", "laptop") == 20)
        assert audited(central, "extra", "laptop") > 0

    central.wait_for_lines(20, 'host="laptop", tool_name="lost"')
    eventually(lambda: delete_requests(central) != [])
    notice_deletes(central)

    central.wait_for_lines(3020, 'host="laptop"')
    central.wait_for_rollups(1510)
    eventually(lambda: (audited(central, "missing", "laptop"), audited(central, "extra", "laptop")) == (0, 0))
    assert beats("alive") > 1
    laptop.stop("audit")
    eventually(lambda: beats("stopped") == 1)


def test_the_gateway_takes_only_known_hosts_and_tells_each_only_of_its_own_files(central):
    def ask(method, path, password=PASSWORD, headers=None, **options):
        login = {"Authorization": "Basic " + base64.b64encode(f"laptop:{password}".encode()).decode()}
        url = f"https://{central.gateway}{path}"
        return http(method, url, headers=login | (headers or {}), verify=central.certificate, **options)

    traffic = Traffic()
    traffic.call(DAY, "shop", "of_another_host")
    traffic.write(central.logs / "host")
    central.environment["MCPSIGHT_HOST"] = "desktop"
    central.start("promtail").wait_for_lines(2, 'host="desktop"')
    span = [str(next((central.logs / "host").iterdir())), traffic.now - DAY - 60, traffic.now - DAY + 60]
    as_desktop = {"Mcpsight-Host": "desktop"}

    assert len(http("POST", central.url("audit") + "/audit/v1/inspect", headers=as_desktop, json=span).json()[0]) == 2
    assert ask("POST", "/audit/v1/inspect", headers=as_desktop, json=span).json() == [[], False]
    assert ask("POST", "/audit/v1/inspect", json=[span[0], 0, traffic.now]).status_code == 400
    for path in ("/loki/api/v1/push", "/audit/v1/status"):
        assert ask("POST", path, "wrong").status_code == 401
    for method, path in (("GET", "/loki/api/v1/labels"), ("POST", "/loki/api/v1/delete"), ("GET", "/audit/v1/status")):
        assert ask(method, path).status_code == 404


def test_both_loki_files_set_the_same_limits():
    one, several = (
        yaml.safe_load(re.sub(r"\$\{(?:\w+:-)?(\w+)\}", r"\1", (ROOT / "loki" / name).read_text()))
        for name in ("config.yaml", "s3.yaml")
    )

    assert (one["limits_config"], one["query_range"]) == (several["limits_config"], several["query_range"])


@pytest.fixture
def s3(tmp_path):
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    flags = [f"-{name}.port={port}" for name, port in ports.items()]
    flags += [f"-{name}.port.grpc={free_port()}" for name in ports]
    flags += ["-master.volumeSizeLimitMB=64", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command = [program("weed"), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={tmp_path}"]
    with Processes(tmp_path) as server:
        filer, keys = f"http://127.0.0.1:{ports['filer']}/", {f"AWS_{name}": value for name, value in S3_KEYS.items()}
        server.spawn("weed", [*command, *flags], filer, keys)
        server.address = f"127.0.0.1:{ports['s3']}"
        assert http("POST", f"{filer}buckets/loki/").ok
        eventually(lambda: http("GET", f"http://{server.address}/loki").status_code == 403)
        yield server


@pytest.mark.timeout(600)
def test_two_lokis_on_s3_give_the_same_exact_counts_and_keep_them_there(s3, tmp_path_factory):
    gossip, compactor = [free_port(), free_port()], free_port()
    settings = {
        "LOKI_MEMBERS": ",".join(f"127.0.0.1:{port}" for port in gossip),
        "LOKI_COMPACTOR": f"127.0.0.1:{compactor}",
        "S3_ENDPOINT": s3.address,
        "S3_BUCKET": "loki",
        "S3_WITHOUT_TLS": "true",
        **{f"S3_{name}": value for name, value in S3_KEYS.items()},
    }

    def start(loki, place):
        # The rings would otherwise go by the host's name and address, which these two share.
        config = loki.folder / "s3.yaml"
        own = f"  instance_addr: 127.0.0.1\n  ring:\n    instance_id: loki-{place}\n"
        text = (ROOT / "loki/s3.yaml").read_text().replace("  ring:\n", own)
        config.write_text(text.replace("\nmemberlist:\n", "\nmemberlist:\n  bind_addr: [127.0.0.1]\n"))
        flags = [
            "-config.expand-env=true",
            f"-memberlist.bind-port={gossip[place]}",
            "-memberlist.advertise-addr=127.0.0.1",
            f"-memberlist.advertise-port={gossip[place]}",
        ]
        flags += [f"-server.grpc-listen-port={compactor}"] * (place == 0)
        loki.start_loki(*flags, config=config, alone=False)

    traffic = Traffic()
    for day in range(10):
        for tool in range(10):
            traffic.calls(10, "shop", f"tool_{tool}", failures=5 * (tool == 3 and day == 0), ago=day * DAY + 200)

    def exact(loki, days):
        events = [event for event in traffic.events if event["at"] > traffic.now - days * DAY]
        counts = loki.logql(f'sum by (tool_name) (count_over_time({{job="mcp_debug"}}[{days}d]))', traffic.now)
        assert counts == Counter(key(tool_name=event["tool_name"]) for event in events)

    first, second, later = (LocalStack(tmp_path_factory.mktemp("loki"), settings) for _ in range(3))
    with first, second, later:
        start(first, 0)
        start(second, 1)
        eventually(lambda: http("GET", first.url("loki") + "/ring").text.count("ACTIVE") == 2)
        traffic.write(first.logs / "host")
        first.start("promtail")
        eventually(lambda: first.promtail_metric("promtail_sent_entries_total") == len(traffic.events))
        for loki in (first, second):
            eventually(lambda loki=loki: exact(loki, days=2))  # Older lines show once they have reached S3.
            assert re.search(
                r"^loki_ingester_memory_streams\S* [1-9]", http("GET", loki.url("loki") + "/metrics").text, re.M
            )
        rule = with_limits(Settings(ROOT))["mcp-error-rate"]
        assert [dict(found)["tool_name"] for found in firing(rule, second.logql(query_of(rule), traffic.now))] == [
            "tool_3"
        ]

        for loki in (second, first):
            http("POST", loki.url("loki") + "/ingester/shutdown")
            loki.running["loki"].wait(200)
        start(later, 0)

        eventually(lambda: exact(later, days=11))
