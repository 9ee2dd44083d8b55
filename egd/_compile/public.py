"""How compiled code calls a kernel, by Numba's public extension API.

This serves a version of Numba that `calls` has not been tested on. It compiles more slowly.
"""

import collections
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.extending import overload_method, register_jitable

_INLINED = {"error_model": "numpy", "forceinline": True}

_fastmath: dict[Callable[..., Any], set[str]] = {}  # for each function that compiled code may call
_method_names: set[str] = set()


def allow(function: Callable[..., Any], fastmath: set[str]) -> None:
    """Let compiled code call ``function``, by name or as a method of a named tuple."""
    _fastmath[function] = fastmath
    register_jitable(fastmath=fastmath or False, **_INLINED)(function)


def options(passable: bool) -> dict[str, Any]:
    """Return the options of an entry point, having told Numba of the methods that it may call."""
    methods: dict[str, set[Callable[..., Any]]] = collections.defaultdict(set)
    for kind in _descendants(tuple):
        for base in kind.__mro__[:-2]:
            for name, member in vars(base).items():
                if inspect.isfunction(member) and member in _fastmath:
                    methods[name].add(member)
    for name in methods.keys() - _method_names:
        _allow_methods(name, methods[name])
        _method_names.add(name)
    return {"error_model": "numpy"} | _without_runtime()


def processor() -> Any:
    """Return the kind of processor that code is built for."""
    return llvm.get_process_triple(), os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())


def _descendants(kind: type) -> Iterator[type]:
    children: list[type] = type.__subclasses__(kind)
    for child in children:
        yield child
        yield from _descendants(child)


def _allow_methods(name: str, functions: set[Callable[..., Any]]) -> None:
    """Numba finds a method by its name alone, and wants one signature for all that have it."""
    shapes = {(f.__code__.co_argcount, f.__defaults__, bool(_fastmath[f])) for f in functions}
    example = next(iter(functions))

    def choose(receiver, *arguments):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN002, ANN202
        function = getattr(getattr(receiver, "instance_class", None), name, None)
        if function not in _fastmath:
            return None
        if len(shapes) == 1:
            return function
        return lambda receiver, *arguments: function(receiver, *arguments)  # one more to compile

    liberties: Any = False
    if len(shapes) == 1:
        choose.__signature__ = inspect.signature(example)  # type: ignore[attr-defined]
        liberties = _fastmath[example] or False
    # On BaseNamedTuple, this would hide every field of the same name.
    settings: dict[str, Any] = {"jit_options": _INLINED | {"fastmath": liberties}, "strict": False}
    overload_method(types.BaseTuple, name, **settings)(choose)


@functools.cache
def _without_runtime() -> dict[str, Any]:
    """Return the option that leaves out reference counts, which slow a kernel 20-fold, if any."""
    option: dict[str, Any] = {"_nrt": False}
    try:
        numba.njit("void()", **option)(lambda: None)
    except Exception:  # however a later Numba refuses an option that it has dropped
        return {}
    return option
