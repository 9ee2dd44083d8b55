"""The method as a learner sees it."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from egd._jit import Status, bind
from egd._lanes import LANES
from egd._pacing import uninterrupted
from egd._types import Arrays, Floats, Integers
from egd.features.rows import Rows
from egd.supervised.losses import LOGISTIC, Loss
from egd.supervised.method import classes, columns, folding, kernels, saving
from egd.supervised.method import equations as eq
from egd.supervised.method.coefficients import Coefficients
from egd.supervised.method.state import (
    AVERAGED,
    FOLLOWING,
    TRACKED,
    Given,
    Layout,
    Members,
    Plan,
    State,
    Work,
    padded,
)
from egd.supervised.method.upkeep import tend

Average: TypeAlias = bool | Literal["auto"]

_STATUSES, _NEEDS_ROOM = tuple(Status), Status.NEEDS_ROOM.value
_NO_TARGETS, _NO_WEIGHTS = np.zeros((0, 1)), np.zeros(0)
_GROWTH = 4  # of the table when it is full; slots that are never used take no memory


class Method:
    """A linear model that learns with no step size. The caller holds a lock around every call.

    Parameters
    ----------
    n_features : int
    loss : Loss
        It also gives the number of scores.
    fit_intercept, l1, l2, average
        As the learners take them. ``average`` may be assigned at any time.
    multiplies : bool
        True for EG, whose prior grows with each weight, and False for GD.
    signed : bool
        With False, no weight is negative.
    magnitude : float
        EG's, or 0 to let the method choose.
    alone : bool
        Run one filter, with no tracker, least squares or blends.
    understudy : bool
        Whether a fresh learner may take over. It may be assigned at any time.
    """

    def __init__(
        self,
        n_features: int,
        loss: Loss,
        *,
        fit_intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        average: Average = "auto",
        multiplies: bool = True,
        signed: bool = True,
        magnitude: float = 0.0,
        alone: bool = False,
        understudy: bool = True,
    ) -> None:
        coupled, shrinks = loss.kind == LOGISTIC, bool(l1 or l2 or not signed)
        plan = Plan(
            n_features=int(n_features),
            kind=loss.kind,
            outputs=1 if coupled else loss.n_scores,
            classes=loss.n_scores if coupled else 1,
            intercept=bool(fit_intercept),
            centred=bool(fit_intercept and signed),
            multiplies=bool(multiplies),
            magnitude=float(magnitude),
            alone=bool(alone or shrinks),
            shrinks=shrinks,
            l1=float(l1),
            l2=float(l2),
            least=-np.inf if signed else 0.0,
            trust=0.0,
        )
        self.understudy, self._levels = understudy, loss.levels
        self._install(self._fresh(plan, None), None)
        self.average = average

    @property
    def average(self) -> Average:
        return self._average

    @average.setter
    def average(self, average: Average) -> None:
        plan = self._state.plan
        # A mix of two sparse vectors has the zeros of neither.
        trust = float(not average) if average != "auto" else 0.0 if plan.l1 else -1.0
        self._state = self._state._replace(plan=plan._replace(trust=trust))
        self._average, self._frozen = average, None

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        """Learn a block in order, and write the scores that each row had before it was learned.

        ``targets`` has one column, or one for each score. ``done[0]`` grows by 1 with each row, so
        it is right after Ctrl-C too. Unless the status is OK, the next row has changed nothing.
        """
        self._frozen, self._folded = None, 0
        return self._run(rows, targets, weights, scores, done)

    def peek(self, rows: Rows, scores: Floats) -> Status:
        """Write the scores of a row or two, with the very bits that `learn` would give."""
        return self._run(rows, _NO_TARGETS, _NO_WEIGHTS, scores, self._peeked)

    def predict(self, rows: Rows, scores: Floats, done: Integers) -> Status:
        """Write the scores of a block from the folded weights. They are `peek`'s, to rounding.

        It releases the GIL, and threads may share it as long as none learns.
        """
        state, frozen = self._state, self._frozen
        if frozen is None:  # all is folded once that is cheaper than the parts have been
            self._folded += int(rows.bounds[len(scores)] - rows.bounds[0])
            if rows.is_dense or self._folded >= state.count("used") - state.count("columns"):
                frozen = self._frozen = folding.Frozen.of(state, np.arange(state.count("used")))
            else:
                features = rows.indices[rows.bounds[0] : rows.bounds[len(scores)]]
                frozen = folding.Frozen.of(state, folding.slots_of(state, features))
        model = state.plan, state.layout.slots, frozen, state.given
        arguments = *model, rows, scores, np.empty(scores.shape[1]), done
        return _STATUSES[bind(folding.predict, *arguments, release_gil=True)(*arguments)]

    def coefficients(self, features: Integers | None = None) -> Coefficients:
        """Return the folded weights of these sorted features, or of all that have come."""
        state = self._state
        if features is None:
            return folding.coefficients(state, np.arange(state.count("used")), self._known)
        slots = folding.slots_of(state, features)
        known = None if self._known is None else self._known.on(features)
        return folding.coefficients(state, slots, known).on(features)

    def start(self, given: Coefficients, largest: float | None = None) -> None:
        """Forget everything, and go on from given weights, which it then predicts exactly.

        ``largest`` is the largest count so far, if the Poisson loss already limits the rates.
        """
        plan = self._state.plan
        plan = plan._replace(classes=len(given.intercept) // plan.outputs)
        known = given.on(given.features.astype(np.int64))._replace(intercept=given.intercept + 0.0)
        state = self._fresh(plan, known)
        totals = state.members.totals[: plan.outputs]
        totals["given"] = 1
        if not plan.alone:
            state.members.stages["share"][:, AVERAGED:] = 0
        if largest is not None:
            totals["largest"] = np.maximum(largest, 1.0)
            totals["ceiling"] = np.log(eq.HEADROOM * totals["largest"])
        self._install(state, known)

    def settle(self) -> None:
        """Follow no recent rows, until more have shown that to pay."""
        members = self._state.members
        if not self._state.plan.alone:
            members.stages["share"][:, [TRACKED, FOLLOWING]] = 0
        members.totals["lead"], self._frozen = 0, None

    def add_class(self) -> None:
        """Append a class. The others keep their odds."""
        with uninterrupted():
            state = classes.with_one_more(self._state)
            known = None if self._known is None else classes.given_with_one_more(self._known)
            self._install(state._replace(given=Given.of(state.plan, known)), known)

    def export(self) -> Arrays:
        return saving.export(self._state, self._known)

    def restore(self, arrays: Arrays) -> None:
        """Take on what `export` returned, whatever its number of classes was."""
        self._install(*saving.restore(self._state.plan, arrays))

    @property
    def _known(self) -> Coefficients | None:
        """The given weights, for as long as a member rests on them."""
        return self._given if len(self._state.given.places) else None

    def _fresh(self, plan: Plan, known: Coefficients | None) -> State:
        layout = Layout.of(plan, LANES)
        members = Members.of(plan, LANES, layout.clock["fitted"].item(), LANES)
        state = State(plan, layout, members, Given.of(plan, known), Work.of(plan, layout, LANES))
        for output in range(plan.outputs):
            state.begin(output, self._levels[output])
        return state

    def _install(self, state: State, known: Coefficients | None) -> None:
        self._frozen: folding.Frozen | None = None
        self._kernel: Callable[..., int] | None = None
        self._folded, self._peeked = 0, np.zeros(1, np.int64)
        self._state, self._given, self._wide = state, known, state.plan.wide or None

    def _run(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        """Run the kernel, and between its calls do what it leaves to Python."""
        block, start = (rows, targets, weights, scores, done), done.item()
        if self._kernel is None:
            self._kernel = bind(kernels.run, *self._state, *block, 0, self._wide)
        status, t = self._kernel(*self._state, *block, 0, self._wide), 0
        if status == _NEEDS_ROOM:
            with uninterrupted(), np.errstate(all="ignore"):
                while status == _NEEDS_ROOM:
                    t, last = done.item() - start, t
                    if t == last:
                        self._make_room(rows, t, len(weights) > 0 and weights[t] > 0)
                    if len(weights):
                        self._state = tend(self._state, self.understudy)
                    status = self._kernel(*self._state, *block, t, self._wide)
        return _STATUSES[status]

    def _make_room(self, rows: Rows, t: int, learns: bool) -> None:
        state = self._state
        if learns and not state.count("due") and not state.count("rows"):
            state = self._state = columns.with_first_columns(state, rows, t)
            state.layout.clock["due"] = 1
        most = int(rows.bounds[t + 1] - rows.bounds[t]) * (1 + (len(rows.numbers) > 0))
        most *= not (rows.is_dense and state.count("whole"))
        slots, positions = state.count("used") + most, padded(state.count("columns") + 1) + most
        full, narrow = learns and slots >= len(state.layout.keys), positions > len(state.work.slots)
        if full or narrow:
            self._state = state.resized(full * _GROWTH * slots, narrow * (positions + most))
