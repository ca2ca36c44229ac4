"""Chooses the command for `mcpsight` that goes into a config. It must outlast this run, and need no PATH."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from mcpsight.client_configs.entries import AS_MODULE

_UV_CACHE_FOLDER = re.compile(r"(archive|environments|builds)-v\d+")


def lasting_launcher() -> list[str] | None:
    """Python with the module where that works: the script would die of a client's PYTHONHOME before it began."""
    script = _lasting_script()
    if script and not any(os.path.samefile(script, own) for own in _own_scripts()):
        python = str(Path(os.path.realpath(script)).with_name("python"))
    elif script or not _own_scripts():
        python = sys.executable
    else:
        return None
    if not is_in_cache(python) and _finds_mcpsight(python):
        return [python, *AS_MODULE]
    return [script] if script else None


def _finds_mcpsight(python: str) -> bool:
    trial = [python, *AS_MODULE[:2], "-c", "import mcpsight"]
    try:
        return subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.SubprocessError):
        return False


def _own_scripts() -> list[str]:
    started = [os.path.dirname(sys.argv[0]) or os.curdir] if Path(sys.argv[0]).stem == "mcpsight" else []
    return _programs_in([*started, sysconfig.get_path("scripts")])


def _lasting_script() -> str | None:
    """This installation's, else one on PATH. A link on PATH comes first, as it stays put across upgrades."""
    on_path, own = _programs_in(os.get_exec_path()), _own_scripts()
    links = [path for path in on_path if own and os.path.samefile(path, own[0]) and not is_in_temp_folder(path)]
    return next((path for path in (*links, *own, *on_path) if not is_in_cache(path)), None)


def is_in_cache(program: str) -> bool:
    """True of the environments of `uvx` and `pipx run`, which a clean-up deletes."""
    # uv tags every environment as a cache, so only a tag above the environment counts.
    # An environment's python is a link that leads out of it.
    is_python = Path(program).name.startswith("python")
    above = Path(os.path.realpath(os.path.dirname(program)), "python") if is_python else Path(os.path.realpath(program))
    return any(
        _UV_CACHE_FOLDER.fullmatch(each.name) or os.path.exists(each / "CACHEDIR.TAG") for each in above.parents[2:]
    )


def is_in_temp_folder(path: str) -> bool:
    return Path(os.path.realpath(os.path.dirname(path))).is_relative_to(os.path.realpath(tempfile.gettempdir()))


def _programs_in(folders: list[str]) -> list[str]:
    name = "mcpsight.exe" if sys.platform == "win32" else "mcpsight"
    return [path for folder in folders if folder and shutil.which(path := os.path.abspath(os.path.join(folder, name)))]
