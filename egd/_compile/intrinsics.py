"""Machine instructions that Numba does not spell. Each has a plain Python meaning too."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from egd._compile.jit import INLINED


def at(index: Any) -> Any:
    """Promise that an index is not negative: the test for one stops a loop from vectorising."""
    return index


@overload(at, jit_options=INLINED, strict=False)
def _at(index: Any) -> Any:
    return lambda index: np.uint64(index)


def pick(source: Any, index: int) -> Any:
    """Return an entry of an array, or a number that stands for every entry."""
    return source[index] if isinstance(source, np.ndarray) else source


@overload(pick, jit_options=INLINED, strict=False)
def _pick(source: Any, index: Any) -> Any:
    if isinstance(source, types.Array):
        return lambda source, index: source[at(index)]
    return lambda source, index: source


def fma(a: float, b: float, c: float) -> float:
    """Return ``a*b + c``, in one instruction where there is one."""
    return a * b + c


@intrinsic
def _fmuladd(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double] * 3)
        function = builder.module.declare_intrinsic("llvm.fmuladd", [double], kind)
        return builder.call(function, arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


@overload(fma, jit_options=INLINED, strict=False)
def _fma(a: Any, b: Any, c: Any) -> Any:
    return lambda a, b, c: _fmuladd(a, b, c)  # type: ignore[call-arg]


def prefetch(array: np.ndarray, index: int) -> None:
    """Start to load a flat entry of ``array`` into the cache. Any index is harmless."""


@intrinsic
def _request(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, word(0), word(2), word(1)])  # read, into L2, data
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


@overload(prefetch, jit_options=INLINED, strict=False)
def _prefetch(array: Any, index: Any) -> Any:
    return lambda array, index: _request(array, index)  # type: ignore[call-arg]


def one_by_one(index: int) -> int:
    """Return an index, and keep the loop around it from vectorising.

    Vector loads from scattered places are slower than plain ones on many processors.
    """
    return index


@intrinsic
def _opaque(_: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)])
        call = builder.asm(kind, "", "=r,0", arguments, side_effect=False)
        call.attributes.add("readnone")
        return call

    return types.int64(types.int64), emit


@overload(one_by_one, jit_options=INLINED, strict=False)
def _one_by_one(index: Any) -> Any:
    return lambda index: _opaque(index)  # type: ignore[call-arg]
