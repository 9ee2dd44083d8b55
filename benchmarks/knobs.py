"""Run an ablation. Its kernels read the constants as they run, so that it compiles only once."""

import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.imputils import lower_constant

import egd


class _Knob(float):
    cell: np.ndarray


@lower_constant(types.float64)
def _lower(context: Any, builder: Any, kind: Any, value: float) -> Any:
    double = context.get_value_type(kind)
    if not isinstance(value, _Knob):
        return double(float(value))
    address = context.get_constant(types.uintp, value.cell.ctypes.data)
    return builder.load(address.inttoptr(double.as_pointer()))


def _turn(module: ModuleType, name: str, value: float) -> None:
    """Set a module's constant, for Python that reads it as well as for kernels."""
    knob = _Knob(value)
    knob.cell = getattr(getattr(module, name), "cell", np.zeros(()))
    knob.cell[...] = value
    setattr(module, name, knob)


def mean_loss(loss: Callable[[int], float], seeds: int) -> float:
    try:
        return np.mean([loss(seed) for seed in range(seeds)])
    except egd.DivergenceError:
        return np.inf


def ablate(
    changes: dict[ModuleType, dict[str, float]],
    measure: Callable[[], dict[str, float]],
    names: Sequence[str],
) -> None:
    """Print what each change does to the tasks' losses. Any ``names`` pick some of the changes."""
    if os.listdir(os.environ["NUMBA_CACHE_DIR"]):
        raise RuntimeError("these kernels hold addresses, so they need a cache of their own")
    constants = [(part, name) for part in changes for name in changes[part]]
    for part, name in constants:
        _turn(part, name, getattr(part, name))
    before = measure()
    print("| Constant | Value | Changed to | What suffers most | Times the loss | Mean ratio |")
    print("|---|--:|--:|---|--:|--:|")
    for part, name in constants:
        if name in names or not names:
            old, value = float(getattr(part, name)), changes[part][name]
            _turn(part, name, value)
            ratios = {task: loss / before[task] for task, loss in measure().items()}
            _turn(part, name, old)
            worst, mean = max(ratios, key=ratios.get), np.exp(np.log([*ratios.values()]).mean())
            shown = f"{old:g} | {value:g} | {worst} | {ratios[worst]:.3g} | {mean:.3g}"
            print(f"| `{name}` | {shown} |", flush=True)
