import ast

import mcpsight
from programs import ROOT

PACKAGE = ROOT / "server" / "mcpsight"
LAYERS = [
    {"events", "settings", "privacy", "wording", "loopback", "hashing", "signals"},
    {"log"},
    {"record"},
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


def test_the_public_api_is_one_name():
    assert mcpsight.__all__ == ["instrument"]
