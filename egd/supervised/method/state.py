"""What the method keeps.

A *key* is a feature's index, or that plus ``n_features`` for the value of a named number, whose
index then stands for its presence. Each key that has come has a *slot*. Slot 0 is the intercept's,
and the next are the *columns*, which are centred and are part of every row. The rest are *tokens*.

A *member* is one whole learner of one target: member ``o`` serves output ``o``, and member
``o + outputs`` is its understudy. The classes of a classifier share one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from egd import _state
from egd._types import Flags, Floats, Integers, Records
from egd.supervised.losses import POISSON
from egd.supervised.method.coefficients import Coefficients
from egd.supervised.method.equations import FIRST_SHARE, WINDOW

Singles = NDArray[np.float32]

# A slot's record holds three statistics, and then five numbers for each class: 32 bytes for one.
SCALE, MASS, BORN, HEADER = range(4)
WEIGHT, EVIDENCE, TRACKER_WEIGHT, TRACKER_EVIDENCE, LAG, FIELDS = range(6)
# A column has a scale and a mass too. Its pace is 1 over its next count, or 0 if it is not centred.
CENTRE, PACE, DRIFT, SLOPE = range(2, 6)
# The scores that are judged on each row: two filters, four blends and the base.
FILTER, TRACKER, AVERAGED, SETTLED, TRACKED, FOLLOWING, BASE, STAGES = range(8)
LEVEL, COUNT, ECHO, LAST_LEAD = range(4)  # of each class
TARGET, REST, CONSTANT = range(3)  # in a row of least squares; slot i is at CONSTANT + i
LANES = 16  # loops run to a multiple of this, so that they are all vectors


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
    alone: bool
    shrinks: bool  # there is a penalty or a bound
    l1: float
    l2: float
    least: float  # weight
    trust: float  # in the following score, or -1 to let each member choose

    @property
    def wide(self) -> bool:
        """Whether loops run along the classes, and not along the row."""
        return self.classes >= LANES and not self.shrinks

    @property
    def stride(self) -> int:
        """The number of classes that there is room for."""
        return padded(self.classes) if self.wide else self.classes

    @property
    def solves(self) -> bool:
        return self.classes == 1 and not self.alone


class Layout(NamedTuple):
    """Where each key's numbers are. All members share it."""

    slots: Integers  # of each key, or 0
    keys: Integers
    clock: Records

    @classmethod
    def of(cls, plan: Plan, capacity: int) -> "Layout":
        # Least squares has the first `fitted` columns. If `whole`, the columns are all the features.
        counts = _state.records(
            1, np.int64, used=1, columns=0, fitted=0, whole=0, rows=0, due=0, tended=0
        )
        slots, keys = _state.zeros(2 * plan.n_features, np.int32), _state.zeros(capacity, np.int64)
        return cls(slots, keys, counts)


