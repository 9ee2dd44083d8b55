import os
import subprocess
import sys
import textwrap

import pytest

from egd._fingerprint import Fingerprint

PRELUDE = """
import abc, collections, dataclasses, enum, functools, logging, re, sys, threading, typing
import importlib, numba, numpy as np, pandas as pd
"""

# Each defines f, whose behaviour depends on the digit put in place of "?".
SOURCES = {
    "constant": "def f(): return ?",
    "nested code": "def f(): return [(lambda: ?)() for _ in 'a']",
    "default": "def f(a=?): return a",
    "keyword default": "def f(*, a=?): return a",
    "closure": "f = (lambda a: lambda: a)(?)",
    "attribute": "def f(): return f.a\nf.a = ?",
    "global": "A = ?\ndef f(): return A",
    "global in nested code": "A = ?\ndef f(): return [A for _ in 'a']",
    "global by name": "A = ?\ndef f(): return eval('A')",
    "array": "A = np.zeros(5000); A[2500] = ?\ndef f(): return A",
    "object array": "A = np.array([None, ?])\ndef f(): return A",
    "frame": "A = pd.DataFrame({'a': [?], 'b': ['x']})\ndef f(): return A",
    "generator state": "A = np.random.default_rng(?)\ndef f(): return A",
    "global random": "from numpy.random import rand as g\ndef f(): return g(?)",
    "dict view": "A = {?: 0}.keys()\ndef f(): return A",
    "set": "A = {'x', 'y', 'z', ?}\ndef f(a): return A, a in {'p', 'q', 'r'}",
    "containers": "A = collections.OrderedDict(a=collections.deque([?]))\ndef f(): return A",
    "pattern": "A = re.compile('?')\ndef f(): return A",
    "cycle": "A = [?]; A.append(A)\ndef f(): return A",
    "helper's helper": "def h(): return ?, f\ndef g(): return h()\ndef f(): return g()",
    "table of helpers": "T = {'a': lambda: ?}\ndef f(): return T",
    "library function": "g = [0, np.mean, np.median][?]\ndef f(): return g",
    "ufunc": "g = [0, np.sin, np.cos][?]\ndef f(): return g",
    "partial argument": "f = functools.partial(lambda a: a, a=?)",
    "partial code": "f = functools.partial(lambda a: a + ?, 0)",
    "memoised": "@functools.cache\ndef g(): return ?\ndef f(): return g()",
    "decorated": "@np.errstate(all='ignore')\ndef f(): return ?",
    "dispatching": "@functools.singledispatch\ndef f(a): return ?",
    "compiled": "A = ?\n@numba.njit\ndef g(): return A\ndef f(): return g()",
    "vectorised": "@numba.vectorize\ndef g(a): return a + ?\ndef f(): return g(1)",
    "object state": "class C:\n def __call__(s): return s.a\nf = C(); f.a = ?",
    "attributes set by methods": "class C:\n def g(s): s.a = s.b = s.c = s.d = ?\nf = C().g",
    "slots": "class C:\n __slots__ = ['a']\nf = C(); f.a = ?",
    "inherited method": "class B(abc.ABC):\n def g(s): return ?\nclass C(B): pass\nf = C().g",
    "property": "class C:\n @property\n def a(s): return ?\nf = C()",
    "cached property": "class C:\n @functools.cached_property\n def a(s): return ?\nf = C()",
    "static method": "class C:\n @staticmethod\n def a(): return ?\ndef f(): return C.a()",
    "dataclass": "@dataclasses.dataclass\nclass C:\n a: int = ?\ndef f(): return C()",
    "made class": "C = dataclasses.make_dataclass('C', [('a', int, ?)])\ndef f(): return C()",
    "named tuple": "class C(typing.NamedTuple):\n a: int = ?\ndef f(): return C()",
    "enum": "class C(enum.Enum):\n A = ?\ndef f(): return C.A",
    "handles": "H = threading.Lock(), sys.stderr, logging.getLogger('a')\ndef f(): return H, ?",
    "module's function": "import helpers\ndef f(): return helpers.g()",
    "module as a value": "import helpers\ndef f(): return getattr(helpers, 'g')()",
    "assigned in a module": "helpers.A = ?\ndef f():\n from helpers import A\n return A",
    "module by name": "helpers.A = ?\ndef f(): return importlib.import_module('helpers').A",
}


def digests(folder, digit, hash_seed, padding=""):
    """Fingerprint every source in turn, as the main script of a new process."""
    (folder / "helpers.py").write_text(f"{padding}def g(): return {digit}")
    script = PRELUDE + "from egd._fingerprint import Fingerprint\n"
    for source in SOURCES.values():
        script += "for name in ['A', 'B', 'C', 'H', 'T', 'f', 'g', 'h']: globals().pop(name, 0)\n"
        script += f"{padding}{source.replace('?', digit)}\nprint(Fingerprint(f).digest)\n"
    # "global by name" reaches every global, this one included.
    script = script.replace("import Fingerprint\n", "import Fingerprint\nname = ''\n")
    (folder / "main.py").write_text(script)
    env = os.environ | {"PYTHONHASHSEED": hash_seed}
    output = subprocess.check_output([sys.executable, "-B", folder / "main.py"], env=env, text=True)
    return dict(zip(SOURCES, output.split(), strict=True))


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    return [
        digests(tmp_path_factory.mktemp("study"), *arguments)
        for arguments in [("1", "1"), ("1", "2", "# A comment.\n\n"), ("2", "1")]
    ]


@pytest.mark.slow
def test_the_digest_follows_behaviour_across_processes(versions):
    first, moved, changed = versions
    assert first == moved
    assert [case for case in SOURCES if first[case] == changed[case]] == []


def digest(source):
    namespace = {"__name__": "study"}
    exec(textwrap.dedent(source), namespace)
    return Fingerprint(namespace["f"]).digest


def test_globals_that_are_not_named_do_not_count():
    assert digest("A = 1\ndef f(x): return x") == digest("A = 2\ndef f(x): return x")


def test_equal_values_of_other_types_differ():
    values = [1, 1.0, True, "1", b"1", (1,), [1], {1}, 0.0, -0.0, ("a", "b"), ("ab",), {1: None}]
    assert len({Fingerprint(value).digest for value in values}) == len(values)


@pytest.mark.slow
def test_tensors_count_by_their_entries():
    torch = pytest.importorskip("torch")
    tensors = [torch.full((2, 3), x, dtype=torch.bfloat16)[:, 0] for x in (1, 1, 2)]
    first, same, other = (Fingerprint(tensor).digest for tensor in tensors)
    assert first == same != other
