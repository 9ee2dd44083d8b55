"""Eight numbers at a time, for loops that are too short to leave to the compiler.

A loop that Numba vectorises first tests whether its arrays overlap, and ends one number at a time.
On a row of 100 inputs that costs more than the work. In Python, `Lanes` are a NumPy array. In a
kernel they are a register, with arithmetic, ``abs``, comparisons and ``&``. Both operands have one
precision, or one of them is a plain number.
"""

# ruff: noqa: ANN001, ANN002, ANN202
# mypy: allow-untyped-defs, allow-untyped-calls

import hashlib
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from egd._jit import Function, compiled_as
from egd._types import Integers

LANES = 8
Lanes: TypeAlias = Any  # eight numbers, or one that stands for eight

_DIGEST = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager, kind) -> None:
        number = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, LANES))


def _emitted(definition: Callable[..., object]) -> Callable[[Function], Function]:
    return compiled_as(intrinsic(definition), definition.__name__ + _DIGEST)


def _pick(builder, a, b, places):
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(places))(list(places)))


def _common(*kinds):
    """Return the type of a result: the lanes among the operands, or else their widest number."""
    vectors = {kind for kind in kinds if isinstance(kind, _Vector)}
    assert len(vectors) <= 1, "lanes of two precisions need `single` or `double`"
    singles = all(kind == types.float32 for kind in kinds)
    return vectors.pop() if vectors else types.float32 if singles else types.float64


def _operands(context, builder, kinds, values):
    """Return values in their common type, with a number repeated in every lane."""
    common, found = _common(*kinds), []
    for kind, value in zip(kinds, values, strict=True):
        if kind != common:
            value = context.cast(builder, value, kind, getattr(common, "dtype", common))
            if isinstance(common, _Vector):
                value = builder.insert_element(context.get_constant_undef(common), value, _INDEX(0))
                value = _pick(builder, value, value, [0] * LANES)
        found.append(value)
    return found


def _define(operations, emit, compares=False):
    def typer(a, b):
        if isinstance(a, _Vector) or isinstance(b, _Vector):
            return _Vector(types.boolean) if compares else _common(a, b)

    def lower(context, builder, signature, values):
        return emit(builder, *_operands(context, builder, signature.args, values))

    for operation in operations:
        type_callable(operation)(lambda _: typer)
        for pair in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
            lower_builtin(operation, *pair)(lower)


_FUSED = ("contract",)  # a product and a sum may become one instruction
_define((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b))
_define((operator.and_,), lambda builder, a, b: builder.and_(a, b))
_define((operator.gt,), lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define((operator.eq,), lambda builder, a, b: builder.fcmp_ordered("==", a, b), compares=True)
type_callable(abs)(lambda _: lambda a: a if isinstance(a, _Vector) else None)


def _call(builder, name, value):
    """Call one of LLVM's functions on a number or on lanes."""
    lanes = isinstance(value.type, ir.VectorType)
    suffix = f"v{LANES}{value.type.element.intrinsic_name}" if lanes else value.type.intrinsic_name
    kind = ir.FunctionType(value.type, [value.type])
    return builder.call(
        builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", (), kind), [value]
    )


lower_builtin(abs, _Vector)(lambda _, builder, __, values: _call(builder, "fabs", values[0]))


def _sqrt(_, a):
    return a(a), lambda _, builder, __, values: _call(builder, "sqrt", values[0])


@_emitted(_sqrt)
def sqrt(a: Lanes) -> Lanes:
    return np.sqrt(a)


def _extreme(sign):
    def extreme(_, a, b):
        def emit(context, builder, signature, values):
            x, y = _operands(context, builder, signature.args, values)
            return builder.select(builder.fcmp_ordered(sign, x, y), x, y)

        return _common(a, b)(a, b), emit

    return extreme


@_emitted(_extreme("<"))
def lesser(a: Lanes, b: Lanes) -> Lanes:
    return np.minimum(a, b)


@_emitted(_extreme(">"))
def greater(a: Lanes, b: Lanes) -> Lanes:
    return np.fmax(a, b)


def _where(_, mask, a, b):
    def emit(context, builder, signature, values):
        return builder.select(values[0], *_operands(context, builder, (a, b), values[1:]))

    return _common(a, b)(mask, a, b), emit


@_emitted(_where)
def where(mask: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return np.where(mask, a, b)


def _converted(dtype):
    def converted(_, a):
        def emit(context, builder, signature, values):
            kind = context.get_value_type(signature.return_type)
            if isinstance(a, _Vector):
                return (builder.fpext if dtype == types.float64 else builder.fptrunc)(*values, kind)
            return _operands(context, builder, (a, signature.return_type), (*values, None))[0]

        return _Vector(dtype)(a), emit

    return converted


@_emitted(_converted(types.float32))
def single(a: Lanes) -> Lanes:
    """Return lanes of single precision, from double ones or from a number."""
    return np.full(LANES, a, np.float32)


@_emitted(_converted(types.float64))
def double(a: Lanes) -> Lanes:
    return np.full(LANES, a, np.float64)


def _total(_, a):
    def emit(context, builder, signature, values):
        value, half = values[0], LANES
        while half := half // 2:
            low, high = (_pick(builder, value, value, range(i, i + half)) for i in (0, half))
            value = builder.fadd(low, high)
        value = builder.extract_element(value, _INDEX(0))
        return context.cast(builder, value, a.dtype, types.float64)

    return types.float64(a), emit


@_emitted(_total)
def total(a: Lanes) -> float:
    return float(a.sum())


def _address(context, builder, kind, array, row, start):
    """Return a pointer to the lanes of a C-ordered matrix that begin at ``[row, start]``."""
    matrix = context.make_array(kind)(context, builder, array)
    index = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), start)
    lanes = context.get_value_type(_Vector(kind.dtype))
    return builder.bitcast(builder.gep(matrix.data, [index]), lanes.as_pointer())


