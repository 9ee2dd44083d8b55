"""The method as a learner sees it."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from egd import _state
from egd._jit import Status, bind
from egd._lanes import LANES
from egd._pacing import uninterrupted
from egd._types import Arrays, Floats, Integers
from egd.features.rows import Rows
from egd.supervised.losses import LOGISTIC, POISSON, Loss
from egd.supervised.method import classes, columns, folding, kernels, saving, upkeep
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.coefficients import Coefficients, Given, score_given
from egd.supervised.method.state import CLOCK, Layout, Penalty, Plan, State

Average: TypeAlias = bool | Literal["auto"]

_STATUSES, _NONE, _NO_WEIGHTS = tuple(Status), np.zeros((0, 0)), np.zeros(0)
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

    _state: State
    _average: Average
    _frozen: list[folding.Frozen] | None
    _kernel: Callable[..., int] | None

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
        coupled, penalty = loss.kind == LOGISTIC, None
        if l1 or l2 or not signed:
            penalty = Penalty(float(l1), float(l2), -np.inf if signed else 0.0, Given.of(None, 0))
        plan = Plan(
            n_features=int(n_features),
            kind=loss.kind,
            outputs=1 if coupled else loss.n_scores,
            classes=loss.n_scores if coupled else 1,
            intercept=bool(fit_intercept),
            centred=bool(fit_intercept and signed),
            multiplies=bool(multiplies),
            magnitude=float(magnitude),
            tracks=not (alone or penalty),
        )
        self.understudy, self._levels = understudy, loss.levels
        self._fits = signed and not (alone or l1)
        self._install(self._fresh(plan, penalty), None)
        self.average = average

    @property
    def average(self) -> Average:
        return self._average

    @average.setter
    def average(self, average: Average) -> None:
        state = self._state
        chosen = 0.0 if state.penalty and state.penalty.l1 else -1.0  # a mix would have few zeros
        plan = state.plan._replace(trust=chosen if average == "auto" else float(not average))
        self._state, self._average, self._frozen = state._replace(plan=plan), average, None

    def learn(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        """Learn a block in order, and write the scores that each row had before it was learned.

        ``targets`` has one column, or one for each score. ``done[0]`` counts the rows, and is right
        after Ctrl-C too. Unless the status is OK, the next row has changed nothing.
        """
        self._frozen, self._folded = None, 0
        return self._run(rows, targets, weights, scores, done)

    def peek(self, rows: Rows, scores: Floats) -> Status:
        """Write the scores of a few rows, with the very bits that `learn` would give."""
        return self._run(rows, _NONE, _NO_WEIGHTS, scores, self._peeked)

    def predict(self, rows: Rows, scores: Floats, done: Integers) -> Status:
        """Write the scores of a block from the folded weights. They are `peek`'s, to rounding.

        It releases the GIL, and threads may share it as long as none learns.
        """
        state, frozen = self._state, self._frozen
        if frozen is None:  # all is folded once that is cheaper than the parts have been
            features = rows.indices[rows.bounds[0] : rows.bounds[len(scores)]]
            self._folded += len(features)
            whole = rows.is_dense or self._folded >= state.count("used") - state.count("columns")
            slots = folding.slots_of(state, None if whole else features)
            frozen = [folding.Frozen.of(state, m, slots) for m in range(state.plan.outputs)]
            self._frozen = frozen if whole else None
        for m, own in enumerate(frozen):
            arguments = state.plan, state.layout.slots, own, rows, scores, m
            count = bind(folding.predict, *arguments, release_gil=True)(*arguments)
        status = Status.OK if count == len(scores) else Status.BAD_INPUT
        totals = state.members.totals[: state.plan.outputs]
        if self._known is not None:
            offsets = self._offsets(rows, scores.shape)[:count]
            scores[:count] += np.where(totals["given"], offsets, 0.0)
            if not (finite := np.isfinite(offsets).all(axis=1)).all():
                count, status = int(finite.argmin()), Status.PREDICTION_OVERFLOWS
        if state.plan.kind == POISSON:
            np.minimum(scores[:count], totals["ceiling"], out=scores[:count])
        done[0] += count
        return status

    def coefficients(self, features: Integers | None = None) -> Coefficients:
        """Return the folded weights of these sorted features, or of all that have come."""
        state, known = self._state, self._known
        found = folding.coefficients(state, folding.slots_of(state, features))
        if known is not None:
            rows = np.repeat(
                state.members.totals["given"][: state.plan.outputs], state.plan.classes
            )
            found = found.plus(known if features is None else known.on(features), rows)
        return found if features is None else found.on(features)

    def start(self, given: Coefficients, largest: float | None = None) -> None:
        """Forget everything, and go on from given weights, which it then predicts exactly.

        ``largest`` is the largest count so far, if the Poisson loss already limits the rates.
        """
        plan = self._state.plan._replace(classes=len(given.intercept) // self._state.plan.outputs)
        known = given.on(given.features.astype(np.int64))._replace(intercept=given.intercept + 0.0)
        state = self._fresh(plan, self._state.penalty)
        totals, stages = state.members.totals[: plan.outputs], state.members.stages
        totals["given"] = 1
        if plan.tracks:  # it trusts them, but always learns a little
            stages[:, f.SHARE] /= eq.DOUBT
            stages[:, f.LEAST_SHARE, f.AVERAGED] = stages[:, f.SHARE, f.AVERAGED]
        if largest is not None:
            totals["largest"] = np.maximum(largest, 1.0)
            totals["ceiling"] = np.log(eq.HEADROOM * totals["largest"])
        self._install(state, known)

    def narrow(self, factor: float) -> None:
        """Divide the prior variance of a weight at 0, from the next row on."""
        self._state.members.totals["caution"][: self._state.plan.outputs] = factor - 1

    def settle(self) -> None:
        """Follow no recent rows, until more have shown that to pay."""
        stages = self._state.members.stages[:, :, f.TRACKED :]
        stages[:, f.SHARE] = stages[:, f.LEAST_SHARE]
        self._state.members.totals["lead"], self._frozen = 0, None

    def add_class(self) -> None:
        """Append a class. The odds between the others stay as they were."""
        known, third = self._known, int(self._state.plan.classes == 1)
        with uninterrupted():
            state = classes.with_one_more(self._state)
            self._install(state, None if known is None else known.with_blank_scores(third, 1))

    def export(self) -> Arrays:
        return saving.export(self._state, self._known)

    def restore(self, arrays: Arrays) -> None:
        """Take on what `export` returned, whatever its number of classes was."""
        self._install(*saving.restore(self._state, arrays))

    def _fresh(self, plan: Plan, penalty: Penalty | None) -> State:
        clock = _state.records(1, np.int64, **dict.fromkeys(CLOCK, 0))
        clock["used"], clock["fitted"] = 1, LANES * (self._fits and plan.classes == 1)
        slots = _state.zeros(2 * plan.n_features, np.int32)
        state = State.of(plan, Layout(slots, np.zeros(LANES, np.int64), clock), penalty)
        for output in range(plan.outputs):
            state.begin(output, self._levels[output])
        return state

    def _install(self, state: State, known: Coefficients | None) -> None:
        given = Given.of(known, state.plan.n_features)
        if state.penalty:
            state = state._replace(penalty=state.penalty._replace(given=given))
        self._frozen = self._kernel = None
        self._folded, self._peeked = 0, np.zeros(1, np.int64)
        self._state, self._known, self._given = state, known, given

    def _offsets(self, rows: Rows, shape: tuple[int, ...]) -> Floats:
        """Return the scores of the given weights."""
        arguments = self._given, rows, np.empty(shape)
        bind(score_given, *arguments)(*arguments)
        return arguments[-1]

    def _run(
        self, rows: Rows, targets: Floats, weights: Floats, scores: Floats, done: Integers
    ) -> Status:
        """Run the kernel, and between its calls do what it leaves to Python."""
        offsets = _NONE if self._known is None else self._offsets(rows, scores.shape)
        block, start = (rows, targets, weights, offsets, scores, done), done.item()
        kernel: Callable[..., int] = self._kernel or bind(kernels.run, *self._state, *block, 0)
        self._kernel = kernel
        status = kernel(*self._state, *block, 0)
        if status == kernels.NEEDS_ROOM:
            with uninterrupted(), np.errstate(all="ignore"):
                while status == kernels.NEEDS_ROOM:
                    t = done.item() - start
                    self._prepare(rows, weights, t)
                    status = kernel(*self._state, *block, t)
                if self._known is not None and not self._state.members.totals["given"].any():
                    self._install(self._state, None)
        return _STATUSES[status]

    def _prepare(self, rows: Rows, weights: Floats, t: int) -> None:
        """Do what is due before row ``t``, or else make room for it."""
        state = self._state
        if len(weights) and state.count("rows") >= state.count("due") > 0:
            self._state = upkeep.tend(state, self.understudy)
        elif len(weights) and weights[t] and not state.count("due"):
            self._state = columns.with_first_columns(state, rows, t)
        else:
            most = int(rows.bounds[t + 1] - rows.bounds[t]) * (1 + (len(rows.numbers) > 0))
            slots = state.count("used") + most
            full = len(weights) > 0 and slots >= len(state.layout.keys)
            room = state.count("columns") + LANES + 2 * most
            self._state = state.resized(full * _GROWTH * slots, room)
