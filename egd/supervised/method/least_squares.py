"""Ridge regression on the columns, under the filter's prior. The tokens' score is one more."""

import numpy as np

from egd.supervised.method import equations as eq
from egd.supervised.method.state import CELLS, REST, SCALE, SETTLED, SLOPE, TARGET, State


def take_in(state: State, member: int) -> None:
    """Add the rows that a member holds to its moments, by one quick product."""
    totals = state.members.totals[member]
    held = state.members.held[member, : int(totals["held"])]
    state.members.moments[member] += held.T @ held
    totals["held"] = 0


def solve(state: State, member: int) -> None:
    """Solve again. Through a link, and for a robust loss, that is one step of reweighting."""
    plan, members = state.plan, state.members
    totals, columns = members.totals[member], members.columns[member]
    noise = members.stages[member, SETTLED]["noise"] + eq.LEAST_NOISE
    scales = members.panel[member, SCALE, : state.count("fitted")].astype(float)
    slots = scales.nonzero()[0]
    scales = scales[slots]
    sizes, floor = np.abs(columns[SLOPE, slots]) * scales, eq.prior_floor(plan.kind, totals["norm"])
    if plan.magnitude:
        sizes, floor = sizes + 2 * plan.magnitude * scales / (totals["unit"] or 1.0), 0.0
    elif not plan.multiplies and len(slots) > plan.intercept:
        sizes[:] = sizes[int(plan.intercept) :].mean()
    cells, units = np.append(CELLS + slots, REST), np.append(1 / scales, 1.0)
    ridge = np.append((slots > 0) / (floor + eq.prior_slope(noise) * sizes), eq.DOUBT * noise)
    moments = members.moments[member].take(cells, axis=0) * units[:, None]
    system = moments.take(cells, axis=1) * units
    system.flat[:: len(cells) + 1] += ridge
    try:
        found = np.linalg.solve(system, moments[:, TARGET])
    except np.linalg.LinAlgError:  # the last solution stays
        return
    if np.abs(found).max() < eq.MOST_NOISE:
        columns[SLOPE, slots], totals["rest"] = found[:-1] / scales, found[-1]
