"""What is too rare to compile: reviews of the understudy, least squares, and new columns."""

import math

from egd.supervised.losses import POISSON, SQUARED
from egd.supervised.method import columns, least_squares
from egd.supervised.method import equations as eq
from egd.supervised.method.state import FILTER, FOLLOWING, SETTLED, Given, State


def tend(state: State, reviews: bool) -> State:
    """Do whatever has fallen due, and set the clock for the next time."""
    clock, outputs = state.layout.clock[0], state.plan.outputs
    rows = int(clock["rows"])
    if rows < clock["due"] or not rows:
        return state
    if rows > clock["tended"]:
        for output in range(outputs if reviews and not rows % eq.WINDOW else 0):
            review(state, output)
        if not rows & (rows - 1):
            state = columns.with_frequent_columns(state)
    members, due = state.members, min(1 << rows.bit_length(), rows + eq.WINDOW - rows % eq.WINDOW)
    for m in members.totals["active"].nonzero()[0]:
        totals = members.totals[m]
        if members.stages[m, FILTER]["noise"] > eq.MOST_NOISE:  # all that it knew is as nothing
            state.begin(m, totals["level"])
        if clock["fitted"]:
            age = int(totals["age"])
            least_squares.take_in(state, m)
            if age >= totals["due"]:
                least_squares.solve(state, m)
                totals["due"] = age + 1 + age // (eq.SOLVING if m < outputs else 1)
            due = min(due, rows + int(totals["due"]) - age)
    clock["due"], clock["tended"] = due, rows
    if len(state.given.places) and not members.totals["given"].any():
        return state._replace(given=Given.of(state.plan, None)).resized()
    return state


def review(state: State, output: int) -> None:
    """Compare an output's two members on the rows since the last review.

    This is the one answer to every accident: a fresh learner that keeps winning takes over.
    """
    members, young = state.members, output + state.plan.outputs
    totals, rival = members.totals[output], members.totals[young]
    if not totals["varied"]:  # a lull, in which the target never moves, joins the next window
        return
    losses = _losses(state, output)
    if rival["active"]:
        theirs = _losses(state, young)
        if theirs[0] < losses[0] and theirs[1] < losses[1]:
            rival["wins"] += math.exp(min(losses[0] - theirs[0], eq.LEAD))
        elif rival["age"] > eq.WINDOW:
            rival["active"] = 0
        if rival["wins"] >= eq.LEAD:
            state.copy(young, output)
            rival["active"], totals["due"], losses = 0, 0, theirs
    totals["varied"], reviews = 0, totals["reviews"] + 1
    totals["reviews"] = reviews
    totals["usual"] += (losses[0] - totals["usual"]) / reviews
    planned = eq.AUDITION ** round(math.log(reviews, eq.AUDITION)) == reviews
    if not rival["active"] and (planned or losses[0] > totals["usual"] + math.log(eq.SURGE)):
        state.begin(young, totals["level"])


def _losses(state: State, member: int) -> tuple[float, float]:
    """Return the logarithms of the settled and the following loss, and start to sum them anew."""
    plan, sums = state.plan, state.members.stages["loss"][member]
    power = 0 if plan.kind >= POISSON else 2 if plan.kind == SQUARED else 1
    shift = power * math.log(state.members.totals[member]["unit"] or 1.0)
    settled, following = sums[SETTLED], sums[FILTER if plan.alone else FOLLOWING]
    sums[:] = 0
    return math.log(max(settled, eq.TINY)) + shift, math.log(max(following, eq.TINY)) + shift
