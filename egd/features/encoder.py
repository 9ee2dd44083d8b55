"""Any built-in coder of a vector, as one type and one kernel, so that one compilation serves all.

An `Encoder` is a list of leaves, whose features stand side by side. A `Stack`, however it is
nested, has a leaf for each coder inside it.
"""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from egd._intrinsics import at
from egd._jit import inlined, kernel
from egd._random import scramble
from egd._types import Floats, Integers, Record, Records
from egd.features.rows import merge


class Kind(enum.IntEnum):
    """What a leaf does. A row lists the kinds in this order, which fixes how its sums round."""

    VECTOR = 0
    FOURIER = 1
    ONE_HOT = 2
    HASHED_TILES = 3
    TILES = 4


_LEAF = [
    ("kind", np.int64),
    ("first_feature", np.int64),
    ("n_features", np.int64),
    ("n_active", np.int64),  # the most features in one row
    ("first_axis", np.int64),
    ("n_axes", np.int64),
    ("stride", np.int64),  # from one tiling to the next
]
_AXIS = [
    ("dimension", np.int64),  # of the state
    ("low", np.float64),
    ("high", np.float64),
    ("count", np.int64),  # of tiles, states or frequencies
    ("wraps", np.int64),
    ("stride", np.int64),
    ("first_offset", np.int64),
]
_SEEN = 16  # entries of scratch space that `merge` needs for each one of its row


class Encoder(NamedTuple):
    """Kernels only read it, so threads and learners may share one."""

    leaves: Records
    axes: Records
    offsets: Floats  # for each axis of a tile coder, those of its tilings, in tile widths

    @classmethod
    def leaf(
        cls,
        kind: Kind,
        n_features: int,
        n_active: int,
        axes: dict[str, ArrayLike],
        offsets: ArrayLike = (),
        stride: int = 0,
    ) -> "Encoder":
        """Describe one coder. ``axes`` holds some fields of each dimension that it reads."""
        n_axes = max(map(np.size, axes.values()), default=0)
        table = np.zeros(n_axes, (np.record, _AXIS))
        for field, column in ({"dimension": np.arange(n_axes)} | axes).items():
            table[field] = column
        leaves = np.array([(kind, 0, n_features, n_active, 0, n_axes, stride)], (np.record, _LEAF))
        return cls(leaves, table, np.array(offsets, float).reshape(-1))

    @classmethod
    def vector(cls, n_features: int) -> "Encoder":
        """Describe plain feature vectors, whose rows are their entries other than 0."""
        return cls.leaf(Kind.VECTOR, n_features, n_features, {})

    @classmethod
    def stacked(cls, parts: Sequence[tuple["Encoder", Integers, int]]) -> "Encoder":
        """Join encoders, each with the dimensions that it reads and its first feature."""
        leaves, axes = [], []
        n_axes = n_offsets = 0
        for encoder, dimensions, first_feature in parts:
            leaves.append(encoder.leaves.copy())
            leaves[-1]["first_feature"] += first_feature
            leaves[-1]["first_axis"] += n_axes
            axes.append(encoder.axes.copy())
            axes[-1]["dimension"] = dimensions[encoder.axes["dimension"]]
            axes[-1]["first_offset"] += n_offsets
            n_axes, n_offsets = n_axes + len(encoder.axes), n_offsets + len(encoder.offsets)
        joined = np.concatenate(leaves).view(leaves[0].dtype)
        return cls(
            joined[np.argsort(joined["kind"], kind="stable")],
            np.concatenate(axes).view(axes[0].dtype),
            np.concatenate([encoder.offsets for encoder, _, _ in parts]),
        )

    @property
    def capacity(self) -> int:
        """The most entries in one row."""
        return int(self.leaves["n_active"].sum())

    @property
    def room(self) -> int:
        """The length of the buffers that `encode` needs: a row, and scratch space after it."""
        hashed = self.leaves["n_active"][self.leaves["kind"] == Kind.HASHED_TILES]
        return self.capacity + _SEEN * int(hashed.max(initial=0))


