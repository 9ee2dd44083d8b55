"""Rounding results below 2.2e-308 to zero, where computing with them would be many times slower.

A kernel begins with ``mode = flush_denormals()``, and calls ``restore_denormals(mode)`` before it
returns. Only x86 processors are slow on such numbers. Elsewhere, and in Python, these do nothing.
"""

from typing import Any

from llvmlite import ir
from numba import types

from egd._compile.jit import emitted

_FLUSH_TO_ZERO = 1 << 15  # a bit of the register MXCSR
_WORD = ir.IntType(32)


def _exchange(builder: Any, instruction: str, mode: Any) -> Any:
    """Run an instruction on a word of memory that holds ``mode``, and return that word."""
    if not builder.module.triple.startswith("x86_64"):
        return mode
    with builder.goto_entry_block():
        slot = builder.alloca(_WORD)
    builder.store(mode, slot)
    kind = ir.FunctionType(ir.VoidType(), [ir.IntType(8).as_pointer()])
    function = builder.module.declare_intrinsic(f"llvm.x86.sse.{instruction}", fnty=kind)
    builder.call(function, [builder.bitcast(slot, kind.args[0])])
    return builder.load(slot)


def _flush(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    mode = _exchange(builder, "stmxcsr", _WORD(0))
    _exchange(builder, "ldmxcsr", builder.or_(mode, _WORD(_FLUSH_TO_ZERO)))
    return mode


@emitted(_flush, lambda: types.uint32)
def flush_denormals() -> int:
    """Make this thread round tiny results to zero, and return the mode that it had."""
    return 0


def _restore(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    _exchange(builder, "ldmxcsr", arguments[0])
    return context.get_dummy_value()


@emitted(_restore, lambda mode: types.none)
def restore_denormals(mode: int) -> None:
    """Put back the mode that `flush_denormals` returned."""
