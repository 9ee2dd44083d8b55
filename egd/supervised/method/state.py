"""What the method keeps.

A *key* is a feature's index, or that plus ``n_features`` for the value of a named number, whose
index then stands for its presence. Each key that has come has a *slot*. Slot 0 is the intercept's,
and the next are the *columns*, which are centred and are part of every row. The rest are *tokens*.

A *member* is one whole learner of one target: member ``o`` serves output ``o``, and member
``o + outputs`` is its understudy. The classes of a classifier share one.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from egd import _state
from egd._lanes import LANES
from egd._types import Flags, Floats, Integers, Records
from egd.supervised.losses import POISSON
from egd.supervised.method.coefficients import Coefficients
from egd.supervised.method.equations import FIRST_SHARE, WINDOW

Singles: TypeAlias = NDArray[np.float32]

# A slot's record holds three statistics, and then five fields for each class: 32 bytes for one.
SCALE, MASS, BORN, HEADER = range(4)
WEIGHT, EVIDENCE, TRACKER_WEIGHT, TRACKER_EVIDENCE, LAG, FIELDS = range(6)
# A column's pace is 1 over its next count, or 0 if it is not centred. Its drift is how far its
# centre has moved, and its slope is that of least squares.
CENTRE, PACE, DRIFT, SLOPE = range(4)
# The scores that are judged on each row: two filters, four blends and the base.
FILTER, TRACKER, AVERAGED, SETTLED, TRACKED, FOLLOWING, BASE, STAGES = range(8)
LEVEL, COUNT, ECHO, LAST_LEAD = range(4)  # of each class
TARGET, REST, CELLS = range(3)  # in a row of least squares, where slot i is at CELLS + i
# The rows of `Work`'s arrays.
INPUT, VALUE, CELL, ANCHOR = range(4)
UNIT, SPAN, GAIN, GAP = range(1, 5)
ERROR, CURVATURE = range(2)

_TOTALS = (
    *("active", "given", "level", "age"),  # `level` is a quantile's
    *("origin", "unit", "deviations", "squares"),  # scores are in units from the first target
    *("first_weight", "weights", "squared_weights"),
    *("norm", "paid", "largest", "ceiling"),
    *("lingering", "lead", "margin"),  # what `trust` takes
    *("held", "due", "rest"),  # least squares
    *("target", "varied", "reviews", "usual", "wins"),
)


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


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
    def extent(self) -> tuple[int, int]:
        """Where the fields start in a record, and how many classes each has room for."""
        return (LANES, padded(self.classes)) if self.wide else (HEADER, self.classes)

    def fields(self, records: Singles) -> Singles:
        """View some records by slot, field and class."""
        start, stride = self.extent
        fields = records[:, start : start + FIELDS * stride].reshape(len(records), FIELDS, stride)
        return fields[:, :, : self.classes]


class Layout(NamedTuple):
    """Where each key's numbers are. All members share it.

    The clock counts the slots ``used`` and the ``columns``. If ``whole``, those are all the features,
    in order. Least squares has ``fitted`` cells, in whole lanes, or none. The clock also counts the
    ``rows`` learned, and says at which row Python's work is next ``due``, and was last ``tended``.
    """

    slots: Integers  # of each key, or 0
    keys: Integers  # of each slot
    clock: Records

    @classmethod
    def of(cls, plan: Plan, capacity: int) -> "Layout":
        names = "columns", "whole", "rows", "due", "tended"
        fitted = LANES * (plan.classes == 1 and not plan.alone)
        clock = _state.records(1, np.int64, used=1, fitted=fitted, **dict.fromkeys(names, 0))
        slots, keys = _state.zeros(2 * plan.n_features, np.int32), _state.zeros(capacity, np.int64)
        return cls(slots, keys, clock)


class Members(NamedTuple):
    """The first axis of every array is the member."""

    totals: Records
    stages: Records
    classes: Floats
    table: Singles  # a record for each slot
    centres: Floats  # of the tokens that are named numbers, and their counts
    held: Floats  # rows that least squares has yet to take in
    moments: Floats  # the sums of products of those that it has
    # These two have a field in each row. The columns live here, and a row's tokens join them while
    # it is read. If the plan is wide, the weights stay in the table.
    columns: Floats
    panel: Singles

    @classmethod
    def of(cls, plan: Plan, capacity: int, fitted: int, room: int) -> "Members":
        n, size = 2 * plan.outputs, padded(plan.extent[0] + FIELDS * plan.extent[1])
        held, cells = max(WINDOW // plan.outputs, LANES) * (fitted > 0), CELLS + fitted
        return cls(
            _state.records(n, **dict.fromkeys(_TOTALS, 0)),
            _state.records((n, STAGES), noise=0, share=0, evidence=0, loss=0),
            _state.zeros((n, 4, padded(plan.classes))),
            _state.zeros((n, capacity, size), np.float32),
            _state.zeros((n, capacity, 2)),
            _state.zeros((n, held, cells)),
            _state.zeros((n, cells, cells)),
            _state.zeros((n, 4, room)),
            _state.zeros((n, LANES if plan.wide else size, room), np.float32),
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
    """Scratch space. A row's *positions* are the columns' slots, and then its tokens."""

    slots: Integers
    named: Flags  # whether a position holds a named number's value, which is NaN if it is absent
    doubles: Floats  # for each position: INPUT, which is standardised, VALUE, CELL and ANCHOR
    singles: Singles  # INPUT, UNIT, SPAN, GAIN, and for each class how far penalties move it
    offsets: Floats  # the scores of the given weights
    ways: Floats  # for each stage and class: a filter's sum, or what a blend takes a share of
    scores: Floats
    signals: Floats  # ERROR and CURVATURE

    @classmethod
    def of(cls, plan: Plan, layout: Layout, room: int) -> "Work":
        named, columns = np.zeros(room, bool), layout.clock["columns"][0] + 1
        named[:columns] = layout.keys[:columns] >= plan.n_features
        ways, scores, signals = _state.zeros((3, STAGES, padded(plan.classes)))
        scores[:, plan.classes :] = -1e30  # so that the softmax gives nothing to spare lanes
        doubles = _state.zeros((4, room))
        singles = _state.zeros((GAP + plan.classes * plan.shrinks, room), np.float32)
        slots, offsets = np.arange(room, dtype=np.int32), np.zeros(plan.outputs * plan.classes)
        return cls(slots, named, doubles, singles, offsets, ways, scores, signals)


class State(NamedTuple):
    """All of it, in the order in which `egd.supervised.method.kernels.run` takes it."""

    plan: Plan
    layout: Layout
    members: Members
    given: Given
    work: Work

    def count(self, name: str) -> int:
        return int(self.layout.clock[0][name])

    def begin(self, member: int, level: float) -> None:
        """Make a member into one that has learned nothing."""
        plan, members, used = self.plan, self.members, self.count("used")
        for array in members:
            part = array[member : member + 1]
            if array is members.table or array is members.centres:
                part = part[:, :used]
            if array is not members.held and part.view(np.uint8).any():  # spare untouched pages
                part[...] = 0
        totals, stages = members.totals[member], members.stages[member]
        totals["active"], totals["level"], totals["ceiling"], totals["due"] = 1, level, np.inf, 2
        stages["noise"] = plan.kind >= POISSON
        stages["share"][AVERAGED:FOLLOWING] = (1, 0, 1) if plan.alone else FIRST_SHARE
        stages["share"][SETTLED] *= self.count("fitted") > 0
        members.columns[member, PACE, 1 : self.count("columns") + 1] = plan.centred

    def copy(self, source: int, target: int) -> None:
        """Make one member the same as another."""
        for array in self.members:
            if array is self.members.table or array is self.members.centres:
                array = array[:, : self.count("used")]
            array[target] = array[source]

    def resized(self, capacity: int = 0, room: int = 0) -> "State":
        """Return a state that fits the layout, with at least so many slots and positions."""
        plan, layout, old, used = self.plan, self.layout, self.members, self.count("used")
        capacity = max(capacity, len(layout.keys))
        room = padded(max(room, old.panel.shape[2], self.count("columns") + 1))
        new = Members.of(plan, capacity, self.count("fitted"), room)
        for source, target in zip(old, new, strict=True):
            if source.shape != target.shape:
                for m in np.flatnonzero(old.totals["active"]):
                    if source[m].any():
                        corner = tuple(map(slice, np.minimum(source.shape, target.shape)[1:]))
                        target[m][corner] = source[m][corner]
        members = Members(*(a if a.shape == b.shape else b for a, b in zip(old, new, strict=True)))
        if capacity > len(layout.keys):
            layout = layout._replace(keys=_state.zeros(capacity, np.int64))
            layout.keys[:used] = self.layout.keys[:used]
        return State(plan, layout, members, self.given, Work.of(plan, layout, room))

    def store_columns(self) -> None:
        """Bring the columns' records in the table up to date."""
        panel = self.members.panel[:, :, : self.count("columns") + 1].swapaxes(1, 2)
        self.members.table[:, : panel.shape[1], : panel.shape[2]] = panel

    def load_columns(self) -> None:
        """Take the columns' records from the table."""
        panel = self.members.panel[:, :, : self.count("columns") + 1].swapaxes(1, 2)
        panel[...] = self.members.table[:, : panel.shape[1], : panel.shape[2]]
