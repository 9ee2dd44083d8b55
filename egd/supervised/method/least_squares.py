"""Ridge regression on the columns, under the filter's prior. The tokens' score is one more."""

import numpy as np

from egd._intrinsics import at
from egd._jit import inlined
from egd._lanes import LANES, greater, lesser, load, sqrt, store
from egd._types import Floats, Record
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.state import State

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and keep step with no cycle in the rows


@inlined
def hold(
    links: bool,
    row: Floats,
    doubles: Floats,
    totals: Record,
    held: Floats,
    given: float,
    rest: float,
    factor: float,
) -> None:
    """Write a weighted row, at the settled score. Late in a stream, one stands for several."""
    fitted, turns, place = held.shape[1] - f.CELLS, totals.age * _GOLDEN, int(totals.held)
    stride = greater(lesser(totals.age / (eq.WIDEST * fitted), fitted / eq.THINNING), 1.0)
    if (turns - int(turns)) * stride < 1.0 and 0 <= place < len(held):
        error, curvature = row[f.ERROR + f.SETTLED], row[f.CURVATURE + f.SETTLED]
        curvature = greater(curvature, links * greater(eq.LEAST_CURVATURE * abs(error), 1e-12))
        root, goal = sqrt(factor * curvature * stride), row[f.SETTLED] + error / curvature - given
        held[at(place), f.TARGET], held[at(place), f.REST] = root * (goal - rest), root * rest
        for i in range(0, fitted, LANES):
            store(held, place, f.CELLS + i, root * load(doubles, f.CELL, i))
        totals.held += 1.0


def take_in(state: State, member: int) -> None:
    """Add the rows that a member holds to its moments, by one quick product."""
    totals = state.members.totals[member]
    held = state.members.held[member, : int(totals["held"])]
    state.members.moments[member] += held.T @ held
    held[:] = totals["held"] = 0


def solve(state: State, member: int) -> None:
    """Solve again. Through a link, and for a robust loss, that is one step of reweighting."""
    plan, members = state.plan, state.members
    totals, slopes = members.totals[member], members.solution[member, f.SLOPE]
    noise, unit = members.stages[member, f.NOISE, f.SETTLED] + eq.LEAST_NOISE, totals["unit"] or 1.0
    slots = members.table[member, : state.count("columns") + 1, f.SCALE].nonzero()[0]
    records = members.table[member, slots].astype(float)
    scales, (floor, growth) = records[:, f.SCALE], eq.prior(plan.kind, totals["norm"], noise)
    sizes = np.abs(slopes[slots]) * scales
    if plan.magnitude:
        sizes, floor = sizes + 2 * plan.magnitude * scales / unit, 0.0
    elif not plan.multiplies and len(slots) > plan.intercept:
        sizes[:] = sizes[int(plan.intercept) :].mean()
    cells, units = np.append(f.CELLS + slots, f.REST), np.append(1 / scales, 1.0)
    ridge = np.append((slots > 0) / (floor + growth * sizes), eq.DOUBT * noise)
    moments = members.moments[member].take(cells, axis=0) * units[:, None]
    if state.penalty:  # the tokens have paid theirs, so their score stays as it is
        debts = (slots > 0) * state.penalty.l2 * totals["paid"] / scales**2
        moments[:-1, f.TARGET] -= debts * records[:, f.HEADER + f.ANCHOR] * scales / unit
        ridge += np.append(debts, eq.HUGE)
    system = moments.take(cells, axis=1) * units
    system.flat[:: len(cells) + 1] += ridge
    try:
        found = np.linalg.solve(system, moments[:, f.TARGET])
    except np.linalg.LinAlgError:  # the last solution stays
        return
    if np.abs(found).max() < eq.MOST_NOISE:
        slopes[slots], totals["rest"] = found[:-1] / scales, found[-1]
