"""Numba's compiler, without the work that kernels have no use for.

Kernels have no closures, context managers, array expressions or reference counts. Compile time
grows with the amount of LLVM code, and most of what Numba emits for them is general indexing.
"""

import copy
import functools
from typing import Any

from numba import types
from numba.core import cgutils, compiler, compiler_machinery, lowering, typed_passes, untyped_passes

_UNUSED = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
}


class _Lower(lowering.Lower):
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
    known: dict[Any, Any] = {}

    def resolve(function: Any, args: Any, kws: Any) -> Any:
        key = function, tuple(args), tuple(dict(kws).items())
        if key not in known:
            known[key] = context.resolve_function_type(function, args, kws)
        return known[key]

    twin = copy.copy(context)
    twin.resolve_function_type = resolve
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
