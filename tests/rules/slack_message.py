"""The message that a provisioned rule sends, made by Prometheus' and Alertmanager's own template engines."""

import html
import json
import re
from urllib.parse import parse_qs, urlsplit

import yaml

from mcpsight.events import Moment
from stack.grafana_files import PROVISIONING, RULES, alerts
from stack.local import program, run

SLACK = PROVISIONING["slack.yaml"]


def render(folder, *alerts, grafana="http://localhost:3000/", group_by="server"):
    """Its title and text."""
    common = dict(set.intersection(*(set(alert["labels"].items()) for alert in alerts)))
    group = {name: value for name, value in common.items() if name == group_by}
    data = {"alerts": alerts, "groupLabels": group, "commonLabels": common, "externalURL": grafana}
    (folder / "data.json").write_text(json.dumps(data))
    (folder / "mcp.tmpl").write_text(SLACK["templates"][0]["template"])
    settings, message = SLACK["contactPoints"][0]["receivers"][0]["settings"], {}
    for part in ("title", "text"):
        options = ["--template.glob=mcp.tmpl", "--template.data=data.json", f"--template.text={settings[part]}"]
        done = run(program("amtool"), "template", "render", *options, cwd=folder)
        assert done.returncode == 0, done.stderr
        message[part] = done.stdout
    return message


def links(text):
    """Each link's path and parameters, by its label."""
    found = {label: urlsplit(html.unescape(url)) for url, label in re.findall(r"<([^|>]+)\|([^>]+)>", text)}
    return {label: (url.path, parse_qs(url.query)) for label, url in found.items()}


def annotations_of(folder, rule, labels, measured):
    """`measured` has the labels and the value of each step that matches the alert, such as B.

    Grafana expands annotations with Prometheus' engine, and adds $values. A query takes the place of each here.
    """
    templates = {
        name: re.sub(r"with \$values\.(\w+)", r'range query "step_\1"', template)
        for name, template in rule["annotations"].items()
    }

    def series(name, its_labels, value):
        selector = ",".join(f"{label}={json.dumps(text)}" for label, text in its_labels.items())
        return {"series": f"{name}{{{selector}}}", "values": f"{value}x1"}

    inputs = [series("alert", labels, 1), *(series(f"step_{step}", *found) for step, found in measured.items())]
    test = {"input_series": inputs, "alert_rule_test": [{"eval_time": "1m", "alertname": "Alert"}]}
    alert = {"alert": "Alert", "expr": "alert", "annotations": templates}
    (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "rules", "rules": [alert]}]}))
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    # No alert is expected, so promtool prints the one that it got.
    done = run(program("promtool"), "test", "rules", "test.yaml", cwd=folder)
    printed = re.search(r"Annotations:\{(.*)\}", done.stdout + done.stderr)
    assert printed, done.stdout + done.stderr
    return {name: json.loads(text) for name, text in re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', printed[1])}


def message_for(stack, uid, at, rules=RULES, **wanted):
    """The message about those of the rule's alerts at that time that have these labels."""
    rule = rules[uid]
    firing = [
        {
            "status": "firing",
            "labels": {"alertname": rule["title"]} | dict(labels) | rule["labels"],
            "annotations": annotations_of(stack.folder, rule, dict(labels), {"B": (dict(labels), value)}),
            "startsAt": Moment(at, 0).timestamp,
        }
        for labels, value in alerts(stack, rule, at).items()
        if wanted.items() <= set(labels)
    ]
    assert firing, f"{uid} does not fire"
    return render(stack.folder, *firing)
