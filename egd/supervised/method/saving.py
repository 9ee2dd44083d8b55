"""The state as arrays for a checkpoint: only the members at work, and the slots in use."""

import numpy as np

from egd import _state
from egd._types import Arrays
from egd.supervised.losses import LOGISTIC
from egd.supervised.method.coefficients import Coefficients
from egd.supervised.method.state import CLOCK, Layout, State, padded


def export(state: State, known: Coefficients | None) -> Arrays:
    active = state.members.totals["active"] > 0
    parts = {name: array[active] for name, array in state.live()._asdict().items()}
    parts |= {"active": active, "keys": state.layout.keys[: state.count("used")]}
    parts |= {} if known is None else {f"given.{name}": a for name, a in known._asdict().items()}
    return _state.export(parts | {"clock": state.layout.clock})


def restore(like: State, arrays: Arrays) -> tuple[State, Coefficients | None]:
    """Build what `export` described. Kernels trust it, so every size and index is checked."""
    plan, clock = like.plan, like.layout.clock.copy()
    active = np.zeros(2 * plan.outputs, bool)
    _state.restore({"active": active, "clock": clock}, arrays)
    used, columns, fitted, whole, rows, due = (int(clock[name][0]) for name in CLOCK)
    classes = np.atleast_1d(arrays.get("classes", active)).shape[-1]
    _require(classes == 1 or (plan.kind == LOGISTIC and classes > 2), "classes")
    _require(0 <= columns < used <= arrays.get("table", active).size // classes, "sizes")
    _require(fitted in (0, padded(columns + 1) * (classes == 1)), "sizes")
    _require(rows >= 0 and (due > 0 or (used, rows) == (1, 0)), "rows")
    finite = (
        np.isfinite(a).all() for n, a in arrays.items() if not n.endswith(("ceiling", "reach"))
    )
    _require(all(finite), "numbers")

    layout = Layout(_state.zeros(2 * plan.n_features, np.int32), np.zeros(used + 1, int), clock)
    _state.fill(layout.keys[:used], arrays, "keys")
    keys = layout.keys[1:used]
    _require(((keys >= 0) & (keys < len(layout.slots))).all() and not layout.keys[0], "keys")
    _require(len(np.unique(keys)) == len(keys), "keys")
    _require(not whole or np.array_equal(keys[:columns], np.arange(plan.n_features)), "columns")
    layout.slots[keys] = np.arange(1, used)

    state = State.of(plan._replace(classes=classes), layout, like.penalty)
    for name in "totals", *state.members._fields:  # the totals say how much of the rest is live
        loaded = getattr(state.live(), name)[active]
        _state.restore({name: loaded}, arrays)
        getattr(state.live(), name)[active] = loaded
    totals, known = state.members.totals, None
    if given := _state.under("given", arrays):
        shape = plan.outputs * classes, given.get("features", active).size
        known = Coefficients.of(np.zeros(shape[1], int), _state.zeros(shape), np.zeros(shape[0]))
        _state.restore(known._asdict(), given, "given.")
        _require((np.diff(np.r_[-1, known.features, plan.n_features]) > 0).all(), "given features")
    _require(
        totals["active"][: plan.outputs].all() and (given or not totals["given"].any()), "members"
    )
    return state, known


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"the learner's {what} are not valid")
