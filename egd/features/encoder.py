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

from egd._intrinsics import as_integers, at
from egd._jit import inlined, kernel
from egd._random import scramble
from egd._types import Floats, Integers, Record, Records, Settings
from egd.features.rows import merge


class Kind(enum.IntEnum):
    """What a leaf does. A row lists the kinds in this order, which fixes how its sums round."""

    VECTOR = 0
    FOURIER = 1
    ONE_HOT = 2
    HASHED_TILES = 3
    TILES = 4
    RANDOM_TILES = 5


_LEAF = [
    ("kind", np.int64),
    ("first_feature", np.int64),
    ("n_active", np.int64),  # the most features in one row
    ("first_axis", np.int64),
    ("n_axes", np.int64),
    ("tilings", np.int64),
    ("stride", np.int64),  # from one tiling to the next
    ("buckets", np.int64),  # that a tile is hashed into
    ("first_tile", np.int64),  # of random tiles: those before it are plain features
]
_AXIS = [
    ("dimension", np.int64),  # of the state
    ("low", np.float64),  # for random tiles, the centre
    ("width", np.float64),  # for random tiles, the scale
    ("count", np.int64),  # of tiles, states, frequencies or cuts
    ("stride", np.int64),
    ("first_offset", np.int64),
    ("wraps", np.int32),
    ("is_category", np.int32),
]
_SEEN = 16  # entries of scratch space that `merge` needs for each one of its row
_FARTHEST = 1e15  # scales from a centre, so that no cell overflows
_GAP = -1_234_567.0  # a place on an axis that no number or category reaches


class Encoder(NamedTuple):
    """Kernels only read it, so threads and learners may share one."""

    leaves: Records
    axes: Records
    # For each axis of a tile coder, the offset of each tiling, in tile widths. For each axis of
    # random tiles, its cuts: each is a tiling, a resolution, an offset and a stride.
    offsets: Floats

    @classmethod
    def leaf(cls, kind: Kind, axes: Settings, offsets: ArrayLike = (), **fields: int) -> "Encoder":
        """Describe one coder, by some fields of its own, and some of each dimension's."""
        n_axes = max(map(np.size, axes.values()), default=0)
        own, each = np.zeros(1, (np.record, _LEAF)), np.zeros(n_axes, (np.record, _AXIS))
        for name, field in {"kind": kind, "n_axes": n_axes, **fields}.items():
            own[name] = field
        for name, column in {"dimension": np.arange(n_axes), **axes}.items():
            each[name] = column
        return cls(own, each, np.array(offsets, float).reshape(-1))

    @classmethod
    def vector(cls, n_features: int) -> "Encoder":
        """Describe plain feature vectors, whose rows are their entries other than 0."""
        return cls.leaf(Kind.VECTOR, {}, n_active=n_features)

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
    overwritten. The row's indices are distinct, and only random tiles list a value of 0.
    """
    end = 0
    for p in range(len(encoder.leaves)):
        leaf = encoder.leaves[p]
        length, first = leaf.n_active, leaf.first_feature
        own_indices, own_values = indices[end:], values[end:]
        if leaf.kind == Kind.VECTOR:
            length, finite = 0, True
            for k in range(leaf.n_active):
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
        elif leaf.kind == Kind.RANDOM_TILES:
            length = random_tiles(encoder, leaf, state, own_indices, own_values)
            if length < 0:
                return -1
        else:
            cells = as_integers(own_values)  # a hash needs more bits than an index has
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
    tilings = leaf.tilings
    for t in range(tilings):
        cells[t] = t * leaf.stride
    for a in range(leaf.first_axis, leaf.first_axis + leaf.n_axes):
        axis = encoder.axes[at(a)]
        x, count, stride = state[at(axis.dimension)], axis.count, axis.stride
        if not math.isfinite(x):
            return False
        inside, width = x - axis.low, axis.width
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
            cells[t] = _bucket(scramble(np.uint64(cells[t])) >> np.uint64(32), leaf.buckets)
    return True


@inlined
def random_tiles(
    encoder: Encoder, leaf: Record, state: Floats, indices: Integers, values: Floats
) -> int:
    """Write a tile for each tiling, as `encode` does, and then a table's plain numbers."""
    cells, cuts, length = as_integers(values), encoder.offsets, leaf.tilings
    for t in range(leaf.tilings):
        cells[t] = 0
    for a in range(leaf.n_axes):
        axis = encoder.axes[at(leaf.first_axis + a)]
        x, place = state[at(axis.dimension)], _GAP
        if not math.isfinite(x):
            if x == x or not leaf.first_tile:  # only a table may have gaps
                return -1
        elif axis.is_category:  # adding 0 makes one code of -0 and 0
            place = float(scramble(np.float64(x + 0.0).view(np.uint64)) >> np.uint64(32))
        else:
            z = (x - axis.low) / (axis.width if axis.width else 1.0)
            z = _FARTHEST if z > _FARTHEST else -_FARTHEST if z < -_FARTHEST else z
            # A column that was constant has no scale, but a value is below, at or above it.
            place = math.asinh(z) if axis.width else 2.0 if z > 0.0 else -2.0 if z < 0.0 else 0.0
            if leaf.first_tile:
                indices[at(length)], values[at(length)] = leaf.first_feature + a, z
                length += 1
        for c in range(axis.count):
            k = axis.first_offset + 4 * c
            tile = np.int64(np.floor(cuts[at(k + 1)] * place + cuts[at(k + 2)]))
            cells[at(np.int64(cuts[at(k)]))] += tile * np.int64(cuts[at(k + 3)])  # type: ignore[arg-type]
    # Each tiling has buckets of its own: a row's tiles are then distinct, and the many rare tiles
    # of a fine tiling never disturb the few of a coarse one.
    first, buckets = leaf.first_feature + leaf.first_tile, leaf.buckets
    for t in range(leaf.tilings):
        indices[t], values[t] = first + t * buckets + _bucket(cells[t] & 0xFFFFFFFF, buckets), 1.0
    return length


@inlined
def _bucket(word: np.integer, buckets: int) -> np.int64:
    """Scale a number of 32 bits down to ``range(buckets)``."""
    return np.int64(word) * buckets >> 32


@inlined
def _angles(encoder: Encoder, leaf: Record, state: Floats, angles: Floats) -> bool:
    angles[0] = 0.0
    for a in range(leaf.first_axis + leaf.n_axes - 1, leaf.first_axis - 1, -1):
        axis = encoder.axes[at(a)]
        x, stride = state[at(axis.dimension)], axis.stride
        if not math.isfinite(x):
            return False
        share = (x - axis.low) / axis.width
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
