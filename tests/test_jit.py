"""The kernel machinery, as the rest of a user's program meets it."""

import ast
import collections
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from pairs import needs_jit

import egd
from egd._compile import jit
from egd._compile.parcel import Parcel, opened

ROOT = Path(__file__).parents[1]
Cell = collections.namedtuple("Cell", "value row")
Everything = collections.namedtuple("Everything", "value slope apply prefetch encode forward")


@needs_jit
def test_a_users_named_tuple_may_have_fields_named_like_kernel_methods():
    egd.LinearRegressor(1, egd.GD(0.1)).learn([1.0], 1.0)

    @numba.njit
    def total(cell):
        return cell.value + cell.row + Cell(1, 2).row

    assert total(Cell(0.5, 3)) == 5.5  # of mixed types
    assert total(Cell(4, 3)) == 9  # of one type
    read = numba.njit(eval(f"lambda t: (t.{', t.'.join(Everything._fields)})"))
    numbers = tuple(range(len(Everything._fields)))
    assert read(Everything(*numbers)) == numbers


def test_a_read_only_array_shares_the_build_of_a_writable_one():
    frozen = np.frombuffer(bytes(16))
    writable = numba.typeof((np.zeros(2), Cell(np.zeros(2), 1.0)))
    assert jit.type_of((frozen, Cell(frozen, 1.0))) == writable


class Scaled(NamedTuple):
    column: np.ndarray

    @jit.method
    def mixed(self, i):
        return self.column[i]

    @jit.method
    def alike(self, i, factor=10.0):
        self.column[i] *= factor

    alias = mixed


class Shifted(NamedTuple):
    mixed_in: Scaled
    alike: float  # a field with the name of another class's method

    @jit.method
    def mixed(self, i, j, shift=0.5):
        return self.mixed_in.mixed(i) + self.mixed_in.alias(j) + self.alike + shift


def _use(parcel):
    shifted = opened(parcel)
    shifted.mixed_in.alike(1)
    return shifted.mixed(1, 2) + shifted.mixed(0, 0, 0.0)


@pytest.mark.parametrize("width", [1, 3])
def test_methods_of_one_name_and_strided_vectors_in_a_parcel(width):
    table = np.arange(1.0, 4.0).repeat(width).reshape(3, width)
    parcel = Parcel.of(Shifted(Scaled(table[:1, 0]), 100.0))
    parcel.refill(Shifted(Scaled(table[:, 0]), 100.0))
    assert jit.bind(_use, parcel)(parcel) == 123.5 + 102
    assert table[1].tolist() == [20, 2, 2][:width]


def test_no_kernel_passes_a_keyword_to_a_method():
    """Numba's public API cannot, where methods of one name differ."""
    trees = [ast.parse(path.read_bytes()) for path in Path(egd.__file__).parent.rglob("*.py")]
    kernels = [
        node
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and {"kernel", "method", "reduction"} & set(map(ast.unparse, node.decorator_list))
    ]
    names = {node.name for node in kernels}
    calls = [node for kernel in kernels for node in ast.walk(kernel) if isinstance(node, ast.Call)]
    methods = [call for call in calls if getattr(call.func, "attr", None) in names]
    assert methods
    assert [ast.unparse(call) for call in methods if call.keywords] == []


def on_a_later_numba(*arguments, first="pass"):
    script = f"import later_numba, sys; {first}; import pytest; sys.exit(pytest.main(sys.argv[1:]))"
    paths = os.pathsep.join(map(str, [Path(egd.__file__).parents[1], ROOT / "tests"]))
    done = subprocess.run(
        [sys.executable, "-c", script, "-q", "-p", "no:cacheprovider", *arguments],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@needs_jit
def test_a_later_numba_compiles_by_its_public_api():
    on_a_later_numba(__file__, "-k", "one_name")


@needs_jit
@pytest.mark.slow
def test_a_later_numba_may_insist_on_its_runtime(tmp_path):
    first = "import numba; del numba.core.cpu._options_mixin._nrt"
    first += f"; numba.config.CACHE_DIR = {str(tmp_path)!r}"
    first += "; from egd._compile import public; assert not public._without_runtime()"
    on_a_later_numba(__file__, "-k", "one_name", first=first)


@needs_jit
@pytest.mark.slow
def test_a_later_numba_gives_the_readmes_results():
    on_a_later_numba("--doctest-glob=*.md", "README.md", __file__, "-k", "README or users_named")
