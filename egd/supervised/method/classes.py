"""A class that arrives late."""

import numpy as np

from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method import folding
from egd.supervised.method.state import State


def with_one_more(state: State) -> State:
    """Append a class. The one score of two classes becomes the second of three."""
    slots, third = folding.slots_of(state), state.plan.classes == 1
    old = state.members
    if state.wide and state.plan.classes < state.layout.stride:  # the table has a spare lane
        return state._replace(
            plan=state.plan._replace(classes=state.plan.classes + 1),
            members=old._replace(classes=np.pad(old.classes, [(0, 0), (0, 0), (0, 1)])),
            work=state.work._replace(judged=np.pad(state.work.judged, [(0, 1), (0, 0)])),
        )
    layout = state.layout._replace(clock=state.layout.clock.copy())
    layout.clock["fitted"] = 0
    grown = state._replace(layout=layout).resized(classes=state.plan.classes + 1 + third)
    for m in state.active():
        fields = grown.fields(grown.members.table[m, : len(slots)])
        fields[:, :, int(third) : -1] = state.fields(old.table[m, : len(slots)])
        if not third:
            continue
        totals, stages, classes = (array[m] for array in grown.members[:3])
        classes[:, 1], classes[:, 0] = old.classes[m, :, 0], 0
        counts = [f.EVIDENCE, f.TRACKER_EVIDENCE]
        fields[:, counts, 0] = fields[:, counts, 1]
        classes[f.TALLY, 0] = max(totals["weights"] - classes[f.TALLY, 1], 0.0)
        if totals["age"] and state.plan.centred and not totals["given"]:  # each has its own base
            rows = classes[f.TALLY, 0] * totals["weights"] / totals["squared_weights"]
            classes[f.LEVEL, :2] += np.log1p(rows)
        if stages[f.SHARE, f.SETTLED] and not state.penalty:  # the filter takes least squares' part
            settled = folding.fold(state, m, slots, 0.0)
            weights = settled.slopes[:, 0] * settled.scales
            weights[0] = settled.level[0] - old.classes[m, f.LEVEL, 0]
            share = stages[f.SHARE, f.AVERAGED] = max(stages[f.SHARE, f.AVERAGED], eq.FIRST_SHARE)
            fields[:, f.WEIGHT, 1], fields[:, f.LAG, 1] = weights / share, 0.0
        stages[[f.SHARE, f.MOST_SHARE], f.SETTLED] = totals["held"] = totals["rest"] = 0
    return grown
