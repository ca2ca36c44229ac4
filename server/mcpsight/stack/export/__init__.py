"""The files for a Grafana and a Loki that already exist. docs/existing-grafana.md says where each goes."""

from typing import NamedTuple

from mcpsight.settings import Settings
from mcpsight.stack.dashboards import portable
from mcpsight.stack.export import alerting, shipping, watching
from mcpsight.stack.export.sources import own


class Destination(NamedTuple):
    grafana_url: str
    loki_url: str
    loki_uid: str
    image: str


def files(settings: Settings, destination: Destination) -> dict[str, str]:
    """Each file's path and text."""
    loki_url = destination.loki_url.rstrip("/").removesuffix(shipping.PUSH_PATH)
    through_the_api = alerting.api_requests(settings, destination.loki_uid) | {"create.sh": own("create.sh")}
    dashboards = portable(destination.loki_uid, settings.trace_url)
    return {
        **{f"dashboards/{name}": text for name, text in dashboards.items()},
        **{f"grafana-api/{name}": text for name, text in through_the_api.items()},
        "grafana/mcpsight-rules.yaml": alerting.grafana_rules(settings, destination.loki_uid),
        "grafana/mcpsight-slack.yaml": alerting.contact_points(),
        "loki/mcpsight-rules.yaml": alerting.ruler_rules(settings, destination.loki_uid),
        "loki/limits.yaml": own("loki-limits.yaml"),
        "alertmanager/alertmanager.yaml": alerting.alertmanager(),
        "alertmanager/mcpsight.tmpl": alerting.alertmanager_template(destination.grafana_url),
        "promtail/files.yaml": shipping.for_files(loki_url),
        "promtail/kubernetes.yaml": shipping.for_pods(loki_url),
        "promtail/daemonset.yaml": shipping.promtail_daemonset(),
        "alloy/daemonset.yaml": shipping.alloy_daemonset(),
        "watch/kubernetes.yaml": watching.manifest(settings, loki_url, destination.image),
    }
