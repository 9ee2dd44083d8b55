"""What one step works on."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

# The verdicts on a step. That on several batches is the least of theirs.
OVERFLOWS = 0  # a new weight would not be finite
FITS = 1
SMALL = 2  # it fits, and no weight's exponent is above 1


class Batch(NamedTuple):
    """Dense tensors of one group, device and dtype, none of them empty, and their options."""

    params: list[torch.Tensor]
    gradients: list[torch.Tensor]
    masters: list[torch.Tensor]  # float32 copies of half-precision params, or an empty list
    lr: torch.Tensor | float
    magnitude: float
    weight_decay: float
    maximize: bool
    fused: bool  # whether the CUDA kernel takes the step
    n_weights: int  # of the whole step, which bounds its temporary memory

    def rows(self) -> Iterator[tuple[torch.Tensor, ...]]:
        """Yield each param with its gradient, and its master if it has one."""
        masters = [self.masters] if self.masters else []
        return zip(self.params, self.gradients, *masters, strict=True)
