"""Machine instructions that Numba does not spell. Each has a plain Python meaning too."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from egd._compile.jit import emitted


def _at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.cast(builder, arguments[0], signature.args[0], types.uint64)


@emitted(_at, lambda index: types.uint64)
def at(index: Any) -> Any:
    """Promise that an index is not negative: the test for one stops a loop from vectorising."""
    return index


def _pick(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if not isinstance(signature.args[0], types.Array):
        return arguments[0]
    assert signature.args[0].layout == "C", "pick cannot read a strided vector"
    return builder.load(_address(context, builder, signature, arguments))


@emitted(_pick, lambda source, index: types.float64)
def pick(source: Any, index: int) -> Any:
    """Return an entry of a float vector, or a float that stands for every entry."""
    return source[index] if isinstance(source, np.ndarray) else source


def _fma(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    double = ir.DoubleType()
    kind = ir.FunctionType(double, [double] * 3)
    given = zip(arguments, signature.args, strict=True)
    floats = [context.cast(builder, value, was, types.float64) for value, was in given]
    return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [double], kind), floats)


@emitted(_fma, lambda a, b, c: types.float64)
def fma(a: float, b: float, c: float) -> float:
    """Return ``a*b + c``, in one instruction where there is one."""
    return a * b + c


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    address = builder.bitcast(_address(context, builder, signature, arguments), pointer)
    kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [address, word(0), word(2), word(1)])  # read, into L2, data
    return context.get_dummy_value()


@emitted(_prefetch, lambda array, index: types.none)
def prefetch(array: np.ndarray, index: int) -> None:
    """Start to load what is ``index`` items past the first, ignoring strides. Any is harmless."""


def _one_by_one(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[0], signature.args[0], types.int64)
    call = builder.asm(ir.FunctionType(index.type, [index.type]), "", "=r,0", [index], False)
    call.attributes.add("readnone")
    return call


@emitted(_one_by_one, lambda index: types.int64)
def one_by_one(index: int) -> int:
    """Return an index, and keep the loop around it from vectorising.

    Vector loads from scattered places are slower than plain ones on many processors.
    """
    return index


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.data_model_manager[signature.args[0]].get(builder, arguments[0], "data")
    return builder.gep(data, [context.cast(builder, arguments[1], signature.args[1], types.intp)])
