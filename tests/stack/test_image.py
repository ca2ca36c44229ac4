"""server/Dockerfile, replayed in a clean folder: its install, then its command and health check as its user."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from stack.http_session import Session
from stack.local import ROOT, Processes, eventually, free_port, program, run

pytestmark = pytest.mark.slow
DOCKERFILE = re.sub(r"\\\n\s*", "", (ROOT / "server/Dockerfile").read_text())
STEPS = re.findall(r"^([A-Z]+) (.*)", DOCKERFILE, re.M)


def step(instruction):
    return [argument for name, argument in STEPS if name == instruction]


def test_the_build_context_is_exactly_what_is_copied():
    patterns = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]

    assert patterns[0] == "*"
    copied = {source for copy in step("COPY") for source in copy.split()[:-1]}
    assert {pattern[1:] for pattern in patterns if pattern.startswith("!")} == copied


@pytest.fixture
def image():
    # Not tmp_path, which other users cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def python_for(as_user):
    is_new_enough = "import sys; assert sys.version_info >= (3, 11)"
    for python in (getattr(sys, "_base_executable", sys.executable), "/usr/bin/python3"):
        # Through env, since setpriv itself still has root's right to enter any folder.
        if run(*as_user, "env", python, "-c", is_new_enough, cwd="/").returncode == 0:
            return python
    return pytest.skip("no Python 3.11 that another user can run")


@pytest.mark.timeout(900)
def test_the_image_installs_serves_and_records_as_its_own_user(image):
    (uid,) = step("USER")
    is_root = os.geteuid() == 0
    as_user = [program("setpriv"), f"--reuid={uid}", f"--regid={uid}", "--clear-groups"] if is_root else []
    port = free_port()

    def local(text):
        text = re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):8000", f"127.0.0.1:{port}", text)
        return text.replace("/data", f"{image}/data")

    run(python_for(as_user), "-m", "venv", "--without-pip", image / "python", check=True)
    (image / "src").mkdir()
    for *sources, target in map(str.split, step("COPY")):
        for source in sources:
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, image / "src" / target)
    install, _add_user, make_folders = step("RUN")
    pip = install.replace("python -m pip", f"{shlex.quote(sys.executable)} -m pip --python {image}/python/bin/python")
    for command in (pip, local(make_folders if is_root else make_folders.replace(f"-o {uid}", ""))):
        done = run("sh", "-c", command, cwd=image / "src")
        assert done.returncode == 0, done.stderr
    shutil.rmtree(image / "src")

    as_container = [*as_user, "env", "-i", f"PATH={image}/python/bin", *local(step("ENV")[0]).split()]
    healthcheck = [*as_container, *json.loads(local(step("HEALTHCHECK")[0].partition("CMD")[2]))]
    assert run(*healthcheck, cwd=image).returncode == 1
    with Processes(image) as container:
        container.spawn("server", [*as_container, *json.loads(local(step("CMD")[0]))])
        eventually(lambda: run(*healthcheck, cwd=image).returncode == 0 or container.running["server"].poll() or False)
        assert container.running["server"].poll() is None, container.output("server")
        Session(f"http://127.0.0.1:{port}").call("query_db", {"sql": "SELECT 1"})
        eventually(lambda: any('"outcome":"ok"' in path.read_text() for path in image.glob("data/logs/tools_*.jsonl")))

    assert {path.stat().st_uid for path in image.glob("data/**/*")} == {int(uid) if is_root else os.geteuid()}
    assert int(uid) != 0
    exported = run(*as_container, "mcpsight", "export", "grafana", image / "data/exported", cwd=image)
    assert "dashboards/overview.json" in exported.stdout, exported.stderr
    assert "verify" in run(*as_container, "python", "-m", "mcpsight.stack", "--help", cwd=image).stdout
