"""The state as arrays for a checkpoint: only the members at work, and the slots in use."""

import numpy as np

from egd import _state
from egd._types import Arrays
from egd.supervised.losses import LOGISTIC
from egd.supervised.method.coefficients import Coefficients
from egd.supervised.method.state import Given, Layout, Members, Plan, State, Work, padded


def export(state: State, known: Coefficients | None) -> Arrays:
    members, active = state.members, np.flatnonzero(state.members.totals["active"])
    state.store_columns()
    arrays = {"classes": np.array([state.plan.classes]), "active": members.totals["active"] > 0}
    arrays |= _state.export({"clock": state.layout.clock})
    arrays["keys"] = state.layout.keys[: state.count("used")]
    for place, m in enumerate(active):
        arrays |= _state.export({f"{place}.{name}": a for name, a in _parts(state, m).items()})
    return arrays | ({} if known is None else {f"given.{n}": a for n, a in known._asdict().items()})


def restore(plan: Plan, arrays: Arrays) -> tuple[State, Coefficients | None]:
    """Build what `export` described. Kernels trust it, so every size and index is checked."""
    classes, active = np.zeros(1, np.int64), np.zeros(2 * plan.outputs, bool)
    clock = Layout.of(plan, 0).clock
    _state.restore({"classes": classes, "active": active, "clock": clock}, arrays)
    used, columns, fitted, whole = (
        int(clock[n][0]) for n in ("used", "columns", "fitted", "whole")
    )
    size = arrays.get("0.table", active).size
    _require(classes[0] == 1 or (plan.kind == LOGISTIC and classes[0] > 2), "classes")
    _require(
        clock["rows"][0] > 0 or (clock["rows"][0] == 0 and (clock["due"][0] > 0 or used == 1)),
        "rows",
    )
    _require(
        fitted in (0, padded(columns + 1))
        and 0 <= columns < used
        and used * int(classes[0]) <= size,
        "sizes",
    )
    _require(
        active[: plan.outputs].all()
        and all(
            np.isfinite(a).all() for n, a in arrays.items() if not n.endswith(("ceiling", "reach"))
        ),
        "numbers",
    )
    plan, room = plan._replace(classes=int(classes[0])), padded(columns + 1)
    layout = Layout.of(plan, used + 1)._replace(clock=clock)
    _state.fill(layout.keys[:used], arrays, "keys")
    keys = layout.keys[1:used]
    _require(((keys >= 0) & (keys < 2 * plan.n_features)).all() and not layout.keys[0], "keys")
    _require(not whole or np.array_equal(keys[:columns], np.arange(plan.n_features)), "columns")
    layout.slots[keys] = np.arange(1, used)
    _require(len(np.unique(keys)) == len(keys), "keys")
    known = _restore_given(plan, _state.under("given", arrays))
    members = Members.of(plan, used + 1, fitted, room)
    state = State(plan, layout, members, Given.of(plan, known), Work.of(plan, layout, room))
    for place, m in enumerate(np.flatnonzero(active)):
        own, totals = _state.under(str(place), arrays), members.totals[m : m + 1]
        _state.restore({"totals": totals}, own)
        spare = members.held.shape[1] - totals["held"][0]  # if there is none, Python comes first
        _require(totals["held"][0] >= 0 and spare >= (fitted > 0 and clock["due"][0] > 0), "rows")
        _require(totals["active"][0] and (known is not None or not totals["given"][0]), "members")
        _state.restore(_parts(state, m), own)
    state.load_columns()
    return state, known


def _parts(state: State, m: int) -> Arrays:
    members, used = state.members, state.count("used")
    named = (state.layout.keys[state.count("columns") : used] >= state.plan.n_features).any()
    return {
        "totals": members.totals[m : m + 1],
        "stages": members.stages[m],
        "classes": members.classes[m],
        "columns": members.columns[m, :, : state.count("columns") + 1],
        "table": members.table[m, :used],
        "centres": members.centres[m, : used * named],
        "held": members.held[m, : int(members.totals["held"][m])],
        "moments": members.moments[m],
    }


def _restore_given(plan: Plan, arrays: Arrays) -> Coefficients | None:
    if not arrays:
        return None
    shape = plan.outputs * plan.classes, arrays.get("features", np.zeros(0)).size
    known = Coefficients.of(np.zeros(shape[1], np.int64), _state.zeros(shape), np.zeros(shape[0]))
    _state.restore(known._asdict(), arrays, "given.")
    _require((np.diff(np.r_[-1, known.features, plan.n_features]) > 0).all(), "given features")
    return known


def _require(condition: bool | np.bool_, what: str) -> None:
    if not condition:
        raise ValueError(f"the learner's {what} are not valid")
