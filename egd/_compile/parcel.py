"""State unpacked once, for kernels that Python calls at every step.

Passing a named tuple costs some 20 ns for each array in it, which adds up to more than a TD step.
A parcel holds the tuple in the machine's own layout, so that a call passes one address.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from egd._compile.jit import bind, emitted, type_of

_WORDS = 2048  # several times what the largest state needs, which `_address` makes sure of
_kinds: dict[Any, Any] = {}  # by the kernel that writes them, since finding a type is slow


class _Fields(NamedTuple):
    kind: Any
    memory: np.ndarray


class Parcel(_Fields):
    """Stands for ``contents`` as a kernel's argument, and keeps its arrays alive."""

    contents: Any
    _write: Any

    @classmethod
    def of(cls, contents: Any) -> "Parcel":
        memory = np.zeros(_WORDS, np.int64)
        write = bind(_write, memory, contents)
        if write not in _kinds:
            _kinds[write] = type_of(contents)
        parcel = cls(_kinds[write], memory)
        parcel._write = write
        parcel.refill(contents)
        return parcel

    def refill(self, contents: Any) -> None:
        """Replace the contents by others of the same types."""
        try:
            self._write(self.memory, contents)
        finally:  # Ctrl-C is raised once the write has returned
            self.contents = contents  # only now may the old arrays be freed


def _address(context: Any, builder: Any, array: Any, memory: Any, kind: Any) -> Any:
    layout = context.get_data_type(kind)
    assert context.get_abi_sizeof(layout) <= 8 * _WORDS
    data = context.data_model_manager[array].get(builder, memory, "data")
    return builder.bitcast(data, layout.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    memory, kind = builder.extract_value(arguments[0], 1), signature.return_type
    address = _address(context, builder, signature.args[0][1], memory, kind)
    return context.unpack_value(builder, kind, address)


@emitted(_load, lambda parcel: parcel[0].instance_type)
def opened(parcel: Parcel) -> Any:
    return parcel.contents


def _unowned(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Drop the reference counts that Numba's runtime gives arrays, which end with this call."""
    if isinstance(kind, types.Array):
        position = context.data_model_manager[kind].get_field_position("meminfo")
        return builder.insert_value(value, value.type.elements[position](None), position)
    fields: Any = kind if isinstance(kind, types.BaseTuple) else ()
    for position, inner in enumerate(fields):
        field = _unowned(context, builder, inner, builder.extract_value(value, position))
        value = builder.insert_value(value, field, position)
    return value


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, kind = signature.args
    address = _address(context, builder, array, arguments[0], kind)
    context.pack_value(builder, kind, _unowned(context, builder, kind, arguments[1]), address)
    return context.get_dummy_value()


@emitted(_store, lambda memory, contents: types.none)
def _put(memory: np.ndarray, contents: Any) -> None:
    """Store ``contents`` for compiled code. Interpreted code reads the parcel's attribute."""


def _write(memory: np.ndarray, contents: Any) -> None:
    _put(memory, contents)
