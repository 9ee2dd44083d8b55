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
    **dict.fromkeys(["features", "updaters", "storage"], 2),
    **dict.fromkeys(["_base", "supervised", "mixture", "bandit", "rl"], 3),
    **dict.fromkeys(["envs", "sklearn", "torch", "river", "sweeps", "__main__"], 4),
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


def executed(node):
    """Walk a syntax tree, but for what only a type checker reads."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from executed(child)


def imports():
    """Map each module of the package to those that it imports, wherever in the file it does."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "egd").rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in executed(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names} & paths.keys()
            elif isinstance(node, ast.ImportFrom) and node.module in paths:
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in paths else node.module for name in inner}
    return graph


def test_there_is_no_import_cycle():
    graph = imports()
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("egd._jit") < order.index("egd.rl.td") < order.index("egd")


def test_no_floor_imports_a_higher_one():
    def floor(module):
        return 4 if module == "egd" else FLOORS.get(module.split(".")[1], 1)

    upwards = [(a, b) for a, used in imports().items() for b in used if floor(b) > floor(a)]
    assert upwards == []


def test_nothing_imports_numbas_private_modules():
    inside = re.compile(r"\bnumba\.(core|np|cpython|_[a-z])|from numba import .*\bcore\b")
    sources = [*(ROOT / "egd").rglob("*.py"), *(ROOT / "benchmarks").rglob("*.py")]
    assert [path.name for path in sources if inside.search(path.read_text("utf-8"))] == []
