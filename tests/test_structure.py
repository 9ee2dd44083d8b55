"""The public names are documented, and imports point only downwards."""

import ast
import graphlib
import importlib
import inspect
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FLOORS = {
    "_features": 2,
    "_updaters": 2,
    "_storage": 2,
    "_loading": 4,
    "__main__": 4,
    "_learner": 3,
    "_steps": 3,
    "_supervised": 3,
    "_mixing": 3,
    "_bandit": 3,
    "_rl": 3,
    "envs": 4,
    "sklearn": 4,
    "torch": 4,
    "river": 4,
    "_sweep": 4,
}


@pytest.mark.parametrize("name", ["egd", "egd.envs", "egd.river", "egd.sklearn", "egd.torch"])
def test_every_public_name_is_documented(name):
    if name == "egd.torch":
        pytest.importorskip("torch")
    module = importlib.import_module(name)
    public = {n: getattr(module, n) for n in module.__all__}
    public = {n: item for n, item in public.items() if not inspect.ismodule(item)}
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(rf"auto\w+:: {name}\.(\w+)(?:\(\))?$", page, re.M)) == set(public)
    for title, item in public.items():
        assert item.__doc__, title
        for base in getattr(item, "__mro__", ()):
            for member, value in vars(base).items() if base.__module__.startswith("egd") else ():
                if member[0] != "_" and (inspect.isroutine(value) or isinstance(value, property)):
                    assert inspect.getdoc(getattr(item, member)), f"{title}.{member}"


def imports():
    """Map each module of the package to those that it imports, wherever in the file it does."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "egd").rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names} & paths.keys()
            elif isinstance(node, ast.ImportFrom) and node.module in paths:
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in paths else node.module for name in inner}
    return graph


def test_there_is_no_import_cycle():
    graph = imports()
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("egd._compile.jit") < order.index("egd.rl.td") < order.index("egd")


def test_no_floor_imports_a_higher_one():
    def floor(module):
        return 4 if module == "egd" else FLOORS.get(module.split(".")[1], 1)

    upwards = [(a, b) for a, used in imports().items() for b in used if floor(b) > floor(a)]
    assert upwards == []


def test_only_one_folder_reaches_inside_numba():
    inside = re.compile(r"\bllvmlite\b|\bnumba\.(core|np|cpython|_)|from numba import .*\bcore\b")
    users = {
        path for path in (ROOT / "egd").rglob("*.py") if inside.search(path.read_text("utf-8"))
    }
    assert {path.parent.name for path in users} == {"_compile"}
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert all(f"`{path.name}`" in page.partition("Private names")[2] for path in users)
