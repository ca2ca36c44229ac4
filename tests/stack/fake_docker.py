"""Runs scripts/verify with a `docker` that points the real command at a LocalStack."""

import os
import shlex

from stack.fake_grafana import PASSWORD
from stack.local import ROOT, STACK_COMMAND, run

DOCKER = """#!/bin/sh
case "$*" in
    "compose build --quiet init") ;;
    "compose run --rm -T tools verify"*) shift 6; exec {verify} "$@" ;;
    *) exit 125 ;;
esac
"""


def _verify(stack, grafana):
    (stack.folder / "password").write_text(PASSWORD + "\n", encoding="utf-8")
    services = [f"--{name}={stack.url(name)}" for name in ("loki", "promtail", "prometheus", "evaluator")]
    rest = [f"--logs={stack.logs}", f"--grafana={grafana.url}", f"--password-file={stack.folder / 'password'}"]
    return [*STACK_COMMAND, "verify", *services, *rest]


def verify(stack, grafana, *arguments):
    """As `docker compose run tools verify`, with local addresses in place of the defaults."""
    return run(*_verify(stack, grafana), *arguments, cwd=ROOT)


def script(stack, grafana, name, *arguments):
    docker = stack.folder / "docker"
    docker.write_text(DOCKER.format(verify=shlex.join(_verify(stack, grafana))))
    docker.chmod(0o755)
    environment = os.environ | {"PATH": f"{stack.folder}:/usr/bin:/bin"}
    return run(ROOT / "scripts" / name, *arguments, env=environment, cwd=stack.folder)
