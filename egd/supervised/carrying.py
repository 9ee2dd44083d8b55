"""Carrying a linear model's state over to a table of another shape.

A part is a named tuple that lists its state in ``saved``. Of those fields, ``by_weight``,
``by_output`` and ``by_group`` name the arrays whose size depends on the table's, and ``by_column``
those that are not 0 for a column whose weights must have a place.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from egd._state import aligned_zeros
from egd.supervised.steps.layouts import Layout
from egd.supervised.table import Parts


class Carrier:
    """Copies some ``columns`` of the rows that ``sources`` names. It changes nothing old."""

    def __init__(
        self,
        old: Layout,
        new: Layout,
        columns: np.ndarray,
        sources: Sequence[int | None],
        coupled: bool,
    ) -> None:
        self.old, self.new, self.coupled = old, new, coupled
        self.rows = [(k, r) for k, r in enumerate(sources) if r is not None]
        self.columns: Any = slice(None), slice(None)
        if old.n_slots:  # slots keep their order
            self.columns = (slice(len(columns) + 1),) * 2
        elif new.n_slots:
            self.columns = columns, new.positions(1, columns)[0] // new.height

    def weights(self, before: np.ndarray, after: np.ndarray) -> None:
        source, target, (taken, given) = self.old.grid(before), self.new.grid(after), self.columns
        if all(k == r == place for place, (k, r) in enumerate(self.rows)):
            target[: len(self.rows), given] = source[: len(self.rows), taken]
        else:
            for k, r in self.rows:
                target[k, given] = source[r, taken]

    def outputs(self, before: np.ndarray, after: np.ndarray, shared: bool) -> None:
        source, target = before.reshape(self.old.height, -1), after.reshape(self.new.height, -1)
        given, taken = np.array([(0, 0)] if shared else self.rows, np.intp).reshape(-1, 2).T
        target[given] = source[taken]

    def part(self, old: Any, fresh: Any) -> Any:
        """Return a part for the new table, which shares the arrays whose size stays."""
        if fresh is None or getattr(old, "is_empty", False) or getattr(fresh, "is_empty", False):
            return fresh
        kept = {}
        for name in fresh.saved:
            before, after = getattr(old, name), getattr(fresh, name)
            grouped = name in getattr(fresh, "by_group", ())
            if name in getattr(fresh, "by_weight", ()):
                self.weights(before, after)
            elif grouped or name in getattr(fresh, "by_output", ()):
                self.outputs(before, after, shared=grouped and self.coupled)
            else:
                kept[name] = self.part(before, after) if isinstance(before, tuple) else before
        return fresh._replace(**kept)


def lengthened(part: Any, size: int) -> Any:
    """Return a part with room for ``size`` weights, where a table has taken more slots."""
    changes = {}
    for name in getattr(part, "saved", ()):
        value = getattr(part, name)
        if name in getattr(part, "by_weight", ()) and len(value):
            changes[name] = longer(value, size)
        elif isinstance(value, tuple):
            changes[name] = lengthened(value, size)
    return part._replace(**changes) if changes else part


def longer(array: np.ndarray, size: int) -> np.ndarray:
    """Return a longer copy, whose new entries are like the first, which is never learned."""
    result = aligned_zeros(size * array.itemsize // 8).view(array.dtype)
    result[: len(array)] = array
    if any(array[:1].tobytes()):  # memory that is never written to costs nothing
        result[len(array) :] = array[0]
    return result


def columns_in_use(parts: Parts, fresh_rule: Any) -> np.ndarray:
    """Return the columns that anything has been learned about, in a table without slots."""
    layout, rule = parts.layout, parts.rule
    used = (layout.grid(rule.cells) != fresh_rule.cells[0]).any(axis=0)  # type: ignore[attr-defined]
    for part in parts.step, parts.average, parts.penalty:
        for array in _marking(part):
            used |= (array.reshape(-1, layout.width) != np.zeros((), array.dtype)).any(axis=0)
    used[layout.width - layout.intercept :] = True
    return np.flatnonzero(used)


def _marking(part: Any) -> Iterator[np.ndarray]:
    for name in getattr(part, "saved", ()):
        if name in getattr(part, "by_weight", ()) + getattr(part, "by_column", ()):
            yield getattr(part, name)
        elif isinstance(getattr(part, name), tuple):
            yield from _marking(getattr(part, name))
