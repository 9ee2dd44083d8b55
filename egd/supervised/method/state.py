"""What the method keeps.

A *key* is a feature's index, or that plus ``n_features`` for the value of a named number, whose
index then stands for its presence. Each key that has come has a *slot*. Slot 0 is the intercept's,
and the next are the *columns*, which are centred and are part of every row. The rest are *tokens*.
The last slot stays blank.

A *member* is one whole learner of one target: member ``o`` serves output ``o``, and member
``o + outputs`` is its understudy. The classes of a classifier share one.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from egd import _checks, _state
from egd._lanes import LANES
from egd._types import Floats, Integers, Records
from egd.supervised.losses import POISSON
from egd.supervised.method import equations as eq
from egd.supervised.method import fields as f
from egd.supervised.method.coefficients import Given

Singles: TypeAlias = NDArray[np.float32]

CLOCK = "used", "columns", "fitted", "whole", "rows", "due"
_TOTALS = (
    *("active", "given", "level", "age"),  # `level` is a quantile's
    *("origin", "unit", "deviations", "squares"),  # scores are in units from the first target
    *("first_weight", "weights", "squared_weights", "curvatures"),
    *("norm", "caution", "paid", "largest", "ceiling"),  # `caution` narrows the prior
    *("lingering", "lead", "margin"),  # what `trust` takes
    *("held", "due", "rest"),  # least squares
    *("target", "varied", "reviews", "usual", "wins"),  # the understudy
)


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


_SPARE_BYTES = 300  # for each feature: the scratch space of a dense row, and of folding


class Plan(NamedTuple):
    """The settings, as kernels take them."""

    n_features: int
    kind: int
    outputs: int
    classes: int  # the scores of each member
    intercept: bool
    centred: bool
    multiplies: bool
    magnitude: float
    tracks: bool
    trust: float = 0.0  # in the following score, or -1 to let each member choose


class Penalty(NamedTuple):
    l1: float
    l2: float
    least: float  # weight
    given: Given


class Layout(NamedTuple):
    """Where each key's numbers are. All members share it.

    The clock counts the slots ``used`` and the ``columns``. If ``whole``, those are all the
    features, in order. Least squares has ``fitted`` cells, in whole lanes, or none. The clock also
    counts the ``rows`` learned, and says at which row Python's work is next ``due``.
    """

    slots: Integers  # of each key, or 0
    keys: Integers  # of each slot
    clock: Records
    start: int = 0  # of the fields in a record
    stride: int = 0  # from one field to the next


class Members(NamedTuple):
    """The first axis of every array is the member."""

    totals: Records
    stages: Floats
    classes: Floats
    table: Singles  # a record for each slot
    centres: Floats  # of each slot that has one, with the number of values that it is the mean of
    solution: Floats  # of least squares
    held: Floats  # rows that it has yet to take in
    moments: Floats  # the sums of products of those that it has


class Work(NamedTuple):
    """Scratch space. A row's *positions* are the columns' slots, and then its tokens."""

    slots: Integers  # of each position
    doubles: Floats
    singles: Singles  # COUNT is infinite where nothing is centred
    panel: Singles  # the positions' records, with a field in each row
    gains: Singles
    sums: Floats  # with a lane for each class
    judged: Floats  # with a row for each class


class State(NamedTuple):
    """All of it. The last two are None where they can be, so that their code is not compiled."""

    plan: Plan
    layout: Layout
    members: Members
    work: Work
    penalty: Penalty | None
    wide: bool | None  # whether lanes run along the classes, and not along the row

    @classmethod
    def of(cls, plan: Plan, layout: Layout, penalty: Penalty | None, room: int = 0) -> "State":
        """Return blank members that fit a layout, and space for at least ``room`` positions."""
        wide, lanes = plan.classes >= LANES and penalty is None, padded(plan.classes)
        start, stride = (LANES, lanes) if wide else (f.HEADER, plan.classes)
        n, size, capacity = 2 * plan.outputs, padded(start + f.FIELDS * stride), len(layout.keys)
        fitted, first = layout.clock["fitted"].item(), layout.clock["columns"].item() + 1
        held, cells = max(eq.WINDOW // plan.outputs, LANES) * (fitted > 0), f.CELLS + fitted
        each = 2 * n * (4 * size + 16) + _SPARE_BYTES  # twice, since growing makes a copy
        _checks.fits_in_memory(capacity, each, "the table of weights")
        members = Members(
            _state.records(n, np.float64, **dict.fromkeys(_TOTALS, 0)),
            _state.zeros((n, 7, LANES)),
            _state.zeros((n, 4, plan.classes)),
            _state.zeros((n, capacity, size), np.float32),
            _state.zeros((n, capacity, 2)),
            _state.zeros((n, 2, fitted)),
            _state.zeros((n, held, cells)),
            _state.zeros((n, cells, cells)),
        )
        room = padded(max(room, first))
        work = Work(
            np.arange(room, dtype=np.int32),
            _state.zeros((5, room)),
            _state.zeros((f.GAP + plan.classes * (penalty is not None), room), np.float32),
            _state.zeros((LANES if wide else size, room), np.float32),
            _state.zeros((1, room * (LANES if wide else 1)), np.float32),
            _state.zeros((f.CURVATURES + 2, lanes)),
            _state.zeros((plan.classes, 4 * LANES)),
        )
        work.slots[first:], work.singles[f.COUNT], work.singles[f.OWES, 1:] = (
            capacity - 1,
            np.inf,
            1,
        )
        work.doubles[f.ABSENT, :first] = np.where(layout.keys[:first] < plan.n_features, 0, np.nan)
        work.doubles[f.ABSENT, 0] = plan.intercept
        layout = layout._replace(start=start, stride=stride)
        return cls(plan, layout, members, work, penalty, wide or None)

    def count(self, name: str) -> int:
        return int(self.layout.clock[0][name])

    def active(self) -> list[int]:
        return self.members.totals["active"].nonzero()[0].tolist()

    def fields(self, records: Singles) -> Singles:
        """View some records by slot, field and class."""
        start, stride = self.layout.start, self.layout.stride
        fields = records[:, start : start + f.FIELDS * stride].reshape(-1, f.FIELDS, stride)
        return fields[:, :, : self.plan.classes]

    def live(self) -> Members:
        """View the parts that may have been written to. The others take no memory."""
        members, used = self.members, self.count("used")
        named = np.flatnonzero(self.layout.keys[:used] >= self.plan.n_features)
        return members._replace(
            table=members.table[:, :used],
            centres=members.centres[:, : named.max(initial=self.count("columns")) + 1],
            held=members.held[:, : int(members.totals["held"].max())],
        )

    def begin(self, member: int, level: float) -> None:
        """Make a member into one that has learned nothing."""
        for array in self.live():
            array[member] = 0
        totals, stages = self.members.totals[member], self.members.stages[member]
        totals["active"], totals["level"], totals["ceiling"], totals["due"] = 1, level, np.inf, 2
        links = self.plan.kind >= POISSON
        stages[f.NOISE], stages[f.LEAST_FADING, f.TRACKED : f.BASE] = links, 1 / eq.WINDOW
        if self.plan.tracks:
            # A filter is too timid through a link, and an error there is smaller than its remedy.
            free = eq.MOST_UNITS if links else 1
            stages[f.MOST_SHARE, f.AVERAGED : f.BASE] = free, 1, 1, free * self.plan.intercept
        else:  # the settled score is the filter's average, and the following one is the filter's
            stages[f.LEAST_SHARE :, [f.AVERAGED, f.TRACKED]] = 1
            stages[f.LEAST_SHARE, f.TRACKED] = not self.count("fitted")
        stages[f.MOST_SHARE, f.SETTLED] = self.count("fitted") > 0
        stages[f.SHARE, : f.FOLLOWING] = eq.FIRST_SHARE
        stages[f.SHARE] = np.clip(stages[f.SHARE], *stages[f.LEAST_SHARE :])

    def resized(self, capacity: int = 0, room: int = 0, classes: int = 0) -> "State":
        """Return a copy that fits the clock, with at least so many slots and positions."""
        used, live = self.count("used"), self.live()
        keys = _state.zeros(max(capacity, len(self.layout.keys)), np.int64)
        keys[:used] = self.layout.keys[:used]
        plan = self.plan._replace(classes=classes or self.plan.classes)
        room = max(room, len(self.work.slots))
        layout = self.layout._replace(keys=keys, clock=self.layout.clock.copy())
        state = State.of(plan, layout, self.penalty, room)
        if classes:  # the caller moves the fields
            live = live._replace(table=live.table[:, :, : f.HEADER])
        for m in self.active():
            for name in Members._fields:
                source, target = (getattr(own, name)[m : m + 1] for own in (live, state.members))
                corner = tuple(map(slice, np.minimum(source.shape, target.shape)))
                target[corner] = source[corner]
        return state
