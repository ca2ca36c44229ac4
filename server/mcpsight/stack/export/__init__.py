"""The files for a Grafana and a Loki that already exist. docs/existing-grafana.md says where each goes."""

from typing import NamedTuple

from mcpsight.settings import Settings
from mcpsight.stack.dashboards import portable
from mcpsight.stack.export import alerting, shipping
from mcpsight.stack.export.sources import own


class Destination(NamedTuple):
    grafana_url: str
    loki_url: str
    loki_uid: str


def files(settings: Settings, destination: Destination) -> dict[str, str]:
    """Each file's path and text."""
    return {
        **{f"dashboards/{name}": text for name, text in portable().items()},
        "grafana/mcpsight-rules.yaml": alerting.grafana_rules(settings, destination.loki_uid),
        "grafana/mcpsight-slack.yaml": alerting.contact_points(),
        "loki/mcpsight-rules.yaml": alerting.ruler_rules(settings),
        "loki/limits.yaml": own("loki-limits.yaml"),
        "alertmanager/alertmanager.yaml": alerting.alertmanager(),
        "alertmanager/mcpsight.tmpl": alerting.alertmanager_template(destination.grafana_url),
        "promtail/files.yaml": shipping.for_files(destination.loki_url),
        "promtail/kubernetes.yaml": shipping.for_pods(destination.loki_url),
        "promtail/daemonset.yaml": own("daemonset.yaml"),
    }
