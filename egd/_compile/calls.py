"""How compiled code calls a kernel: each is translated once, and optimised only in its caller.

Numba's own ``register_jitable`` builds a callee again for each set of options among its callers,
and turns every level of nesting into machine code that is never run. That is half of a cold start.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import codegen, compiler, cpu_options, imputils, registry
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, models, register_model

from egd._compile.pipeline import Pipeline

# The functions that compiled code may call, with the liberties that each takes with floats.
_FASTMATH: dict[Callable[..., Any], set[str]] = {}


def allow(function: Callable[..., Any], fastmath: set[str]) -> None:
    """Let compiled code call ``function``, by name or as a method of a named tuple."""
    _FASTMATH[function] = fastmath
    templates.infer_global(function, types.Function(_template(function)))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = _translate(function, signature.args)
        context.add_linking_libs([callee.library])
        result = context.call_internal(builder, callee.fndesc, callee.signature, arguments)
        return imputils.impl_ret_new_ref(context, builder, signature.return_type, result)


def options(passable: bool) -> dict[str, Any]:
    """Return the options of an entry point, which is ``passable`` if a kernel may be handed it."""
    # Kernels never allocate, so they are built without Numba's runtime: no reference counts in the
    # loops, and cheaper calls from Python.
    lean = {"_nrt": False, "no_cfunc_wrapper": not passable, "pipeline_class": Pipeline}
    return lean | {"error_model": "numpy"}


def processor() -> Any:
    """Return the kind of processor, and its features, that code is built for."""
    return registry.cpu_target.target_context.codegen().magic_tuple()


@functools.cache
def _template(function: Callable[..., Any], *receiver: Any) -> type:
    """Return what tells Numba the type of a call. A method's ``receiver`` is its named tuple."""
    declared = inspect.signature(function)
    visible = declared.replace(parameters=list(declared.parameters.values())[len(receiver) :])

    class Call(templates.AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            given = visible.bind(*args, **dict(kws)).arguments
            kinds = [
                types.unliteral(given[name]) if name in given else numba.typeof(parameter.default)
                for name, parameter in visible.parameters.items()
            ]
            result = _translate(function, (*receiver, *kinds)).signature.return_type
            signature = templates.signature(result, *kinds, recvr=next(iter(receiver), None))
            return signature.replace(pysig=visible)

    return Call


@templates.infer_getattr
class _Methods(templates.AttributeTemplate):
    key = types.BaseTuple  # on BaseNamedTuple, this would hide the fields of every named tuple

    def generic_resolve(self, receiver: Any, name: str) -> Any:  # type: ignore[override]
        function = getattr(getattr(receiver, "instance_class", None), name, None)
        if inspect.isfunction(function) and function in _FASTMATH:
            return types.BoundFunction(_template(function, receiver), receiver)
        return None


class _Whole(types.Type):
    """A named tuple as one argument. Numba would pass each word of each array on its own."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents
        super().__init__(f"whole {contents}")

    @property
    def key(self) -> Any:
        return self.contents

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == self.contents else None


@register_model(_Whole)
class _WholeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, whole: _Whole) -> None:
        super().__init__(manager, whole, manager.lookup(whole.contents).get_value_type())


@lower_cast(_Whole, types.BaseTuple)
def _unwrap(context: Any, builder: Any, whole: Any, contents: Any, value: Any) -> Any:
    return value


class _Unoptimised(codegen.JITCodeLibrary):
    """LLVM code that only serves to be linked into a caller."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        # Small before it is copied into each place that calls it.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        options = llvm.create_pipeline_tuning_options()
        passes.run(module, llvm.create_pass_builder(self._codegen._tm, options))

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _translate(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.nrt, flags.error_model = False, "numpy"
    flags.fastmath = cpu_options.FastMathOptions(_FASTMATH[function])
    target = registry.cpu_target
    library = _Unoptimised(target.target_context.codegen(), function.__qualname__)
    named = zip(inspect.signature(function).parameters, kinds, strict=True)
    tuples = {name: kind for name, kind in named if isinstance(kind, types.BaseNamedTuple)}
    passed = tuple(_Whole(kind) if kind in tuples.values() else kind for kind in kinds)
    source = target.typing_context, target.target_context, function
    return compiler.compile_extra(*source, passed, None, flags, tuples, library, Pipeline)
