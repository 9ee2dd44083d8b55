"""What is too rare to compile: reviews of the understudy, least squares, and new columns."""

import math

from egd.supervised.losses import POISSON, SQUARED
from egd.supervised.method import columns, least_squares
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.state import State


def tend(state: State, reviews: bool) -> State:
    """Do whatever has fallen due, and set the clock for the next time."""
    rows, outputs = state.count("rows"), state.plan.outputs
    for output in range(outputs if reviews and not rows % eq.WINDOW else 0):
        review(state, output)
    if rows.bit_count() == 1:
        state = columns.with_frequent_columns(state)
    members, due = state.members, min(1 << rows.bit_length(), rows + eq.WINDOW - rows % eq.WINDOW)
    for m in state.active():
        totals = members.totals[m]
        if totals["squares"] > totals["deviations"] * eq.MOST_UNITS / 2:  # its unit is outgrown
            state.begin(m, totals["level"])
        if room := members.held.shape[1]:
            age = int(totals["age"])
            least_squares.take_in(state, m)
            if age >= totals["due"]:
                least_squares.solve(state, m)
                totals["due"] = age + 1 + age // (eq.SOLVING if m < outputs else 1)
            due = min(due, rows + room, rows + int(totals["due"]) - age)
    state.layout.clock["due"] = due
    return state


def review(state: State, output: int) -> None:
    """Compare an output's two members on the rows since the last review.

    This is the one answer to every accident: a fresh learner that keeps winning takes over.
    """
    young = output + state.plan.outputs
    totals, rival = state.members.totals[output], state.members.totals[young]
    if not totals["varied"]:  # a lull, in which the target never moves, joins the next window
        return
    losses = _losses(state, output)
    if rival["active"]:
        theirs = _losses(state, young)
        settled, following = losses[0] - theirs[0], losses[1] - theirs[1]
        if settled > 0 and (following > 0 or settled + following > math.log(eq.LEAD)):
            rival["wins"] += math.exp(min(settled, eq.LEAD))
        elif rival["age"] > eq.WINDOW:
            rival["active"] = rival["held"] = 0
        if rival["wins"] >= eq.LEAD:
            for array in state.live():
                array[output] = array[young]
            rival["active"] = rival["held"] = totals["due"] = 0
            losses = theirs
    totals["varied"], reviews = 0, totals["reviews"] + 1
    totals["reviews"] = reviews
    totals["usual"] += (losses[0] - totals["usual"]) / reviews
    planned = eq.AUDITION ** round(math.log(reviews, eq.AUDITION)) == reviews
    if not rival["active"] and (planned or losses[0] > totals["usual"] + math.log(eq.SURGE)):
        state.begin(young, totals["level"])


def _losses(state: State, member: int) -> list[float]:
    """Return the logarithms of the settled and the following loss, and start to sum them anew."""
    totals, kind = state.members.totals[member], state.plan.kind
    power = 0 if kind >= POISSON else 2 if kind == SQUARED else 1
    sums = state.members.stages[member, f.LOSS, [f.SETTLED, f.FOLLOWING]]
    state.members.stages[member, f.LOSS] = 0
    return [math.log(max(own, eq.TINY)) + power * math.log(totals["unit"] or 1.0) for own in sums]
