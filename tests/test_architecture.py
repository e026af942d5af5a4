"""Imports point down the table of docs/extending.md, and never round in a circle."""

import ast
import graphlib
import re
from pathlib import Path

from lengthxfer.methods.registry import METHODS

ROOT = Path(__file__).parents[1]


def layers():
    """The table's rows, numbered from the top, by the name of each file or folder in them."""
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/extending.md").read_text(), re.MULTILINE)
    return {name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)[./]", row)}


def imported(path):
    """The files and folders of the package that a file imports, at its top or in a function."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "lengthxfer" and name[1:])


def test_no_file_imports_from_its_own_row_or_above():
    row_of, faults = layers(), []
    for path in (ROOT / "lengthxfer").rglob("*.py"):
        own = path.relative_to(ROOT / "lengthxfer").parts[0].removesuffix(".py")
        if own != "__init__":
            others = set(imported(path)) - {own}
            faults += [f"{path.name} imports {x}" for x in others if row_of[x] <= row_of[own]]
    assert faults == []


def test_the_table_names_every_file_and_folder_and_no_other():
    found = {path.stem for path in (ROOT / "lengthxfer").glob("[!_]*")} - {"py"}  # py.typed
    assert set(layers()) == found


def files_imported(path):
    """The files of the package whose names a file imports, at its top or in a function."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lengthxfer."):
            for alias in node.names:
                module = ROOT.joinpath(*node.module.split("."))
                candidates = module / f"{alias.name}.py", module.with_suffix(".py")
                yield next((x for x in candidates if x.exists()), module / "__init__.py")


def test_no_files_import_each_other_in_a_circle():
    graph = {path: set(files_imported(path)) for path in (ROOT / "lengthxfer").rglob("*.py")}
    graphlib.TopologicalSorter(graph).prepare()  # Raises an error that lists the circle.


def test_only_the_registry_asks_which_method_it_has():
    """migrations.py knows the names that earlier releases stored."""
    faults = []
    for path in (ROOT / "lengthxfer").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare) and path.name not in ("registry.py", "migrations.py"):
                texts = {x.value for x in ast.walk(node) if isinstance(x, ast.Constant)}
                if texts & METHODS.keys() and "name" in ast.unparse(node):
                    faults.append(f"{path.name}: {ast.unparse(node)}")
    assert faults == []
