"""Classes that arrive late. The odds between the others stay as they were."""

import numpy as np

from egd.supervised.method.coefficients import Coefficients
from egd.supervised.method.equations import FIRST_SHARE
from egd.supervised.method.folding import fold
from egd.supervised.method.state import (
    AVERAGED,
    CELLS,
    COUNT,
    ECHO,
    EVIDENCE,
    HEADER,
    LAG,
    LAST_LEAD,
    LEVEL,
    SETTLED,
    SLOPE,
    TRACKER_EVIDENCE,
    TRACKER_WEIGHT,
    WEIGHT,
    Members,
    Singles,
    State,
    Work,
)


def swap(state: State) -> None:
    """Make each of two classes the other."""
    members, used = state.members, state.count("used")
    state.store_columns()
    members.table[:, :used, HEADER + np.array([WEIGHT, TRACKER_WEIGHT, LAG])] *= -1
    state.load_columns()
    members.columns[:, SLOPE] *= -1
    for cells in members.held, members.moments, members.moments.swapaxes(1, 2):
        cells[:, :, :CELLS] *= -1
    members.classes[:, [LEVEL, ECHO, LAST_LEAD]] *= -1
    members.classes[:, COUNT, 0] = members.totals["weights"] - members.classes[:, COUNT, 0]
    members.totals["target"] = 1 - members.totals["target"]


def with_one_more(state: State) -> State:
    """Append a class. The one score of two classes becomes the second of three."""
    old, used, third = state.members, state.count("used"), state.plan.classes == 1
    plan = state.plan._replace(classes=state.plan.classes + 1 + third)
    if plan.extent == state.plan.extent:  # a spare lane is all but blank
        return state._replace(plan=plan, work=Work.of(plan, state.layout, len(state.work.slots)))
    state.store_columns()
    new = Members.of(plan, len(state.layout.keys), 0, old.panel.shape[2])
    new.totals[:], new.stages[:], new.columns[:] = old.totals, old.stages, old.columns
    new, kept = new._replace(centres=old.centres), slice(int(third), third + state.plan.classes)
    new.classes[:, :, kept] = old.classes[:, :, : state.plan.classes]
    for m in np.flatnonzero(old.totals["active"]):
        new.table[m, :used, :HEADER] = old.table[m, :used, :HEADER]
        plan.fields(new.table[m, :used])[:, :, kept] = state.plan.fields(old.table[m, :used])
        if third:
            _split(state, new, m, plan.fields(new.table[m, :used]))
    state.layout.clock["fitted"] = 0
    state = state._replace(plan=plan, members=new).resized()
    state.load_columns()
    return state


def _split(state: State, new: Members, m: int, fields: Singles) -> None:
    """Give each of two classes its own base, and hand least squares' part over to the filter."""
    totals, classes, shares = new.totals[m], new.classes[m], new.stages["share"][m]
    fields[:, [EVIDENCE, TRACKER_EVIDENCE], 0] = fields[:, [EVIDENCE, TRACKER_EVIDENCE], 1]
    classes[COUNT, 0] = max(totals["weights"] - classes[COUNT, 1], 0.0)
    if totals["age"] and state.plan.centred and not totals["given"]:
        base = np.log1p(classes[COUNT, 0] * totals["weights"] / totals["squared_weights"])
        classes[LEVEL, :2] += base
    if state.count("fitted"):
        slots = np.arange(state.count("used"))
        settled = fold(state, m, slots, 0.0)
        weights = settled.slopes[:, 0] * settled.scales
        weights[0] = settled.level[0] - state.members.classes[m, LEVEL, 0]
        shares[AVERAGED], shares[SETTLED] = max(shares[AVERAGED], FIRST_SHARE), 0.0
        fields[:, WEIGHT, 1], fields[:, LAG, 1] = weights / shares[AVERAGED], 0.0
        new.columns[m, SLOPE] = totals["held"] = totals["rest"] = 0


def given_with_one_more(known: Coefficients) -> Coefficients:
    """Append a class to given weights, as `with_one_more` does."""
    rows = int(len(known.intercept) == 1), 1
    zeros = {"weights", "intercept", "presence", "evidence"}
    return known._replace(
        **{
            name: np.pad(a, [rows, (0, 0)][: a.ndim], "constant" if name in zeros else "edge")
            for name, a in known._asdict().items()
            if name not in ("features", "numbers")
        }
    )


def given_swapped(known: Coefficients) -> Coefficients:
    return known._replace(
        weights=-known.weights, intercept=-known.intercept, presence=-known.presence
    )
