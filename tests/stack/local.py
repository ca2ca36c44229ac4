"""The compose stack's programs as local processes.

Each runs with its command from docker-compose.yml and the repository's own config file. Only the container's
paths and addresses are replaced, by a temporary folder and free ports on loopback.
"""

import atexit
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import requests
import yaml

from programs import ROOT

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
PORTS = {"loki": 3100, "promtail": 9080, "prometheus": 9090, "server": 8000, "audit": 9081, "alert-sink": 8080}
PORTS["evaluator"] = 9082
STACK_COMMAND = [sys.executable, "-m", "mcpsight.stack"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def free_port():
    """Below the range from which connections draw their ports, so that it stays free across a restart.

    The same number is held as a UDP port until this process ends, so that no other suite hands it out.
    """
    while True:
        port = 12000 + int.from_bytes(os.urandom(2)) % 18000
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with socket.socket() as probe, suppress(OSError):
            claim.bind(("127.0.0.1", port))
            if probe.connect_ex(("127.0.0.1", port)):
                atexit.register(claim.close)
                return port
        claim.close()


def eventually(check, timeout=120):
    """Repeats `check` until it neither fails an assertion nor returns False."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result is not False, "the condition never held"
        except (AssertionError, requests.ConnectionError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.25)
        else:
            return result


def http(method, url, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, url, timeout=120, **options)


def run(*command, **options):
    return subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)


def with_defaults(text, environment=None):
    """Compose's ${NAME:-default}."""
    return re.sub(r"\$\{(\w+):-([^{}]*)\}", lambda found: (environment or {}).get(found[1], found[2]), text)


class Processes:
    def __init__(self, folder):
        self.folder = folder
        self.running = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.running):
            self.kill(name)

    def spawn(self, name, command, ready=None, environment=None):
        with (self.folder / f"{name}.out").open("ab") as out:
            self.running[name] = process = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                cwd=self.folder,
                env=os.environ | {"NO_PROXY": "*"} | (environment or {}),
            )
        if ready:
            eventually(lambda: process.poll() is not None or http("GET", ready).ok)
            assert process.poll() is None, self.output(name)[-3000:]

    def output(self, name):
        return (self.folder / f"{name}.out").read_text(errors="replace")

    def kill(self, name):
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def stop(self, name):
        self.running[name].terminate()
        self.running[name].wait(120)
        del self.running[name]