def _load(_, matrix, row, start):
    def emit(context, builder, signature, values):
        return builder.load(_address(context, builder, matrix, *values), align=4)

    return _Vector(matrix.dtype)(matrix, types.intp, types.intp), emit


@_emitted(_load)
def load(matrix: np.ndarray, row: int, start: int) -> Lanes:
    return matrix[row, start : start + LANES].copy()


def _store(_, matrix, row, start, lanes):
    def emit(context, builder, signature, values):
        builder.store(values[3], _address(context, builder, matrix, *values[:3]), align=4)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, _Vector(matrix.dtype)), emit


@_emitted(_store)
def store(matrix: np.ndarray, row: int, start: int, lanes: Lanes) -> None:
    matrix[row, start : start + LANES] = lanes


def _exchanged(gathers):
    def exchanged(_, table, rows, panel, field, start):
        def emit(context, builder, signature, values):
            numbers = context.make_array(rows)(context, builder, values[1]).data
            first, begin, records, fields = values[3], values[4], [], []
            for lane in map(first.type, range(LANES)):
                row = builder.load(builder.gep(numbers, [builder.add(begin, lane)]))
                row = builder.zext(row, first.type)
                records.append(_address(context, builder, table, values[0], row, first))
                row = builder.add(first, lane)
                fields.append(_address(context, builder, panel, values[2], row, begin))
            sources, targets = (records, fields) if gathers else (fields, records)
            block = [builder.load(source, align=4) for source in sources]
            for target, value in zip(targets, _transposed(builder, block), strict=True):
                builder.store(value, target, align=4)
            return context.get_dummy_value()

        return types.none(table, rows, panel, types.intp, types.intp), emit

    return exchanged


def _transposed(builder, block):
    """Swap the corners of ever larger squares, which takes 24 shuffles."""
    for size in 1, 2, 4:
        upper = [j + (LANES - size) * bool(j & size) for j in range(LANES)]
        for i in (i for i in range(LANES) if not i & size):
            pair = block[i], block[i + size]
            block[i] = _pick(builder, *pair, upper)
            block[i + size] = _pick(builder, *pair, [j + size for j in upper])
    return block


@_emitted(_exchanged(gathers=True))
def gather(table: np.ndarray, rows: Integers, panel: np.ndarray, field: int, start: int) -> None:
    """Make eight fields of eight of a table's rows, from ``rows[start]`` on, a panel's columns."""
    fields, places = slice(field, field + LANES), slice(start, start + LANES)
    panel[fields, places] = table[rows[places], fields].T


@_emitted(_exchanged(gathers=False))
def scatter(table: np.ndarray, rows: Integers, panel: np.ndarray, field: int, start: int) -> None:
    """Put back what `gather` took."""
    fields, places = slice(field, field + LANES), slice(start, start + LANES)
    table[rows[places], fields] = panel[fields, places].T
