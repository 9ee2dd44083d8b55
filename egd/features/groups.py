"""Many encoders as one, whose compiled code is the same however many there are of each type."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import method
from egd.features.rows import RowBuffer


class Leaf(NamedTuple):
    """An encoder, the dimensions of the state that it reads, and its first feature."""

    encoder: Any
    dimensions: np.ndarray
    start: int


class Group(NamedTuple):
    """Leaves whose encoders are of one type. Every field has a first axis that counts them."""

    encoders: Any
    dimensions: np.ndarray
    n_inputs: np.ndarray
    starts: np.ndarray

    @method
    def encode(self, state: np.ndarray, buffer: RowBuffer) -> bool:
        # Threads may share a coder, so each leaf's inputs are gathered at the end of the buffer.
        end, spare = 0, len(buffer.values) - self.dimensions.shape[1]
        for p in range(len(self.starts)):
            inputs = buffer.values[spare : spare + self.n_inputs[p]]
            for d in range(len(inputs)):
                inputs[d] = state[at(self.dimensions[p, d])]
            rest = RowBuffer(buffer.indices[end:], buffer.values[end:], buffer.length, buffer.seen)
            if not self.encoders.member(p).encode(inputs, rest):
                return False
            for k in range(rest.length[0]):
                rest.indices[k] += self.starts[p]
            end += rest.length[0]
        buffer.length[0] = end
        return True


class Chain(NamedTuple):
    first: Any
    second: Any

    @method
    def encode(self, state: np.ndarray, buffer: RowBuffer) -> bool:
        if not self.first.encode(state, buffer):
            return False
        end = buffer.length[0]
        rest = RowBuffer(buffer.indices[end:], buffer.values[end:], buffer.length, buffer.seen)
        good = self.second.encode(state, rest)
        buffer.length[0] += end
        return good


def grouped(leaves: Sequence[Leaf]) -> Group | Chain:
    """Return one encoder. Its buffer needs spare room for the inputs of the widest leaf."""

    def kind(leaf: Leaf) -> str:
        return type(leaf.encoder).__name__

    groups: list[Any] = []
    for _, alike in itertools.groupby(sorted(leaves, key=kind), kind):
        encoders, dimensions, starts = zip(*alike, strict=True)
        n_inputs = np.array([len(own) for own in dimensions])
        groups.append(Group(_padded(encoders), _padded(dimensions), n_inputs, np.array(starts)))
    return functools.reduce(Chain, groups)


def _padded(items: Sequence[Any]) -> Any:
    if isinstance(items[0], tuple):
        return type(items[0])(*map(_padded, zip(*items, strict=True)))
    shape = map(max, zip(*map(np.shape, items), strict=True))
    together = np.zeros((len(items), *shape), np.asarray(items[0]).dtype)
    for p, item in enumerate(items):
        corner: Any = p, *map(slice, np.shape(item))
        together[corner] = item
    return together
