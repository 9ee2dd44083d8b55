"""How plain Python becomes cached machine code, by Numba's public API.

A kernel is an ordinary function of numbers, arrays and named tuples of those. It allocates nothing,
and reports trouble by a `Status`. `bind` compiles one, with all that it calls, or interprets it
when an argument is `Interpreted`, as a user's updater is.
"""

import contextlib
import dis
import enum
import functools
import gc
import hashlib
import itertools
import os
import pickle
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba import types

from egd._pacing import uninterrupted
from egd._types import Settings

Function = TypeVar("Function", bound=Callable[..., Any])
Signature: TypeAlias = Any  # Numba's, or a tuple of its types

_OPTIONS: dict[object, dict[str, object]] = {}  # for each function that a kernel may call
_STAND_INS: dict[object, tuple[object, str]] = {}  # what runs in its place, and a digest of that
# This option leaves out reference counts. A Numba that drops it gives slower kernels, but works.
_NO_RUNTIME = {"_nrt": False}
_DIGEST = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
_bound: dict[Hashable, Callable[..., Any]] = {}


class Status(enum.IntEnum):
    """How a step ended. Unless it is `OK`, the step was not taken."""

    OK = 0
    BAD_INPUT = 1
    STEP_OVERFLOWS = 2
    PREDICTION_OVERFLOWS = 3
    NEEDS_ROOM = 4


class Interpreted:
    """Base of state that only Python can run."""


def kernel(function: Function) -> Function:
    """Let compiled code call ``function``."""
    _OPTIONS.setdefault(function, {"fastmath": False, "forceinline": False})
    return function


def inlined(function: Function) -> Function:
    """Mark a `kernel` that is copied into each caller, since a call would cost more than it."""
    _OPTIONS[kernel(function)]["forceinline"] = True
    return function


def spliced(function: Function) -> Function:
    """Mark a thin `kernel` around large ones, whose text is copied into its caller.

    That spares compiling all that it calls once more. It cannot test an argument for None.
    """
    _OPTIONS[kernel(function)]["inline"] = "always"
    return function


def reduction(function: Function) -> Function:
    """Mark a `kernel` whose sums may be reordered, so that they vectorise.

    Any more of ``fastmath`` would remove the checks for NaN.
    """
    _OPTIONS[kernel(function)]["fastmath"] = {"reassoc", "contract"}
    return function


def compiled_as(stand_in: object, digest: str = "") -> Callable[[Function], Function]:
    """Give a function another meaning in compiled code. ``digest`` changes when that does."""

    def register(function: Function) -> Function:
        _STAND_INS[function] = stand_in, digest
        return function

    return register


def bind(function: Function, *examples: object, release_gil: bool = False) -> Function:
    """Return ``function``, ready to be called with arguments like ``examples``.

    The result does not check its arguments' types: every array must be C-contiguous, with its
    example's dtype and dimensions. An example may also be a Numba type.
    """
    leaves: list[object] = []
    _describe(examples, leaves)
    key = (function, release_gil, *leaves)
    if key not in _bound:
        if numba.config.DISABLE_JIT or Interpreted in leaves:  # type: ignore[attr-defined]
            _bound[key] = _interpret(function)
        else:
            signature = tuple(map(type_of, examples))
            _bound[key] = _compile(function, signature, release_gil).compile(signature)
    return cast(Function, _bound[key])


def standalone(function: Callable[..., object], signature: Signature) -> Callable[..., Any]:
    """Compile ``function`` for one signature, as a value that can be passed to a kernel."""
    dispatcher = _compile(function, signature, release_gil=False, passable=True)
    dispatcher.disable_compile()
    return dispatcher


def type_of(value: object) -> types.Type:
    """Return a Numba type that ignores whether arrays are read-only, so that one build serves."""
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(type_of, value)), type(value))
    return value if isinstance(value, types.Type) else numba.typeof(value)


def _describe(values: tuple[object, ...], leaves: list[object]) -> None:
    """List what decides the values' Numba types, far faster than ``numba.typeof`` finds them."""
    for value in values:
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous, "a kernel would read the wrong entries"
            leaves += value.dtype, value.ndim
        elif isinstance(value, tuple):
            leaves += type(value), len(value)
            _describe(value, leaves)
        elif isinstance(value, Interpreted):
            leaves.append(Interpreted)
        else:
            leaves.append(value if isinstance(value, types.Type) else type(value))


