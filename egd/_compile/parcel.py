"""State unpacked once, for kernels that Python calls at every step.

Passing a named tuple costs some 20 ns for each array in it, which adds up to more than a TD step.
A parcel holds the tuple in the machine's own layout, so that a call passes one address.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from egd._compile.jit import INLINED, bind, type_of

_WORDS = 512  # several times what the largest state needs, which `_store` makes sure of


class _Fields(NamedTuple):
    kind: Any
    memory: np.ndarray


class Parcel(_Fields):
    """Stands for ``contents`` as a kernel's argument, and keeps its arrays alive."""

    contents: Any
    _write: Any

    @classmethod
    def of(cls, contents: Any) -> "Parcel":
        parcel = cls(type_of(contents), np.zeros(_WORDS, np.int64))
        parcel._write = bind(_write, parcel.memory, contents)
        parcel.refill(contents)
        return parcel

    def refill(self, contents: Any) -> None:
        """Replace the contents by others of the same types."""
        self._write(self.memory, contents)
        self.contents = contents  # only now may the old arrays be freed


def opened(parcel: Parcel) -> Any:
    return parcel.contents


def _write(memory: np.ndarray, contents: Any) -> None:
    _put(memory, contents)


def _put(memory: np.ndarray, contents: Any) -> None:
    """Store ``contents`` for compiled code. Interpreted code reads the parcel's attribute."""


def _address(context: Any, builder: Any, array: Any, memory: Any, kind: Any) -> Any:
    layout = context.get_data_type(kind)
    assert context.get_abi_sizeof(layout) <= 8 * _WORDS
    data = context.make_array(array)(context, builder, memory).data
    return builder.bitcast(data, layout.as_pointer())


@intrinsic
def _store(_: Any, memory: Any, contents: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, memory, arguments[0], contents)
        context.pack_value(builder, contents, arguments[1], address)
        return context.get_dummy_value()

    return types.void(memory, contents), emit


@intrinsic
def _load(_: Any, memory: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, memory, arguments[0], kind.instance_type)
        return context.unpack_value(builder, kind.instance_type, address)

    return kind.instance_type(memory, kind), emit


@overload(_put, jit_options=INLINED, strict=False)
def _compiled_put(memory: Any, contents: Any) -> Any:
    return lambda memory, contents: _store(memory, contents)  # type: ignore[call-arg]


@overload(opened, jit_options=INLINED, strict=False)
def _compiled_opened(parcel: Any) -> Any:
    return lambda parcel: _load(parcel.memory, parcel.kind)  # type: ignore[call-arg]
