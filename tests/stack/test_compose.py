"""The compose files, as docker-compose reads them, and the wiring between their services."""

import json
import os
import re
import shutil
from pathlib import Path, PurePosixPath

import pytest
import yaml

from stack.local import COMPOSE, ROOT, STACK_COMMAND, program, run

pytestmark = pytest.mark.slow
SHIPPER = {"MCPSIGHT_CENTRAL": "central.example:3443", "MCPSIGHT_HOST": "laptop", "MCPSIGHT_PASSWORD": "x"}
SETUPS = {
    "stack": (["docker-compose.yml"], {}),
    "central": (["docker-compose.yml", "central/compose.yaml"], {}),
    "shipper": (["shipper/compose.yaml"], SHIPPER),
    "alloy": (["docker-compose.yml", "alloy/compose.yaml"], {}),
    "alloy-shipper": (["shipper/compose.yaml", "alloy/compose.yaml"], SHIPPER),
}
HOME = "/home/somebody"


def config(files=("docker-compose.yml",), environment=None, profile="*"):
    options = [f"--env-file={os.devnull}", f"--profile={profile}", *(f"--file={file}" for file in files)]
    environment = {"HOME": HOME} | (environment or {})
    done = run(program("docker-compose"), *options, "config", "--format=json", cwd=ROOT, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module", params=SETUPS)
def services(request):
    return config(*SETUPS[request.param])


def binds(service):
    return [volume for volume in service.get("volumes", []) if volume["type"] == "bind"]


def is_ours(service):
    return service["image"].startswith("localhost/mcpsight:")


def configuration(service):
    """A service's command and environment, and the files of this repository that it is configured by."""
    parts = [*(service.get("command") or []), *service.get("environment", {}).values()]
    for volume in binds(service):
        source = Path(volume["source"])
        if volume["target"].startswith("/etc/"):
            parts += [file.read_text() for file in ([source] if source.is_file() else source.glob("*.yaml"))]
    return re.sub(r"#.*", "", "\n".join(parts))


def test_every_bind_source_exists_or_is_the_home(services):
    for volume in (volume for service in services.values() for volume in binds(service)):
        assert Path(volume["source"]).exists() or volume["source"].removesuffix("/logs") == f"{HOME}/.mcpsight"


def test_every_configured_path_is_mounted(services):
    checked = 0
    for name, service in services.items():
        mounts = {volume["target"]: volume for volume in service.get("volumes", [])}
        roots = "etc|var|secrets|loki(?!/api)|prometheus|host-home|checkout-file"
        for path in map(PurePosixPath, re.findall(rf"(?<![\w/])/(?:{roots})\b[\w/.*-]*", configuration(service))):
            covering = [
                target for target in mounts for p in [path, *path.parents] if PurePosixPath(target).match(str(p))
            ]
            assert covering, f"{name} does not mount {path}"
            source = Path(mounts[covering[0]]["source"], *path.parts[len(PurePosixPath(covering[0]).parts) :])
            if path.suffix == ".json":
                assert source.is_file()
            checked += 1
    assert checked >= 6


def test_every_address_names_a_service_and_the_port_it_listens_on(services):
    defaults = {"prometheus": "9090", "grafana": "3000"}
    dockerfile = (ROOT / "server/Dockerfile").read_text()
    texts = [configuration(service) for service in services.values()]
    if "tools" in services:
        texts += [run(*STACK_COMMAND, command, "--help").stdout for command in ("verify", "audit")]
    addresses = set(re.findall(r"(?<![\w.$-])([a-z][a-z-]+):(\d{4})\b", "\n".join(texts)))

    assert ("loki", "3100") in addresses
    for host, port in addresses - {("localhost", "3000")}:
        own = dockerfile if host == "server" else configuration(services[host])
        listens = re.findall(r"(?:http_listen_port: |0\.0\.0\.0:|//:)(\d+)", own) or [defaults[host]]
        assert port in listens, host
        assert services[host].get("network_mode") != "none"


def test_images_are_pinned_and_lasting_services_are_watched_and_restarted(services):
    for name, service in services.items():
        assert is_ours(service) or re.search(r":v?\d+\.\d+\.\d+", service["image"]), name
        if name in ("init", "demo", "tools"):
            assert (service["restart"], service["healthcheck"]) == ("no", {"disable": True})
        else:
            assert (service["restart"], service["healthcheck"]["test"][0]) == ("unless-stopped", "CMD")


def test_our_image_is_built_once_and_never_pulled(services):
    ours = {name: service for name, service in services.items() if is_ours(service)}

    assert [name for name, service in ours.items() if "build" in service] == ["init"]
    assert {name: service["pull_policy"] for name, service in ours.items()} == dict.fromkeys(ours, "never") | {
        "init": "build"
    }
    assert len({service["image"] for service in ours.values()}) == 1


def test_whatever_mounts_the_logs_does_so_read_only_and_after_init(services):
    for name, service in services.items():
        for volume in binds(service):
            if volume["source"].startswith(HOME) and name != "init":
                assert (volume["source"], volume["read_only"]) == (f"{HOME}/.mcpsight/logs", True)
                assert service["depends_on"]["init"]["condition"] == "service_completed_successfully"
                assert "DAC_OVERRIDE" in service["cap_add"]


def test_nothing_is_asked_of_the_engine_that_podman_snap_or_selinux_refuse(services):
    for name, service in services.items():
        assert (service["logging"]["driver"], service["security_opt"]) == ("json-file", ["label=disable"]), name
        assert service["logging"]["options"].keys() == {"max-size", "max-file"}
        assert "init" not in service
        assert service["cap_drop"] == ["ALL"]
        assert is_ours(service) or service["image"].startswith("docker.io/")


def test_no_service_reaches_another_through_a_proxy_and_the_users_own_exceptions_stay():
    services = config(*SETUPS["central"][:1], {"no_proxy": "chat.internal"})

    for name, service in services.items():
        excepted = service["environment"]["NO_PROXY"]
        assert service["environment"]["no_proxy"] == excepted
        wanted = {"chat.internal", *re.findall(r"(?://|\s)([a-z-]+):\d{4}", configuration(service))}
        assert excepted == "*" or wanted <= set(excepted.split(",")), name


def test_under_snap_the_home_is_the_users_and_not_the_snaps():
    services = config(environment={"HOME": f"{HOME}/snap/docker/1", "SNAP_REAL_HOME": HOME})

    assert f"{HOME}/.mcpsight/logs" in [volume["source"] for volume in binds(services["promtail"])]


def test_init_opens_every_config_to_a_service_that_is_not_root_before_it_starts():
    services = config()
    opened = [Path(volume["source"]) for volume in binds(services["init"]) if volume["target"].startswith("/configs/")]

    for name in ("loki", "prometheus", "grafana", "evaluator"):
        assert services[name]["depends_on"]["init"]["condition"] == "service_completed_successfully"
        for volume in binds(services[name]):
            assert any(Path(volume["source"]).is_relative_to(folder) for folder in opened), volume


def test_the_examples_list_of_files_works_as_it_stands(tmp_path):
    example = tmp_path / "env"
    example.write_text((ROOT / ".env.example").read_text().replace("#COMPOSE_FILE", "COMPOSE_FILE"))

    done = run(program("docker-compose"), f"--env-file={example}", "config", "--services", cwd=ROOT, env={"HOME": HOME})

    assert "gateway" in done.stdout.split(), done.stderr


def published(services):
    return {name: (p["host_ip"], p["published"]) for name, each in services.items() for p in each.get("ports", [])}


def test_by_default_two_ports_are_open_on_loopback_and_no_data_is_made_up():
    services = config(profile="none")

    assert set(services) == {
        "init",
        "server",
        "promtail",
        "loki",
        "prometheus",
        "grafana",
        "alert-sink",
        "audit",
        "evaluator",
    }
    assert published(services) == {"grafana": ("127.0.0.1", "3000"), "server": ("127.0.0.1", "8000")}
    assert set(config(profile="demo")) - set(services) == {"demo"}


def test_ports_the_home_and_slack_can_be_changed():
    chosen = {
        "GRAFANA_PORT": "3001",
        "SERVER_PORT": "8001",
        "MCPSIGHT_HOME": "~/m c p",
        "SLACK_WEBHOOK_URL": "http://s",
    }

    services = config(environment=chosen)

    assert published(services) == {"grafana": ("127.0.0.1", "3001"), "server": ("127.0.0.1", "8001")}
    assert f"{HOME}/m c p/logs" in [volume["source"] for volume in binds(services["promtail"])]
    environment = services["grafana"]["environment"]
    assert environment["GF_SERVER_ROOT_URL"] == "http://localhost:3001"
    assert environment["SLACK_WEBHOOK_URL"] == environment["SLACK_CRITICAL_WEBHOOK_URL"] == "http://s"


@pytest.mark.parametrize(("example", "setup"), [(".env.example", "central"), ("shipper/.env.example", "shipper")])
def test_the_example_lists_every_setting(example, setup):
    text = "".join((ROOT / file).read_text() for file in SETUPS[setup][0])

    listed = set(re.findall(r"^#?([A-Z_]+)=", (ROOT / example).read_text(), re.M))
    from_elsewhere = {"COMPOSE_FILE", "COMPOSE_PATH_SEPARATOR", "SNAP_REAL_HOME", "NO_PROXY", "no_proxy"}
    from_elsewhere.add("COMPOSE_PROJECT_NAME")
    assert listed - from_elsewhere == set(re.findall(r"\$\{(\w+)", text)) - from_elsewhere


@pytest.mark.parametrize(("password", "starts"), [("secret\n", True), ("\n", False), (None, False)])
def test_grafana_does_not_start_on_an_empty_secret(tmp_path, password, starts):
    shell, flag, script = COMPOSE["services"]["grafana"]["entrypoint"]
    (tmp_path / "key").write_text("key\n")
    if password:
        (tmp_path / "password").write_text(password)
    files = {"GF_SECURITY_ADMIN_PASSWORD__FILE": "password", "GF_SECURITY_SECRET_KEY__FILE": "key"}

    done = run(shell, flag, script.replace("$$", "$").replace("/run.sh", "true"), cwd=tmp_path, env=os.environ | files)

    assert (done.returncode == 0) == starts


def test_promtails_file_holds_nothing_that_alloy_refuses():
    text = (ROOT / "promtail/config.yaml").read_text()
    converted = {"replace", "drop", "json", "timestamp", "regex", "template", "labeldrop", "labels", "metrics"}

    promtail = yaml.safe_load(text)
    assert "${" not in text
    assert set(promtail) == {"server", "positions", "clients", "scrape_configs"}
    stages = {name for stage in promtail["scrape_configs"][0]["pipeline_stages"] for name in stage}
    assert stages <= converted | {"structured_metadata"}


def test_the_workflow_and_the_shell_scripts_pass_their_linters():
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    scripts = [ROOT / name for name in ("scripts/verify", ".ci/stack-tools")]

    for done in (run(program("actionlint"), *workflows), run(program("shellcheck"), *scripts)):
        assert done.returncode == 0, done.stdout


def test_without_docker_verify_says_what_it_needs(tmp_path):
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))

    done = run(ROOT / "scripts/verify", env={"PATH": str(tmp_path)})

    assert done.returncode == 2
    assert "needs Docker" in done.stderr
