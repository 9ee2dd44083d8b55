"""What one step works on."""

from typing import NamedTuple

import torch

Tensors = list[torch.Tensor]

# The verdicts on a step. That on several batches is the least of theirs.
OVERFLOWS = 0  # a new weight would not be finite
FITS = 1
SMALL = 2  # it fits, and no weight's exponent is above 1. SMALL + k: none is above 2**-k
TINY = SMALL + 64


class Adam(NamedTuple):
    """How to turn a gradient into Adam's direction."""

    beta1: float
    beta2: float
    eps: float
    step: int  # the number of this one, from 1

    # The running means start at 0. The correction for that goes into these two numbers.
    @property
    def floor(self) -> float:
        return self.eps * (1 - self.beta2**self.step) ** 0.5

    @property
    def scale(self) -> float:
        """The direction is ``scale * mean / (sqrt(square) + floor)``."""
        return (1 - self.beta2**self.step) ** 0.5 / (1 - self.beta1**self.step)


class Batch(NamedTuple):
    """Dense tensors of one group, device and dtype, none of them empty, and their options.

    Each list has an entry for each param, or is empty if the batch has no use for it.
    """

    params: Tensors
    gradients: Tensors
    masters: Tensors  # float32 copies of half-precision params
    means: Tensors  # Adam's running means of the gradients
    squares: Tensors  # and of their squares
    magnitudes: list[float]
    lr: torch.Tensor | float
    weight_decay: float
    maximize: bool
    fused: bool  # whether the CUDA kernel takes the step
    n_weights: int  # of the whole step, which bounds its temporary memory
    adam: Adam | None = None

    def columns(self) -> tuple[Tensors, ...]:
        return self[:5]

    def decay(self) -> float:
        """Return what each weight adds to its gradient, for each unit of its size."""
        return -self.weight_decay if self.maximize else self.weight_decay

    def rate(self) -> float:
        """Return the exponent of a weight's step, for each unit of its slope."""
        return (1 if self.maximize else -1) * float(self.lr) * (self.adam.scale if self.adam else 1)

    def emptied(self) -> "Batch":
        """Return a batch with these options, and no tensors yet."""
        return Batch([], [], [], [], [], [], *self[6:])
