"""Ridge regression on the columns, under the filter's prior. The tokens' score is one more."""

import contextlib

import numpy as np

from egd.supervised.method import equations as eq
from egd.supervised.method.state import CONSTANT, REST, SCALE, SETTLED, SLOPE, TARGET, State


def take_in(state: State, member: int) -> None:
    """Add the rows that a member holds to its moments, by one quick product."""
    totals = state.members.totals[member]
    held = state.members.held[member, : int(totals["held"])]
    state.members.moments[member] += held.T @ held
    totals["held"] = 0


def solve(state: State, member: int) -> None:
    """Solve again. Through a link, and for a robust loss, that is one step of reweighting."""
    take_in(state, member)
    plan, members = state.plan, state.members
    totals, columns = members.totals[member], members.columns[member]
    noise = members.stages[member, SETTLED]["noise"] + eq.LEAST_NOISE
    slots = 1 + np.flatnonzero(columns[SCALE, 1 : state.count("fitted") + 1])
    scales = columns[SCALE, slots]
    sizes, floor = np.abs(columns[SLOPE, slots]) * scales, eq.prior_floor(plan.kind, totals["norm"])
    if plan.magnitude:
        sizes, floor = sizes + 2 * plan.magnitude * scales / (totals["unit"] or 1.0), 0.0
    elif not plan.multiplies and len(slots):
        sizes[:] = sizes.mean()
    cells = np.concatenate([[REST, CONSTANT], CONSTANT + slots])
    units = np.concatenate([[1.0, 1.0], 1 / scales])
    moments = members.moments[member][cells] * units[:, None]
    system = moments[:, cells] * units
    ridge = [eq.DOUBT * noise, eq.TINY], 1 / (floor + eq.prior_slope(noise) * sizes)
    system.flat[:: len(cells) + 1] += np.concatenate(ridge)
    with contextlib.suppress(np.linalg.LinAlgError):  # the last solution stays
        found = np.linalg.solve(system, moments[:, TARGET])
        if np.abs(found).max() < eq.MOST_NOISE:
            totals["rest"], totals["constant"] = found[:2]
            columns[SLOPE, slots] = found[2:] / scales
