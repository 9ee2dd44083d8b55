"""How plain Python becomes cached machine code.

State is a ``NamedTuple`` of arrays. Functions marked `kernel`, and methods marked `method`, stay
ordinary Python, and compiled code can call them too. `bind` compiles one for the types of its
arguments, or interprets it when an argument cannot be compiled, as a user's updater cannot.
"""

import contextlib
import gc
import hashlib
import pickle
import re
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, Literal, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable

from egd._pacing import uninterrupted

# The first and the last series of Numba on whose private names `calls` has been tested.
TESTED = (0, 62), (0, 68)
if TESTED[0] <= tuple(map(int, re.findall(r"\d+", numba.__version__)[:2])) <= TESTED[1]:
    from egd._compile import calls as backend
else:
    from egd._compile import public as backend  # type: ignore[no-redef]

Function = TypeVar("Function", bound=Callable[..., Any])

_bound: dict[Hashable, Callable[..., Any]] = {}
_types: dict[int, Any] = {}  # those whose ids are in the keys of `_bound`


def kernel(function: Function) -> Function:
    """Let compiled code call ``function``."""
    backend.allow(function, set())
    return function


def reduction(function: Function) -> Function:
    """Mark a `kernel` or a `method` whose sums may be reordered, so that they vectorise."""
    backend.allow(function, {"reassoc", "contract"})
    return function


method = kernel  # of a named tuple


def emitted(emit: Callable[..., Any], result: Callable[..., Any]) -> Callable[[Function], Function]:
    """Give a function a compiled meaning: ``emit`` writes its code, ``result`` gives its type."""

    def register(function: Function) -> Function:
        type_callable(function)(lambda context: result)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register


class Interpreted:
    """Base of state that only Python can run."""


UNTYPED = Interpreted()  # the type of such state, and of any tuple that holds it


def bind(function: Function, *examples: object, release_gil: bool = False) -> Function:
    """Return ``function``, ready to be called with arguments like ``examples``.

    The result does not check its arguments' types: every array must have its example's dtype and
    dimensions, and be C-contiguous, except a vector in a tuple whose example is strided. An example
    may also be a Numba type.
    """
    leaves: list[object] = []
    for example in examples:
        _describe(example, leaves)
    key = (function, release_gil, *leaves)
    if key not in _bound:
        if numba.config.DISABLE_JIT or Interpreted in leaves:  # type: ignore[attr-defined]
            _bound[key] = _interpret(function)
        else:
            signature = tuple(e if isinstance(e, types.Type) else type_of(e) for e in examples)
            _bound[key] = _compile(function, signature, release_gil).compile(signature)
    return _bound[key]  # type: ignore[return-value]


def standalone(function: Callable[..., Any], signature: Any) -> Any:
    """Compile ``function`` for one signature, as a value that can be passed to a kernel."""
    dispatcher = _compile(function, signature, release_gil=False, passable=True)
    dispatcher.disable_compile()
    return dispatcher


def type_of(value: object, in_tuple: bool = False) -> Any:
    """Return a Numba type that ignores whether arrays are read-only, so that one build serves."""
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, _layout(value, in_tuple))
    if isinstance(value, tuple):
        items = [type_of(item, True) for item in value]
        return UNTYPED if UNTYPED in items else types.BaseTuple.from_types(items, type(value))
    if isinstance(value, Interpreted):
        return UNTYPED
    return types.TypeRef(value) if isinstance(value, types.Type) else numba.typeof(value)


def _layout(array: np.ndarray, in_tuple: bool) -> Literal["A", "C"]:
    # By its stride and not its flags, by which a view of one entry would be contiguous.
    return "A" if in_tuple and array.ndim == 1 and array.strides[0] > array.itemsize else "C"


def _describe(value: object, leaves: list[object], in_tuple: bool = False) -> None:
    """List what decides a value's Numba type, far faster than ``numba.typeof`` finds it."""
    if isinstance(value, np.ndarray):
        leaves.append((value.dtype, value.ndim, _layout(value, in_tuple)))
    elif isinstance(value, tuple):
        leaves.append(type(value))
        for item in value:
            _describe(item, leaves, True)
    elif type(value) in (int, float, bool):
        leaves.append(type(value))
    elif isinstance(value, Interpreted):
        leaves.append(Interpreted)
    elif isinstance(value, types.Type):
        _types[id(value)] = value
        leaves.append(id(value))  # hashing a type would walk through all its parts
    else:
        leaves.append(type(value))


def _interpret(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        with uninterrupted(), np.errstate(all="ignore"):  # kernels look at their results instead
            result = function(*arguments)
        return result.item() if isinstance(result, np.generic) else result

    return run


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


@_uncollected()
def _compile(function: Any, signature: Any, release_gil: bool, passable: bool = False) -> Any:
    # Numba names its cache files after the function. A name of its own for each build means that
    # an edit to a callee is never missed, and that processes never race to number one index.
    checked = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
    processor = backend.processor()
    build = repr((SOURCE_DIGEST, signature, release_gil, checked, numba.__version__, processor))
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_" + hashlib.sha256(build.encode()).hexdigest()[:16]
    options: dict[str, Any] = backend.options(passable) | {"nogil": release_gil}
    try:
        dispatcher = numba.njit(cache=True, **options)(twin)
        try:
            dispatcher.compile(signature)
        except (EOFError, pickle.UnpicklingError):  # a cache file cut short, as by a power cut
            dispatcher.recompile()  # empties this function's cache
            dispatcher.compile(signature)
    except (RuntimeError, OSError):  # nowhere to write a cache, or no room in it
        dispatcher = numba.njit(**options)(twin)
        dispatcher.compile(signature)
    return dispatcher


def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


# Taken now: after an upgrade under a running process, the files no longer describe its code.
SOURCE_DIGEST = _source_digest()
