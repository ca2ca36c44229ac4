"""The one-shot service that runs before the rest. It changes owners, so these tests need root."""

import os
import stat

import pytest

from stack.local import STACK_COMMAND, run

pytestmark = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")
USER = 1234


@pytest.fixture
def init(tmp_path):
    """Docker has created the home, as root."""
    for name in ("home", "secrets", "checkout", "configs"):
        (tmp_path / name).mkdir(mode=0o755)
    os.chown(tmp_path / "checkout", USER, USER)

    def init(password=""):
        options = ["--home=home", "--owner-of=checkout", "--secrets=secrets", "--configs=configs"]
        done = run(
            *STACK_COMMAND, "init", *options, cwd=tmp_path, env=os.environ | {"GRAFANA_ADMIN_PASSWORD": password}
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return init


def access(path):
    return path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("home_owner", [0, USER])
@pytest.mark.parametrize("docker_made_logs", [False, True])
def test_what_docker_created_goes_to_the_user(init, tmp_path, home_owner, docker_made_logs):
    os.chown(tmp_path / "home", home_owner, home_owner)
    if docker_made_logs:
        (tmp_path / "home/logs").mkdir()

    init()

    assert access(tmp_path / "home") == (USER, 0o755 if home_owner else 0o700)
    assert access(tmp_path / "home/logs") == (USER, 0o700)


@pytest.mark.parametrize("file", ["config.toml", "logs/tools_20260101.jsonl"])
def test_a_home_that_root_really_uses_stays_roots(init, tmp_path, file):
    (tmp_path / "home/logs").mkdir()
    (tmp_path / "home" / file).touch()

    init()

    assert {path.stat().st_uid for path in [tmp_path / "home", *(tmp_path / "home").rglob("*")]} == {0}


def test_a_link_is_not_followed(init, tmp_path):
    (tmp_path / "elsewhere").mkdir(mode=0o755)
    (tmp_path / "home/logs").symlink_to(tmp_path / "elsewhere")
    os.chown(tmp_path / "home", USER, USER)

    init()

    assert access(tmp_path / "elsewhere") == (0, 0o755)


def test_a_clone_made_under_a_strict_umask_becomes_readable_and_a_link_is_not_followed(init, tmp_path):
    folder = tmp_path / "configs/grafana"
    folder.mkdir(mode=0o700)
    for file in (folder / "rules.yaml", tmp_path / "private"):
        file.touch(mode=0o600)
    (folder / "link").symlink_to(tmp_path / "private")

    assert "Made 2 config files" in init()

    assert [access(path)[1] for path in (folder, folder / "rules.yaml", tmp_path / "private")] == [0o755, 0o644, 0o600]
    assert "Made" not in init()


def secrets_in(tmp_path):
    return {path.name: path.read_text().strip() for path in (tmp_path / "secrets").iterdir()}


def test_secrets_are_generated_once_for_grafana_alone_and_never_logged(init, tmp_path):
    said = init()
    first = secrets_in(tmp_path)
    init()

    assert secrets_in(tmp_path) == first
    assert first.keys() == {"admin_password", "secret_key"}
    assert all(len(secret) >= 24 and secret not in said for secret in first.values())
    assert {access(path) for path in (tmp_path / "secrets").iterdir()} == {(472, 0o400)}


def test_an_empty_secret_is_generated_anew(init, tmp_path):
    init()
    first = secrets_in(tmp_path)["secret_key"]
    (tmp_path / "secrets/secret_key").write_text("")

    init()

    assert secrets_in(tmp_path)["secret_key"] not in ("", first)


def test_a_chosen_password_counts_at_the_first_start_and_a_later_one_is_explained(init, tmp_path):
    init("first pässword")

    assert "does not replace it" not in init("first pässword")
    assert "does not replace it" in init("second")
    assert secrets_in(tmp_path)["admin_password"] == "first pässword"
