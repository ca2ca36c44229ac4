"""Shippers' configs and DaemonSets. Each config ends in the stack's pipeline, so labels are the same everywhere."""

import json
from string import Template

from mcpsight.stack.export.sources import of_stack, own

_STACKS_URL = "http://loki:3100/loki/api/v1/push"
PUSH_PATH = "/loki/api/v1/push"
_PIPELINE = "    pipeline_stages:\n"
_END_OF_LIFE = "Promtail has had no security fixes since 2026-03-02. Grafana Alloy reads the same config."
_LOGIN = """
    # For a Loki with tenants, or behind a login such as Grafana Cloud's:
    # tenant_id: TENANT
    # basic_auth: {username: USER, password_file: /etc/loki-login/password}"""


def for_files(loki_url: str) -> str:
    _, settings = of_stack("promtail/config.yaml").split("\n\n", 1)
    about = "# Ships the recordings of each logs folder that is mounted or linked as /var/log/mcpsight/NAME.\n"
    return f"{about}# {_END_OF_LIFE}\n\n{_sending_to(loki_url, settings)}"


def for_pods(loki_url: str) -> str:
    settings, _ = for_files(loki_url).split("\n\n", 1)[1].split("scrape_configs:\n")
    _, stages = of_stack("promtail/config.yaml").split(_PIPELINE)
    about = "# Ships mcpsight's events from the logs of this node's pods, and nothing else that they print.\n\n"
    return about + settings + own("pod-logs.yaml") + "\n" + stages


def promtail_daemonset() -> str:
    return Template(own("daemonset.yaml")).substitute(
        note=f"{_END_OF_LIFE} Prefer alloy/daemonset.yaml.",
        name="promtail",
        image="docker.io/grafana/promtail:3.6.11",
        args=json.dumps(["-config.file=/etc/promtail/kubernetes.yaml"]),
        ready="/ready",
    )


def alloy_daemonset() -> str:
    """As alloy/compose.yaml runs it."""
    flags = ["--config.format=promtail", "--storage.path=/var/lib/promtail/alloy", "--disable-reporting"]
    return Template(own("daemonset.yaml")).substitute(
        note="Run this or promtail/daemonset.yaml, not both. It was written from Alloy's source, and has not been run.",
        name="alloy",
        image="docker.io/grafana/alloy:v1.18.1",
        args=json.dumps(["run", *flags, "--server.http.listen-addr=0.0.0.0:9080", "/etc/promtail/kubernetes.yaml"]),
        ready="/-/ready",
    )


def _sending_to(loki_url: str, config: str) -> str:
    return config.replace(_STACKS_URL, json.dumps(loki_url + PUSH_PATH) + _LOGIN)
