"""The layers that share one flat table of weights."""

import itertools
import math
from typing import TypeAlias

Shapes: TypeAlias = tuple[tuple[int, ...], ...]


def size_of(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes)


def spans_of(shapes: Shapes) -> list[slice]:
    ends = [0, *itertools.accumulate(math.prod(shape) for shape in shapes)]
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]
