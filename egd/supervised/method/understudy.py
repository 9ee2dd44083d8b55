"""The one answer to every accident: a fresh learner, which takes over if it keeps winning."""

import math

from egd.supervised.losses import POISSON, SQUARED
from egd.supervised.method import equations as eq
from egd.supervised.method.state import FILTER, FOLLOWING, SETTLED, State


def review(state: State, output: int) -> None:
    """Compare an output's two members on the rows since the last review."""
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
