import os
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from conversation import Talk
from wrapping import wrappers

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


def pytest_configure():
    """A run in the background, or under nohup, ignores these, and so would every program that a test starts."""
    for name in ("SIGINT", "SIGQUIT", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(number := getattr(signal, name)) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # Unlike SIG_IGN, a handler is not inherited.


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("it needs signals, file modes or a shell; tests/windows covers wrap and install on Windows")


@pytest.fixture
def talk():
    return Talk()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test reads or writes the developer's own home or settings."""
    for name in [name for name in os.environ if name.startswith("MCPSIGHT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MCPSIGHT_HOME", str(tmp_path / "mcpsight-home"))
    return tmp_path / "mcpsight-home"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def wrap():
    with wrappers() as start:
        yield start


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A scratch home folder, in which the clients' files are looked for."""
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    return tmp_path / "user"
