import ast
import re
import subprocess
import sys
import tomllib

import mcpsight
from programs import ROOT

PACKAGE = ROOT / "server" / "mcpsight"
LAYERS = [
    {"events", "settings", "setting_values", "privacy", "wording", "loopback", "hashing", "signals", "process_pool"},
    {"log"},
    {"record", "silences", "backends"},
    {"model"},
    {"importers"},
    {"query"},
    {"rules"},
    {"watch", "client_configs", "replay"},
    {"views", "stack", "shop"},
    {"cli", "__main__", "__init__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def test_imports_point_one_way():
    upward = [
        (file.name, name)
        for file in PACKAGE.rglob("*.py")
        for name in imports_of(file)
        if name[0] == "mcpsight"
        and name[1:]
        and LEVEL[name[1]] > LEVEL[file.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]

    assert upward == []


def test_the_core_has_no_io_and_no_clock():
    core = [*PACKAGE.glob("record/protocol/**/*.py"), *PACKAGE.glob("record/detectors/*.py")]
    used = {name[0] for file in core for name in imports_of(file)}

    assert used & {"os", "sys", "io", "pathlib", "socket", "time", "datetime", "threading", "logging"} == set()


def test_the_public_api_is_two_names():
    assert sorted(mcpsight.__all__) == ["JsonFormatter", "instrument"]


def test_the_recorder_alone_is_the_same_package_and_imports_only_what_it_installs():
    whole, alone = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT, ROOT / "server")
    )
    recorder = [file for part in ("record", "log", "privacy") for file in (PACKAGE / part).rglob("*.py")]
    of_the_proxy = PACKAGE / "record/taps/http"
    used = {name[0] for file in recorder if file.parent != of_the_proxy for name in imports_of(file)}
    installed, in_all = (
        {
            re.match(r"[\w-]+", each)[0].replace("-", "_").replace("python_json_", "pythonjson")
            for each in project["dependencies"]
        }
        for project in (alone, whole)
    )
    with_mcp = {"anyio", "fastmcp", "mcp", "pydantic", "referencing", "starlette", "uvicorn"}

    assert (alone["version"], installed <= in_all) == (whole["version"], True)
    assert used - sys.stdlib_module_names - installed - with_mcp == {"mcpsight"}


def test_a_command_that_the_recorder_alone_lacks_says_what_to_install():
    code = "import sys; sys.modules['duckdb'] = None; from mcpsight.__main__ import main; main()"

    done = subprocess.run([sys.executable, "-c", code, "report"], capture_output=True, text=True, check=False)

    assert (done.returncode, done.stderr.count("\n"), "pip install ." in done.stderr) == (2, 1, True)
