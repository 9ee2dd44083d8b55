"""Names for the kinds of value that pass between the parts of the library."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Records: TypeAlias = NDArray[Any]  # from `egd._state.records`
Record: TypeAlias = Any  # one of those, whose fields are attributes
Arrays: TypeAlias = dict[str, NDArray[Any]]  # state, under dotted names

Settings: TypeAlias = dict[str, Any]  # the arguments of a constructor
Seed: TypeAlias = int | np.integer[Any] | np.random.Generator | np.random.SeedSequence | None
Label: TypeAlias = Hashable  # of a class, an action or an expert


class Shaped(Protocol):
    """A data frame, an Arrow table or a sparse matrix, from a library that we never import."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class SparseInput(Protocol):
    """An `egd.Sparse`."""

    @property
    def indices(self) -> Integers: ...


Input: TypeAlias = ArrayLike | Mapping[Any, object] | SparseInput | Shaped  # one row or state
Inputs: TypeAlias = ArrayLike | Iterable[Input] | Shaped  # a batch of those