def _interpret(function: Callable[..., object]) -> Callable[..., object]:
    def run(*arguments: object) -> object:
        with uninterrupted(), np.errstate(all="ignore"):  # kernels look at their results instead
            result = function(*arguments)
        return result.item() if isinstance(result, np.generic) else result

    return run


def _compile(
    function: Callable[..., object], signature: Signature, release_gil: bool, passable: bool = False
) -> Any:  # noqa: ANN401
    # Numba names its cache files after the function, and misses an edit to a callee. With a name
    # for each build no edit is missed, and processes never race to number one index.
    checked = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
    machine = os.environ.get("NUMBA_CPU_NAME", llvmlite.binding.get_host_cpu_name())
    options: Settings = _options(function) | {
        "nogil": release_gil,
        "no_cfunc_wrapper": not passable,
    }
    build = _digest(function), _DIGEST, _spelled(signature), _spelled(options), checked, machine
    twin = _twin(function)
    twin.__qualname__ += "_" + _hash((build, numba.__version__))[:16]
    with _uncollected():
        try:
            dispatcher = numba.njit(cache=True, **options)(twin)
            try:
                dispatcher.compile(signature)
            except (EOFError, pickle.UnpicklingError):  # a cache file cut short by a power cut
                dispatcher.recompile()  # empties this function's cache
                dispatcher.compile(signature)
        except KeyError as error:
            if "_nrt" not in str(error) or _NO_RUNTIME.pop("_nrt", None) is None:
                raise
            _callee.cache_clear()
            return _compile(function, signature, release_gil, passable)
        except (RuntimeError, OSError):  # nowhere to write a cache, or no room in it
            dispatcher = numba.njit(**options)(twin)
            dispatcher.compile(signature)
    return dispatcher


def _options(function: object) -> Settings:
    return {"error_model": "numpy"} | _NO_RUNTIME | _OPTIONS.get(function, {})


def _twin(function: Callable[..., object]) -> FunctionType:
    """Return a copy of a function that calls the compiled forms of other kernels."""
    space = dict(function.__globals__)
    for (name, member), value in _globals_of(function).items():
        value = _callee(value) if isinstance(value, FunctionType) else value
        if not member:
            space[name] = value
            continue
        if space[name] is function.__globals__[name]:
            space[name] = ModuleType(name)
        setattr(space[name], member, value)
    return FunctionType(function.__code__, space, argdefs=function.__defaults__)


@functools.cache
def _callee(function: FunctionType) -> object:
    """Return one compiled form for all of a kernel's callers, so that it is built only once."""
    if function in _STAND_INS:
        return _STAND_INS[function][0]
    if function not in _OPTIONS:
        return function
    lean: Settings = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**_options(function), **lean)(_twin(function))


@functools.cache
def _digest(function: FunctionType) -> str:
    """Sum up all that a kernel's machine code depends on: its code, callees and constants."""
    if function in _STAND_INS:
        return _STAND_INS[function][1]
    code = function.__code__, function.__defaults__, _OPTIONS.get(function)
    return _hash(_spelled([function.__qualname__, code, _globals_of(function)]))


def _spelled(value: object) -> object:
    """Describe a value in terms that are the same in every process."""
    if isinstance(value, FunctionType):
        return _digest(value) if value in _OPTIONS or value in _STAND_INS else value.__qualname__
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _spelled(value.co_consts)
    if isinstance(value, types.BaseTuple):
        return str(value), getattr(value, "fields", ()), _spelled(value.types)  # type: ignore[attr-defined]
    if isinstance(value, enum.EnumMeta):
        return [repr(member) for member in vars(value)["_member_map_"].values()]
    if isinstance(value, type | ModuleType):
        return value.__name__, getattr(value, "_fields", ())
    if isinstance(value, dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else value
        return sorted(repr(_spelled(item)) for item in items)
    if isinstance(value, tuple | list):
        return [_spelled(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return getattr(value, "__name__", None) or repr(value)


def _globals_of(function: Callable[..., object]) -> dict[tuple[str, str], object]:
    """Return the globals that a function reads, by name, and by member for one of our modules."""
    found, space = {}, function.__globals__
    steps = (step for step in dis.get_instructions(function) if step.opname != "EXTENDED_ARG")
    for step, following in itertools.pairwise(steps):
        if step.opname == "LOAD_GLOBAL" and (name := step.argval) in space:
            ours = isinstance(space[name], ModuleType) and space[name].__name__.startswith("egd.")
            member = following.argval if ours else ""
            found[name, member] = getattr(space[name], member) if member else space[name]
    return found


def _hash(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the garbage collector, which would walk a compiler's many objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
