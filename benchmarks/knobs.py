"""Constants that compiled kernels read as they run, so that an ablation compiles only once."""

import os
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.imputils import lower_constant


class _Knob(float):
    cell: np.ndarray


@lower_constant(types.float64)
def _lower(context: Any, builder: Any, kind: Any, value: float) -> Any:
    double = context.get_value_type(kind)
    if not isinstance(value, _Knob):
        return double(float(value))
    address = context.get_constant(types.uintp, value.cell.ctypes.data)
    return builder.load(address.inttoptr(double.as_pointer()))


def knobs(module: ModuleType, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Return a cell for each of a module's constants, from which kernels will read it."""
    if os.listdir(os.environ["NUMBA_CACHE_DIR"]):
        raise RuntimeError("these kernels hold addresses, so they need a cache of their own")
    cells = {}
    for name in names:
        knob = _Knob(getattr(module, name))
        cells[name] = knob.cell = np.array(float(knob))
        setattr(module, name, knob)
    return cells


def turn(module: ModuleType, name: str, value: float) -> None:
    """Set one of a module's `knobs`, for Python that reads it as well as for kernels."""
    knob = _Knob(value)
    knob.cell = getattr(module, name).cell
    knob.cell[...] = value
    setattr(module, name, knob)