@kernel
def encode(encoder: Encoder, state: Floats, indices: Integers, values: Floats) -> int:
    """Write a state's features, and return how many there are, or -1 if the state is bad.

    ``indices`` (int32) and ``values`` have at least ``encoder.room`` entries, any of which may be
    overwritten. The row's indices are distinct, and none of its values is 0.
    """
    end = 0
    for p in range(len(encoder.leaves)):
        leaf = encoder.leaves[p]
        length, first = leaf.n_active, leaf.first_feature
        own_indices, own_values = indices[end:], values[end:]
        if leaf.kind == Kind.VECTOR:
            length, finite = 0, True
            for k in range(leaf.n_features):
                own_indices[at(length)], own_values[at(length)] = k, state[k]
                length += state[k] != 0.0
                finite &= math.isfinite(state[k])
            if not finite:
                return -1
        elif leaf.kind == Kind.FOURIER:
            if not _angles(encoder, leaf, state, own_values):
                return -1
            for k in range(length):  # the cosine of a float is never exactly 0
                own_indices[k], own_values[k] = first + k, math.cos(own_values[k])
        else:
            cells = own_values.view(np.int64)  # a hash needs more bits than an index has
            if not locate(encoder, leaf, state, cells):
                return -1
            for k in range(length):
                own_indices[k], own_values[k] = first + cells[k], 1.0
            if leaf.kind == Kind.HASHED_TILES:
                length = merge(own_indices[:length], own_values[:length], own_indices[length:])
        end += length
    return end


@inlined
def locate(encoder: Encoder, leaf: Record, state: Floats, cells: Integers) -> bool:
    """Write the cell that a state is in on each grid of a leaf. Return false for a bad state."""
    tilings = leaf.n_active
    for t in range(tilings):
        cells[t] = t * leaf.stride
    for a in range(leaf.first_axis, leaf.first_axis + leaf.n_axes):
        axis = encoder.axes[at(a)]
        x, count, stride = state[at(axis.dimension)], axis.count, axis.stride
        if not math.isfinite(x):
            return False
        inside, width = x - axis.low, axis.high - axis.low
        if leaf.kind == Kind.ONE_HOT:
            if not 0 <= inside < count or x != np.floor(x):
                return False
            cells[0] += np.int64(inside) * stride
            continue
        if axis.wraps:
            inside %= width
        share = inside / width
        position = float(count) if share > 1.0 else share * count if inside > 0.0 else 0.0
        beyond, offsets = 0 if axis.wraps else count, encoder.offsets[at(axis.first_offset) :]
        for t in range(tilings):
            tile = np.int64(position + offsets[t])
            cells[t] += (tile if tile < count else beyond) * stride
    if leaf.kind == Kind.HASHED_TILES:
        for t in range(tilings):
            bits = scramble(np.uint64(cells[t])) >> np.uint64(32)
            cells[t] = (bits * np.uint64(leaf.n_features)) >> np.uint64(32)
    return True


@inlined
def _angles(encoder: Encoder, leaf: Record, state: Floats, angles: Floats) -> bool:
    angles[0] = 0.0
    for a in range(leaf.first_axis + leaf.n_axes - 1, leaf.first_axis - 1, -1):
        axis = encoder.axes[at(a)]
        x, stride = state[at(axis.dimension)], axis.stride
        if not math.isfinite(x):
            return False
        share = (x - axis.low) / (axis.high - axis.low)
        angle = 0.0 if share < 0.0 else math.pi if share > 1.0 else math.pi * share
        for c in range(1, axis.count):  # each frequency repeats the angles so far, shifted
            for k in range(stride):
                angles[at(c * stride + k)] = angles[k] + c * angle
    return True


def strides_of(sides: Sequence[int]) -> list[int]:
    """Return the strides of a grid whose last dimension counts fastest."""
    strides = [1]
    for side in sides[:0:-1]:
        strides.append(strides[-1] * side)
    return strides[::-1]
