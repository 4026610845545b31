"""Includes and imports point one way."""

import ast
import graphlib
import re

# Each folder may include only from itself and those before it.
FOLDERS = [
    *("runtime", "kernels", "algebra", "data", "scan", "basis", "design", "gram", "fixed_effects"),
    *("penalty", "equations", "solvers/direct", "solvers/dual", "solvers/cg"),
    *("solvers/active_set", "solvers/batched", "solvers", "tuning", "results", "mixed"),
    *("inference", "io", "one_row", "estimators", "glm", "datasets"),
]


def includes(path):
    return re.findall(r'^#include "(.*)"', path.read_text(), re.M)


def test_a_folder_includes_only_from_those_above_it(root):
    top = root / "cpp/src"
    folders = {path: path.parent.relative_to(top).as_posix() for path in top.rglob("*.?pp")}
    assert set(folders.values()) == set(FOLDERS)
    upward = [
        (path.name, name)
        for path, folder in folders.items()
        for name in includes(path)
        if FOLDERS.index(name.rpartition("/")[0]) > FOLDERS.index(folder)
    ]
    assert upward == []


def test_the_manual_lists_the_folders_in_that_order(root):
    page = (root / "docs/architecture.md").read_text()
    assert re.findall(r"^\| `([\w/]+)/` \|", page, re.M) == FOLDERS


def test_the_public_headers_and_the_bindings_see_nothing_private(root):
    paths = [*(root / "cpp/include/gramfit").iterdir(), *(root / "python/bindings").glob("*.?pp")]
    assert {name for path in paths for name in includes(path)} == {
        "bindings.hpp",
        "gil.hpp",
        "progress.hpp",
        "row_source.hpp",
    }


def test_the_packages_modules_import_each_other_in_no_circle(root):
    """Imports inside functions, and those for the type checker, count too."""
    graph = {}
    for path in (root / "python/gramfit").rglob("*.py"):
        parts = path.relative_to(root / "python").with_suffix("").parts
        graph[parts] = {
            (*parts[: -node.level], *(node.module.split(".") if node.module else []), *name)
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom) and node.level
            for name in [[], *([alias.name] for alias in node.names)]
        }
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index(("gramfit", "_input", "frames")) < order.index(("gramfit", "_input", "data"))


def test_no_folder_has_many_files(root):
    folders = [*(root / "cpp/src").rglob("*/"), root / "python/gramfit"]
    assert [folder.name for folder in folders if len(list(folder.glob("*.*"))) > 35] == []
