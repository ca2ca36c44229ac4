"""The whole stack in Docker, under a project name, home and ports of its own."""

import os
import shutil
import sys

import pytest

from stack.local import ROOT, eventually, free_port, run

pytestmark = pytest.mark.slow
PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'


@pytest.fixture
def shell(tmp_path):
    if not shutil.which("docker") or run("docker", "info").returncode or run("docker", "compose", "version").returncode:
        pytest.skip("needs a Docker engine with the compose plugin")
    sink = "http://alert-sink:8080"  # Never a real webhook from the developer's .env.
    environment = os.environ | {
        "COMPOSE_PROJECT_NAME": f"mcpsight-test-{os.getpid()}",
        "COMPOSE_FILE": "docker-compose.yml",
        "MCPSIGHT_HOME": str(tmp_path / "home"),
        "GRAFANA_PORT": str(free_port()),
        "SERVER_PORT": str(free_port()),
        "SLACK_WEBHOOK_URL": sink,
        "SLACK_CRITICAL_WEBHOOK_URL": sink,
    }

    def shell(*command, **options):
        done = run(*command, cwd=ROOT, env=environment, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    yield shell
    everything = ["docker", "compose", "--profile=demo", "--profile=tools"]
    print(shell(*everything, "logs", "--tail=60"))
    shell(*everything, "down", "--volumes", "--rmi=local")


@pytest.mark.timeout(2700)
def test_the_stack_starts_verifies_alerts_and_mends_itself(shell, tmp_path):
    shell("docker", "compose", "up", "--detach", "--wait")
    shell(sys.executable, "-m", "mcpsight", "wrap", "--", sys.executable, "-c", "input()", input=PING)
    assert list((tmp_path / "home/logs").iterdir())
    assert shell("docker", "compose", "exec", "-T", "grafana", "cat", "/secrets/admin_password").strip()
    shell("docker", "compose", "--profile=demo", "up", "--detach")

    def printed(*texts):
        log = shell("docker", "compose", "logs", "alert-sink")
        assert [text for text in texts if text not in log] == []

    alerts = ["Tool is failing: `charge_card`", "calls failed", "Tool is slow: `export_orders`", "p95 was"]
    eventually(lambda: printed(*alerts), timeout=600)
    shell("scripts/verify", "--wait", "120", "--slack")
    printed("Test message")
    shell("docker", "compose", "run", "--rm", "-T", "tools", "rules")

    shell("docker", "compose", "kill", "loki")
    shell(sys.executable, "-m", "mcpsight", "wrap", "--", sys.executable, "-c", "input()", input=PING)
    eventually(lambda: "error sending batch" in shell("docker", "compose", "logs", "promtail"))
    shell("docker", "compose", "kill", "promtail")
    shell("docker", "compose", "up", "--detach", "--wait")
    shell("scripts/verify", "--wait", "900")
