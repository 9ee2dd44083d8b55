"""Machine instructions that Numba does not spell. Each has a plain Python meaning too."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from egd._jit import Function, compiled_as

Number = TypeVar("Number", float, np.float32)

_DIGEST = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
_FLUSH_TO_ZERO = 1 << 15  # a bit of the register MXCSR
_WORD, _ADDRESS = ir.IntType(32), ir.IntType(8).as_pointer()


def _emitted(definition: Callable[..., object]) -> Callable[[Function], Function]:
    """Give a function a compiled meaning. ``definition`` is what Numba's ``intrinsic`` takes."""
    return compiled_as(intrinsic(definition), definition.__name__ + _DIGEST)


def _at(_, index):
    def emit(context, builder, signature, arguments):
        return context.cast(builder, arguments[0], index, types.uint64)

    return types.uint64(index), emit


@_emitted(_at)
def at(index: int) -> int:
    """Promise that an index is not negative: the test for one stops a loop from vectorising."""
    return index


def _one_by_one(_, index):
    def emit(context, builder, signature, arguments):
        value = arguments[0]
        call = builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)
        call.attributes.add("readnone")
        return call

    return types.int64(types.int64), emit


@_emitted(_one_by_one)
def one_by_one(index: int) -> int:
    """Return an index, and keep the loop around it from vectorising.

    Vector loads from scattered places are slower than plain ones on many processors.
    """
    return index


def _as_integers(_, array):
    def emit(context, builder, signature, arguments):
        source = context.make_array(array)(context, builder, arguments[0])
        target = context.make_array(signature.return_type)(context, builder)
        for field in ("meminfo", "parent", "nitems", "itemsize", "shape", "strides"):
            setattr(target, field, getattr(source, field))
        target.data = builder.bitcast(source.data, target.data.type)
        return target._getvalue()

    return array.copy(dtype=types.int64)(array), emit


@_emitted(_as_integers)
def as_integers(array: np.ndarray) -> np.ndarray:
    """View float64 scratch space as int64. Numba's own ``view`` takes 0.5 s to compile."""
    return array.view(np.int64)


def _fma(_, a, b, c):
    def emit(context, builder, signature, arguments):
        real = arguments[0].type
        kind = ir.FunctionType(real, [real] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", [real], kind), arguments
        )

    real = types.float32 if a == b == c == types.float32 else types.float64
    return real(real, real, real), emit


@_emitted(_fma)
def fma(a: Number, b: Number, c: Number) -> Number:
    """Return ``a*b + c``, in one instruction where there is one."""
    return a * b + c


def _prefetch(_, array, index):
    def emit(context, builder, signature, arguments):
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), _ADDRESS)
        kind = ir.FunctionType(ir.VoidType(), [_ADDRESS, _WORD, _WORD, _WORD])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, _WORD(0), _WORD(2), _WORD(1)])  # read, into L2, data
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


@_emitted(_prefetch)
def prefetch(array: np.ndarray, index: int) -> None:
    """Start to load what is ``index`` items past the first, ignoring strides. Any is harmless."""


def _exchange(builder, instruction, mode):
    """Run an instruction on a word of memory that holds ``mode``, and return that word."""
    if not builder.module.triple.startswith("x86_64"):
        return mode
    with builder.goto_entry_block():
        slot = builder.alloca(_WORD)
    builder.store(mode, slot)
    kind = ir.FunctionType(ir.VoidType(), [_ADDRESS])
    function = builder.module.declare_intrinsic(f"llvm.x86.sse.{instruction}", fnty=kind)
    builder.call(function, [builder.bitcast(slot, _ADDRESS)])
    return builder.load(slot)


def _flush(_):
    def emit(context, builder, signature, arguments):
        mode = _exchange(builder, "stmxcsr", _WORD(0))
        _exchange(builder, "ldmxcsr", builder.or_(mode, _WORD(_FLUSH_TO_ZERO)))
        return mode

    return types.uint32(), emit


@_emitted(_flush)
def flush_denormals() -> int:
    """Make this thread round tiny results to zero, and return the mode that it had.

    Only x86 processors are slow on such numbers. Elsewhere, and in Python, this does nothing.
    """
    return 0


def _restore(_, mode):
    def emit(context, builder, signature, arguments):
        _exchange(builder, "ldmxcsr", arguments[0])
        return context.get_dummy_value()

    return types.none(types.uint32), emit


@_emitted(_restore)
def restore_denormals(mode: int) -> None:
    """Put back the mode that `flush_denormals` returned, as a kernel must before it returns."""
