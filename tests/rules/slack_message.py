"""The message that a provisioned rule sends, made by Prometheus' and Alertmanager's own template engines."""

import html
import json
import re
from urllib.parse import parse_qs, urlsplit

import yaml

from mcpsight.events import Moment
from stack.grafana_files import PROVISIONING, RULES
from stack.local import program, run

SLACK = PROVISIONING["slack.yaml"]


def render(folder, *alerts, grafana="http://localhost:3000/"):
    """Its title and text."""
    group = {name: value for name, value in alerts[0]["labels"].items() if name == "server"}
    (folder / "data.json").write_text(json.dumps({"alerts": alerts, "groupLabels": group, "externalURL": grafana}))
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


def alerts_from(stack, uid, at, rules=RULES, **wanted):
    """What Grafana would hand to its Alertmanager, from a real Loki's answers to the rule's queries at that time."""
    rule, answers, steps = rules[uid], {}, {}
    for step in rule["data"]:
        if "expr" in step["model"]:
            answers[step["refId"]] = stack.logql(step["model"]["expr"], at)
            assert step["refId"] == "A" or answers[step["refId"]], "An empty query would silence the rule."
        elif step["model"]["type"] == "reduce":
            steps[step["refId"]] = answers[step["model"]["expression"]]
    alerts = []
    for labels in (each for each in steps["B"] if wanted.items() <= set(each)):
        measured = {
            step: (dict(other), value)
            for step, found in steps.items()
            for other, value in found.items()
            if set(other) <= set(labels) or set(other) >= set(labels)
        }
        alerts.append(
            {
                "status": "firing",
                "labels": {"alertname": rule["title"]} | dict(labels) | rule["labels"],
                "annotations": annotations_of(stack.folder, rule, dict(labels), measured),
                "startsAt": Moment(at, 0).timestamp,
            }
        )
    return alerts


def message_for(stack, uid, at, grafana="http://localhost:3000/", **labels):
    """The message about the rule's alerts that have these labels."""
    alerts = alerts_from(stack, uid, at, **labels)
    assert alerts, f"{uid} does not fire"
    return render(stack.folder, *alerts, grafana=grafana)
