"""What one step works on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

# A piece needs up to 24 bytes a weight of temporaries, and a weight may take only 2.
_PIECES = 32
# Below these sizes the time goes to Python, and above that one a core's cache overflows.
_LEAST_ON_CPU, _LEAST_ON_GPU = 2**14, 2**20
_MOST_FOR_A_CORE = 2**17


class Adam(NamedTuple):
    """Adam's direction is ``mean / (sqrt(square) + floor)``, times a number that is in the rate."""

    beta1: float
    beta2: float
    floor: float
    longest: float  # that this quotient can be, whatever the gradients


class Entry(NamedTuple):
    """A parameter, its gradient, and the state that it has."""

    param: torch.Tensor
    gradient: torch.Tensor
    master: torch.Tensor | None  # a float32 copy of a half-precision param
    mean: torch.Tensor | None  # Adam's running mean of the gradient
    square: torch.Tensor | None  # and of its square
    magnitude: float

    def part(self, index: tuple[slice | torch.Tensor, ...]) -> "Entry":
        tensors: list[Any] = [None if each is None else each[index] for each in self[:-1]]
        return Entry._make([*tensors, self.magnitude])


class Batch(NamedTuple):
    """Dense entries of one group, device and dtype, none of them empty, and their options."""

    entries: list[Entry]
    rate: torch.Tensor | float  # the exponent of a weight's step, for each unit of its slope
    decay: float  # what a weight adds to its slope, for each unit of its size
    adam: Adam | None

    def pieces(self, n_weights: int) -> Iterator["Batch"]:
        """Yield batches of views, whose temporaries are small beside all of a step's weights."""
        most = max(n_weights // _PIECES, _LEAST_ON_GPU)
        if torch.compiler.is_compiling():  # the compiler does without temporaries
            most = n_weights
        elif self.entries[0].param.is_cpu:
            most = max(n_weights // _PIECES, _LEAST_ON_CPU)
            most = min(most, _MOST_FOR_A_CORE * torch.get_num_threads())
        piece: list[Entry] = []
        size = 0
        for view in (view for entry in self.entries for view in _slices(entry, most)):
            if size + view.param.numel() > most:
                yield Batch(piece, *self[1:])
                piece, size = [], 0
            piece.append(view)
            size += view.param.numel()
        yield Batch(piece, *self[1:])


def _slices(entry: Entry, most: int) -> Iterator[Entry]:
    param = entry.param
    if param.numel() <= most:
        yield entry
        return
    # Cut the axis that is outermost in memory, so that a slice is one block where it can be.
    axis = max((a for a in range(param.ndim) if param.shape[a] > 1), key=param.stride)
    length = max(1, most * param.shape[axis] // param.numel())
    for start in range(0, param.shape[axis], length):
        yield from _slices(entry.part((*[slice(None)] * axis, slice(start, start + length))), most)
