"""Promtail configs. Both end in the stack's own pipeline, so that lines get the same labels everywhere."""

import json

from mcpsight.stack.export.sources import of_stack, own

_STACKS_URL = "http://loki:3100/loki/api/v1/push"
_PUSH_PATH = "/loki/api/v1/push"
_PIPELINE = "    pipeline_stages:\n"
_LOGIN = """
    # For a Loki with tenants, or behind a login such as Grafana Cloud's:
    # tenant_id: TENANT
    # basic_auth: {username: USER, password_file: /etc/loki-login/password}"""


def for_files(loki_url: str) -> str:
    _, settings = of_stack("promtail/config.yaml").split("\n\n", 1)
    about = "# Ships the recordings of each logs folder that is mounted or linked as /var/log/mcpsight/NAME.\n\n"
    return about + _sending_to(loki_url, settings)


def for_pods(loki_url: str) -> str:
    settings, _ = for_files(loki_url).split("\n\n", 1)[1].split("scrape_configs:\n")
    _, stages = of_stack("promtail/config.yaml").split(_PIPELINE)
    about = "# Ships mcpsight's events from the logs of this node's pods, and nothing else that they print.\n\n"
    return about + settings + own("pod-logs.yaml") + "\n" + stages


def _sending_to(loki_url: str, config: str) -> str:
    url = loki_url.rstrip("/").removesuffix(_PUSH_PATH) + _PUSH_PATH
    return config.replace(_STACKS_URL, json.dumps(url) + _LOGIN)
