"""Chooses the path of `mcpsight` that goes into a config. It must outlast this run, and need no PATH."""

import os
import re
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

_UV_CACHE_FOLDER = re.compile(r"(archive|environments|builds)-v\d+")


def lasting_launcher() -> str | None:
    """This installation's, else one on PATH. A link on PATH comes first, as it stays put across upgrades."""
    on_path = _programs_in(os.get_exec_path())
    own = _programs_in([os.path.dirname(sys.argv[0]) or os.curdir] if Path(sys.argv[0]).stem == "mcpsight" else [])
    own += _programs_in([sysconfig.get_path("scripts")])
    links = [path for path in on_path if own and os.path.samefile(path, own[0]) and not is_in_temp_folder(path)]
    return next((path for path in (*links, *own, *on_path) if not is_in_cache(path)), None)


def is_in_cache(program: str) -> bool:
    """True of the environments of `uvx` and `pipx run`, which a clean-up deletes."""
    # uv tags every environment as a cache, so only a tag above the environment counts.
    above = Path(os.path.realpath(program)).parents[2:]
    return any(_UV_CACHE_FOLDER.fullmatch(each.name) or os.path.exists(each / "CACHEDIR.TAG") for each in above)


def is_in_temp_folder(path: str) -> bool:
    return Path(os.path.realpath(os.path.dirname(path))).is_relative_to(os.path.realpath(tempfile.gettempdir()))


def _programs_in(folders: list[str]) -> list[str]:
    name = "mcpsight.exe" if sys.platform == "win32" else "mcpsight"
    return [path for folder in folders if folder and shutil.which(path := os.path.abspath(os.path.join(folder, name)))]
