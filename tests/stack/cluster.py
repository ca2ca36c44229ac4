"""What a team already runs, as local processes, set up with nothing but the files of `mcpsight export grafana`."""

import json
import re
import time

import yaml

from mcpsight.events import Moment
from programs import MCPSIGHT
from stack.local import ROOT, LocalStack, free_port, program, run

GRAFANA_URL = "https://grafana.example.org/ops/"
RUNTIME_LINE_BYTES = 16 * 1024


def _parts(line):
    """A runtime splits a long line. Yields each part, and whether it is the last."""
    line = line.removesuffix(b"\n")
    for start in range(0, len(line) or 1, RUNTIME_LINE_BYTES):
        yield line[start : start + RUNTIME_LINE_BYTES], start + RUNTIME_LINE_BYTES >= len(line)


def as_cri(line, stream="stdout"):
    stamp = f"{Moment(time.time(), 0).timestamp} {stream} ".encode()
    return [stamp + (b"F " if last else b"P ") + part + b"\n" for part, last in _parts(line)]


def as_docker(line, stream="stdout"):
    about = {"stream": stream, "time": Moment(time.time(), 0).timestamp}
    records = ({"log": part.decode(errors="replace") + "\n" * last} | about for part, last in _parts(line))
    return [json.dumps(record).encode() + b"\n" for record in records]


class Cluster(LocalStack):
    def __init__(self, folder, *export_flags):
        super().__init__(folder, {"MCPSIGHT_HOST": "node-1"})
        self.ports["alertmanager"] = free_port()
        self.exported = folder / "exported"
        flags = ["--home", folder / "home", "--grafana-url", GRAFANA_URL, *export_flags]
        done = run(MCPSIGHT, "export", "grafana", self.exported, *flags)
        assert done.returncode == 0, done.stderr

    def pod_log(self, pod):
        log = self.folder / f"var/log/pods/apps_{pod}_0a1b/server/0.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        return log

    def print_in_pod(self, pod, lines, runtime=as_cri):
        with self.pod_log(pod).open("ab") as log:
            log.writelines(record for line in lines for record in runtime(line))

    def start_loki(self, *flags, settings=None):
        """Every limit is Loki's default."""
        stacks = yaml.safe_load((ROOT / "loki/config.yaml").read_text())
        config = {name: stacks[name] for name in ("auth_enabled", "analytics", "common", "schema_config")}
        config |= {"server": {"log_level": "warn"}} | (settings or {})
        config["ingester"] = config.get("ingester", {}) | {"lifecycler": {"min_ready_duration": "0s"}}
        (self.folder / "loki.yaml").write_text(yaml.safe_dump(config))
        super().start_loki("-memberlist.bind-addr=127.0.0.1", *flags, config=self.folder / "loki.yaml")

    def start_loki_with_ruler(self):
        """With the rules evaluated every few seconds."""
        rules = self.folder / "rules/fake"  # The one tenant of a Loki without tenants.
        rules.mkdir(parents=True)
        text = (self.exported / "loki/mcpsight-rules.yaml").read_text()
        (rules / "mcpsight-rules.yaml").write_text(re.sub(r"interval: \w+", "interval: 4s", text))
        ruler = {
            "storage": {"type": "local", "local": {"directory": str(rules.parent)}},
            "alertmanager_url": self.url("alertmanager"),
            "enable_alertmanager_v2": True,
            "resend_delay": "4s",
        }
        self.start_loki("-ruler.poll-interval=2s", settings={"ruler": ruler})

    def start_promtail(self, name="kubernetes"):
        super().start_promtail(config=self.exported / f"promtail/{name}.yaml")

    def start_alertmanager(self, webhook):
        """With each wait cut to a second."""
        config = self.exported / "alertmanager/local.yaml"
        text = self.localized((self.exported / "alertmanager/alertmanager.yaml").read_text())
        config.write_text(re.sub(r"(group_wait|group_interval): \w+", r"\1: 1s", text))
        (self.folder / "etc/alertmanager").mkdir()
        (self.folder / "etc/alertmanager/mcpsight-slack-webhook").write_text(webhook + "\n")
        flags = [f"--config.file={config}", f"--storage.path={self.folder}/alertmanager", "--cluster.listen-address="]
        listen = f"--web.listen-address=127.0.0.1:{self.ports['alertmanager']}"
        self.spawn(
            "alertmanager", [program("prometheus-alertmanager"), *flags, listen], self.url("alertmanager") + "/-/ready"
        )
