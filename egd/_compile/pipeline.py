"""Numba's compiler, without the work that kernels have no use for.

Kernels have no closures, context managers, array expressions or reference counts. Compile time
grows with the amount of LLVM code, and most of what Numba emits for them is general indexing.
"""

import collections
import copy
import functools
import operator
from typing import Any

from numba import types
from numba.core import (
    cgutils,
    compiler,
    compiler_machinery,
    ir,
    lowering,
    typed_passes,
    typing,
    untyped_passes,
)

_UNUSED = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
}
_BEATS = {max: operator.gt, min: operator.lt}


def _are_numbers(kinds: Any) -> bool:
    return all(isinstance(kind, types.Number | types.Boolean) for kind in kinds)


def _comparison(function: Any, kinds: Any) -> Any:
    """Return the test behind a ``min`` or ``max`` of numbers, which Numba would compile apart."""
    is_builtin = isinstance(function, types.Function) and len(kinds) > 1 and _are_numbers(kinds)
    return _BEATS.get(function.typing_key) if is_builtin else None


class _Lower(lowering.Lower):
    def _find_singly_assigned_variable(self) -> None:
        """Keep off the stack what is set once, at the start or in the block that reads it."""
        places, counts = collections.defaultdict(set), collections.Counter[str]()
        for label, block in self.blocks.items():
            counts.update(assign.target.name for assign in block.find_insts(ir.Assign))
            for variable in (v for statement in block.body for v in statement.list_vars()):
                places[variable.name].add(label)
        first = {assign.target.name for assign in self.blocks[self.firstblk].find_insts(ir.Assign)}
        once = {name for name, count in counts.items() if count == 1}
        self._singly_assigned_vars = {n for n in once if n in first or len(places[n]) == 1}
        self._blk_local_varmap: dict[str, Any] = {}

    def storevar(self, value: Any, name: str, argidx: Any = None) -> None:
        if name in self._singly_assigned_vars or self.context.enable_debuginfo:
            super().storevar(value, name, argidx)
        else:
            self.builder.store(value, self.getvar(name))

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, lltype, name=name)

    def lower_binop(self, kind: Any, expr: Any, function: Any) -> Any:
        signature = self.fndesc.calltypes[expr]
        if function in (operator.pow, operator.ipow) or not _are_numbers(signature.args):
            return super().lower_binop(kind, expr, function)  # which looks for constants
        operands = [*map(self._cast_var, (expr.lhs, expr.rhs), signature.args)]
        result = self._apply(function, signature.args, operands)
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def _lower_call_normal(self, function: Any, expr: Any, signature: Any) -> Any:
        beats, kind = _comparison(function, signature.args), signature.return_type
        if beats is None:
            return super()._lower_call_normal(function, expr, signature)
        best, *others = (self._cast_var(argument, kind) for argument in expr.args)
        for other in others:
            wins = self._apply(beats, (kind, kind), (other, best))
            best = self.builder.select(wins, other, best)
        return best

    def _apply(self, function: Any, kinds: Any, operands: Any) -> Any:
        typer = _remembering(self.context.typing_context)
        known = typer.resolve_value_type(function)
        signature = typer.resolve_function_type(known, kinds, ())
        return self.context.get_function(known, signature)(self.builder, operands)

    def lower_getitem(self, kind: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        address = self._address(array, index)
        if address is None:
            return super().lower_getitem(kind, expr, array, index, signature)
        dtype = self.typeof(array.name).dtype
        item = self.context.unpack_value(self.builder, dtype, address)
        return self.context.cast(self.builder, item, dtype, kind)

    def lower_setitem(self, array: Any, index: Any, item: Any, signature: Any) -> Any:
        address = self._address(array, index)
        if address is None:
            return super().lower_setitem(array, index, item, signature)
        dtype = self.typeof(array.name).dtype
        return self.context.pack_value(self.builder, dtype, self._cast_var(item, dtype), address)

    def _address(self, array: Any, index: Any) -> Any:
        """Return the address of one entry of a vector, or None for other indexing.

        Only a constant index may be negative. The test for others would stop loops vectorising.
        """
        kind, index_kind, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        vector = isinstance(kind, types.Array) and kind.ndim == 1
        integer = isinstance(index_kind, types.Integer)
        if not (vector and integer) or getattr(index_kind, "literal_value", 0) < 0:
            return None
        model, value = self.context.data_model_manager[kind], self.loadvar(array.name)
        position = self._cast_var(index, types.intp)
        if self.context.enable_boundscheck:
            length = builder.extract_value(model.get(builder, value, "shape"), 0)
            cgutils.do_boundscheck(self.context, builder, position, length)
        data = model.get(builder, value, "data")
        if kind.layout == "C":
            return builder.gep(data, [position], inbounds=True)
        stride = builder.extract_value(model.get(builder, value, "strides"), 0)
        start = builder.bitcast(data, cgutils.voidptr_t)
        entry = builder.gep(start, [builder.mul(position, stride)], inbounds=True)
        return builder.bitcast(entry, data.type)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "egd_lowering"
    lowering_class = _Lower


@functools.cache
def _remembering(context: Any) -> Any:
    """Return a typing context that searches Numba's templates once for each kind of call."""

    @functools.cache
    def resolve(function: Any, args: Any, kws: Any) -> Any:
        if _comparison(function, args):
            return typing.signature(context.unify_types(*map(types.unliteral, args)), *args)
        return context.resolve_function_type(function, args, dict(kws))

    twin = copy.copy(context)
    twin.resolve_function_type = lambda f, args, kws: resolve(f, (*args,), (*dict(kws).items(),))
    twin.resolve_getattr = functools.cache(context.resolve_getattr)
    twin.resolve_setitem = functools.cache(context.resolve_setitem)
    return twin


class Pipeline(compiler.CompilerBase):
    def __init__(self, typing_context: Any, *rest: Any) -> None:
        super().__init__(_remembering(typing_context), *rest)

    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("egd")
        for step, title in compiler.DefaultPassBuilder.define_nopython_pipeline(self.state).passes:
            if step not in _UNUSED:
                manager.add_pass(_Lowering if step is typed_passes.NativeLowering else step, title)
        manager.finalize()
        return [manager]