class LocalStack(Processes):
    def __init__(self, folder, environment=None):
        super().__init__(folder)
        self.environment = environment or {}
        self.ports = {name: free_port() for name in PORTS}
        self.logs = folder / "var/log/mcpsight"
        for path in (
            "var/log/mcpsight/host",
            "var/log/mcpsight/audit",
            "var/lib/promtail",
            "loki",
            "data/logs",
            "etc/prometheus/targets",
            "etc/mcpsight",
        ):
            (folder / path).mkdir(parents=True)
        (self.logs / "server").symlink_to(folder / "data/logs")
        self.thresholds = Path(shutil.copy(ROOT / "grafana/thresholds.toml", folder / "etc/mcpsight"))

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def localized(self, text):
        for name, port in PORTS.items():
            text = re.sub(rf"\b({name}|0\.0\.0\.0|127\.0\.0\.1):{port}\b", f"127.0.0.1:{self.ports[name]}", text)
        container_path = r"(?:^|(?<=[\s=\[]))(?=/(var/l|etc/|loki\b|prometheus\b))"
        return re.sub(container_path, str(self.folder), text)

    def _configured(self, name, config=None):
        written = self.folder / "etc" / name / "config.yaml"
        written.parent.mkdir(exist_ok=True)
        written.write_text(self.localized((config or ROOT / name / "config.yaml").read_text()))
        flags = COMPOSE["services"][name]["command"]
        return [program(name), *(self.localized(with_defaults(flag, self.environment)) for flag in flags)]

    def _on_loopback(self, name, grpc_port):
        return [
            "-server.http-listen-address=127.0.0.1",
            f"-server.http-listen-port={self.ports[name]}",
            "-server.grpc-listen-address=127.0.0.1",
            f"-server.grpc-listen-port={grpc_port}",
        ]

    def start(self, *names):
        for name in names:
            getattr(self, "start_" + name)()
        return self

    def start_loki(self, *flags, config=None, wait=True, alone=True):
        command = [*self._configured("loki", config), *self._on_loopback("loki", grpc_port := free_port())]
        if alone:  # Finding its own scheduler through the ring would take Loki ten seconds.
            command += [f"-{part}.scheduler-address=127.0.0.1:{grpc_port}" for part in ("frontend", "querier")]
        command += [] if config else ["-memberlist.bind-addr=127.0.0.1"]
        self.spawn("loki", [*command, *flags], self.url("loki") + "/ready" if wait else None, self.environment)

    def start_promtail(self, config=None):
        command = [
            *self._configured("promtail", config),
            *self._on_loopback("promtail", free_port()),
            "-target.sync-period=1s",
        ]
        self.spawn("promtail", command, self.url("promtail") + "/ready", self.environment)

    def start_prometheus(self):
        command = self._configured("prometheus")
        config = self.folder / "etc/prometheus/config.yaml"
        config.write_text(re.sub(r"scrape_interval: \w+", "scrape_interval: 1s", config.read_text()))
        listen = f"--web.listen-address=127.0.0.1:{self.ports['prometheus']}"
        self.spawn("prometheus", [*command, listen], self.url("prometheus") + "/-/ready")

    def start_server(self, *flags):
        command = yaml.safe_load(re.search(r"^CMD (.*)", (ROOT / "server/Dockerfile").read_text(), re.M)[1])
        command = [sys.executable, "-m", *map(self.localized, command), *flags]
        self.spawn("server", command, self.url("server") + "/healthz", {"MCPSIGHT_HOME": f"{self.folder}/data"})

    def start_audit(self, every=2):
        command = [sys.executable, *map(self.localized, COMPOSE["services"]["audit"]["command"][1:])]
        options = [f"--{name}={self.url(name)}" for name in ("loki", "promtail", "prometheus")]
        self.spawn(
            "audit", [*command, *options, f"--logs={self.logs}", f"--every={every}"], self.url("audit") + "/metrics"
        )

    def start_evaluator(self):
        """Its thresholds are in `self.thresholds`. It probes this stack's own `server`, whether or not that runs."""
        home = self.folder / "evaluator"
        if not home.exists():
            (home / "logs").mkdir(parents=True)
            (self.logs / "evaluator").symlink_to(home / "logs")
        command = [sys.executable, "-m", *map(self.localized, COMPOSE["services"]["evaluator"]["command"])]
        self.spawn("evaluator", command, self.url("evaluator") + "/healthz", {"MCPSIGHT_HOME": str(home)})

    def healthcheck(self, name):
        _, first, *rest = COMPOSE["services"][name]["healthcheck"]["test"]
        first = sys.executable if first == "python" else program(Path(first).name)
        if name == "prometheus":
            rest.append(f"--url={self.url(name)}")
        rest = [self.localized(part).replace("/9080", f"/{self.ports['promtail']}") for part in rest]
        return run(first, *rest).returncode

    def _result(self, url, **params):
        response = http("GET", url, params=params)
        assert response.ok, response.text
        return response.json()["data"]["result"]

    def logql(self, query, at=None):
        at = int((at or time.time() + 1) * 1000) * 10**6
        return by_labels(self._result(self.url("loki") + "/loki/api/v1/query", query=query, time=at))

    def logql_range(self, query, start, end, **params):
        url = self.url("loki") + "/loki/api/v1/query_range"
        return self._result(url, query=query, start=int(start) * 10**9, end=int(end) * 10**9, **params)

    def promql_raw(self, query, **params):
        return self._result(self.url("prometheus") + "/api/v1/query", query=query, **params)

    def promql(self, query, **params):
        return by_labels(self.promql_raw(query, **params))

    def promtail_metric(self, name):
        text = http("GET", self.url("promtail") + "/metrics").text
        return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.M)))

    def stored(self, matchers='event=~".+"'):
        """Without the audit's own heartbeats, unless the matchers name heartbeats."""
        matchers += "" if "heartbeat" in matchers else ', server!=""'
        return self.logql(f'sum(count_over_time({{job="mcp_debug", {matchers}}}[29d]))').get(key(), 0)

    def wait_for_rollups(self, calls):
        def rolled_up():
            assert self.promql("sum(sum_over_time(mcp_rollup_calls[31d]))") == {key(): calls}

        eventually(rolled_up)

    def wait_for_lines(self, count, matchers='event=~".+"'):
        def arrived():
            assert self.stored(matchers) == count

        eventually(arrived)


def key(**labels):
    """Labels as a dictionary key. An empty label is an absent one."""
    return tuple(sorted((name, value) for name, value in labels.items() if value != ""))


def by_labels(result):
    return {key(**row["metric"]): float(row["value"][1]) for row in result}