class Members(NamedTuple):
    totals: Records
    stages: Records
    classes: Floats
    columns: Floats
    table: Singles  # a record for each slot
    centres: Floats  # of the tokens that are numbers, and their counts
    held: Floats  # rows that least squares has yet to take in
    moments: Floats  # the sums of products of those that it has
    # Unless the plan is wide, the columns' weights live here, and each row's tokens join them.
    panel: Singles

    @classmethod
    def of(cls, plan: Plan, capacity: int, columns: int, fitted: int, room: int) -> "Members":
        n, fields = 2 * plan.outputs, FIELDS * plan.stride
        held = max(WINDOW // plan.outputs, 2 * LANES) * plan.solves
        cells = (CONSTANT + 1 + fitted) * plan.solves
        return cls(
            _state.records(n, **dict.fromkeys(_TOTALS, 0)),
            _state.records((n, STAGES), noise=0, share=0, evidence=0, loss=0),
            _state.zeros((n, 4, plan.stride)),
            _state.zeros((n, 6, padded(columns + 1))),
            _state.zeros((n, capacity, HEADER + fields), np.float32),
            _state.zeros((n, capacity, 2)),
            _state.zeros((n, held, cells)),
            _state.zeros((n, cells, cells)),
            _state.zeros((n, 0 if plan.wide else fields, room), np.float32),
        )

    def begin(self, plan: Plan, member: int, level: float, clock: Records) -> None:
        """Make a member into one that has learned nothing."""
        for array in self.totals, self.stages, self.classes, self.columns, self.moments, self.panel:
            array[member] = 0
        self.table[member, : clock["used"][0]] = 0
        if self.centres[member, : clock["used"][0]].any():  # most pages are never written to
            self.centres[member, : clock["used"][0]] = 0
        totals, stages = self.totals[member], self.stages[member]
        totals["active"], totals["level"], totals["ceiling"], totals["due"] = 1, level, np.inf, 2
        stages["noise"] = plan.kind >= POISSON
        stages["share"][AVERAGED:FOLLOWING] = (1, 0, 1) if plan.alone else FIRST_SHARE
        stages["share"][SETTLED] *= plan.solves
        self.columns[member, PACE, 1 : clock["columns"][0] + 1] = plan.centred

    def copy(self, source: int, target: int, used: int) -> None:
        """Make one member the same as another."""
        for array in self:
            slots = slice(used) if array is self.table or array is self.centres else ...
            if array.ndim == 1:
                array[target] = array[source]
            else:
                array[target, slots] = array[source, slots]


_TOTALS = (
    *("active", "given", "level", "age"),  # `level` is a quantile's
    *("origin", "unit", "deviations", "squares"),  # scores are in units from the first target
    *("first_weight", "weights", "squared_weights"),
    *("norm", "paid", "largest", "ceiling"),
    *("lingering", "lead", "margin"),  # what `trust` takes
    *("held", "due", "rest", "constant"),  # least squares
    *("target", "varied", "reviews", "usual", "wins"),
)


class Given(NamedTuple):
    """Weights from elsewhere, which stand in for the base."""

    places: Integers  # the row of each feature, or 0; empty if nothing is given
    weights: Floats  # (row, weight or presence, score); the last row is the intercept's

    @classmethod
    def of(cls, plan: Plan, known: Coefficients | None) -> "Given":
        if known is None:
            return cls(np.zeros(0, np.int32), np.zeros((0, 2, 0)))
        places = _state.zeros(plan.n_features, np.int32)
        places[known.features] = 1 + np.arange(len(known.features))
        weights = _state.zeros((len(known.features) + 2, 2, len(known.intercept)))
        weights[1:-1, 0], weights[1:-1, 1] = known.weights.T, known.presence.T
        weights[-1, 0] = known.intercept
        return cls(places, weights)


class Work(NamedTuple):
    """Scratch space. Position ``i`` of a row is a column's slot, or a token after the columns."""

    slots: Integers
    named: Flags  # whether it holds a named number's value, which is NaN if absent
    values: Floats
    deviations: Floats  # from the centre
    scales: Floats
    inputs: Floats  # standardised
    singles: Singles  # the same
    spans: Singles
    sizes: Singles  # what a fixed magnitude adds to a weight's size
    gains: Singles
    gaps: Singles  # (class, position): how far penalties move a weight
    offsets: Floats  # the scores of the given weights
    scores: Floats  # (stage, class)
    ways: Floats  # (stage, class): what a blend takes a share of
    signals: Floats  # each class's error and curvature
    steps: Singles  # five numbers for each class, if the plan is wide

    @classmethod
    def of(cls, plan: Plan, layout: Layout, room: int) -> "Work":
        named, columns = np.zeros(room, bool), layout.clock["columns"][0] + 1
        named[:columns] = layout.keys[:columns] >= plan.n_features
        return cls(
            np.arange(room, dtype=np.int32),
            named,
            *_state.zeros((4, room)),
            *_state.zeros((4, room), np.float32),
            _state.zeros((plan.classes * plan.shrinks, room), np.float32),
            _state.zeros(plan.outputs * plan.classes),
            *_state.zeros((2, STAGES, plan.stride)),
            _state.zeros((2, plan.stride)),
            _state.zeros((5, plan.stride), np.float32),
        )


class State(NamedTuple):
    """All of it, in the order in which `egd.supervised.method.kernels.run` takes it."""

    plan: Plan
    layout: Layout
    members: Members
    given: Given
    work: Work

    def count(self, name: str) -> int:
        return int(self.layout.clock[name][0])

    def resized(self, capacity: int = 0, room: int = 0) -> "State":
        """Return the state with arrays that fit the layout, and at least so many slots and positions."""
        plan, layout, old, used = self.plan, self.layout, self.members, self.count("used")
        capacity, columns = max(capacity, len(layout.keys)), self.count("columns")
        room = padded(max(room, old.panel.shape[2], columns + 1))
        new = Members.of(plan, capacity, columns, self.count("fitted"), room)
        for m in np.flatnonzero(old.totals["active"]):
            for source, target in zip(old, new, strict=True):
                if source.shape != target.shape:
                    target[m][tuple(map(slice, source.shape[1:]))] = source[m]
        members = Members(*(a if a.shape == b.shape else b for a, b in zip(old, new, strict=True)))
        if capacity > len(layout.keys):
            layout = layout._replace(keys=np.pad(layout.keys[:used], (0, capacity - used)))
        return State(plan, layout, members, self.given, Work.of(plan, layout, room))

    def store_columns(self) -> None:
        """Bring the columns' weights in the table up to date."""
        if not self.plan.wide:
            stop = self.count("columns") + 1
            self.members.table[:, :stop, HEADER:] = self.members.panel[:, :, :stop].swapaxes(1, 2)

    def load_columns(self) -> None:
        """Take the columns' weights from the table."""
        if not self.plan.wide:
            stop = self.count("columns") + 1
            self.members.panel[:, :, :stop] = self.members.table[:, :stop, HEADER:].swapaxes(1, 2)


def padded(length: int) -> int:
    return -(-length // LANES) * LANES
