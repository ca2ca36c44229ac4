import ast
from graphlib import TopologicalSorter

from programs import ROOT

SOURCE = ROOT / "server"


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def test_no_module_of_the_recorder_imports_itself_by_way_of_others():
    files = SOURCE.glob("mcpsight/record/**/*.py")
    graph = {".".join(file.relative_to(SOURCE).with_suffix("").parts): set(imports_of(file)) for file in files}

    assert "mcpsight.record.taps.worker" in TopologicalSorter(graph).static_order()  # It raises on a circle.
