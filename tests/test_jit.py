"""The kernel machinery: what it compiles, what it interprets, and what makes it compile again."""

import collections
import types
from typing import NamedTuple

import numba
import numpy as np
import pytest
from pairs import needs_jit

from egd import _jit
from egd._jit import Interpreted, Status, bind, kernel

Pair = collections.namedtuple("Pair", "first second")


@kernel
def _last(values):
    return values[-1]


def _read(pair):
    return Status.OK if pair.second is None else Status.BAD_INPUT, _last(pair.first)


def test_an_index_means_what_it_means_in_python():
    pair = Pair(np.arange(3.0), 1.0)
    assert bind(_read, pair)(pair) == (Status.BAD_INPUT, 2.0)


def test_state_that_only_python_can_run_is_interpreted():
    def name_of(pair):
        return type(pair.second).__name__

    pair = Pair(np.arange(3.0), Interpreted())
    assert bind(name_of, pair)(pair) == "Interpreted"


def test_a_read_only_array_shares_the_build_of_a_writable_one():
    frozen = np.frombuffer(bytes(16))
    writable = numba.typeof((np.zeros(2), Pair(np.zeros(2), 1.0)))
    assert _jit.type_of((frozen, Pair(frozen, 1.0))) == writable


def test_a_strided_array_is_refused():
    with pytest.raises(AssertionError, match="wrong entries"):
        bind(_last, np.zeros(4)[::2])


def digest(source):
    """Return what the kernel `entry` of a module is filed under."""
    space = {"kernel": kernel, "other": types.ModuleType("egd.other")}
    exec(source, space)
    return _jit._digest(space["entry"])


MODULE = """
RATE, UNUSED, other.SHIFT = 0.5, 1, 3.0
@kernel
def inner(x, power=2):
    return RATE * x**power + other.SHIFT
@kernel
def apart(x):
    return x - UNUSED
def entry(x):
    return inner(x)
"""


@pytest.mark.parametrize(
    "edit", [("0.5", "0.6"), ("RATE * x", "RATE + x"), ("power=2", "power=3"), ("3.0", "4.0")]
)
def test_an_edit_to_what_a_kernel_reaches_recompiles_it(edit):
    assert digest(MODULE.replace(*edit)) != digest(MODULE)


@pytest.mark.parametrize(
    "edit", [("0.5, 1", "0.5, 2"), ("x - UNUSED", "x"), ("\ndef e", "\n\ndef e")]
)
def test_any_other_edit_does_not(edit):
    assert digest(MODULE.replace(*edit)) == digest(MODULE)


def test_fields_that_change_places_recompile_a_kernel():
    def filed(*fields):
        kind = NamedTuple("State", [(name, float) for name in fields])
        return _jit._spelled(_jit.type_of((kind(1.0, 2.0),)))

    assert filed("a", "b") == filed("a", "b") != filed("b", "a")


@needs_jit
def test_a_numba_without_the_option_for_its_runtime_still_compiles(monkeypatch, tmp_path):
    def njit(**options):
        if "_nrt" in options:
            raise KeyError("Unrecognized options: {'_nrt'}")
        return compile_as_usual(**options)

    def doubled(x):
        return 2 * x

    compile_as_usual = numba.njit
    monkeypatch.setattr(numba, "njit", njit)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_jit, "_NO_RUNTIME", dict(_jit._NO_RUNTIME))
    assert bind(doubled, 1.0)(1.5) == 3.0
