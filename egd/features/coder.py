"""What the built-in coders share."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, Self, cast

import numpy as np
from numpy import empty  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks
from egd._checks import FLOAT
from egd._jit import bind
from egd._types import Floats, Input, Inputs, Integers, Settings
from egd.features.arrays import as_matrix, as_vector
from egd.features.encoder import Encoder, encode, locate
from egd.features.frames import states_of
from egd.features.sparse import Sparse
from egd.storage.pickles import Pickled
from egd.storage.registry import built_in

_INDEX = np.dtype(np.int64)


class Setting:
    """An argument of a coder's constructor, to be read back. A subclass may set its own."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, coder: "Coder | None", owner: type) -> Any:  # noqa: ANN401
        if coder is None:
            return self
        own = vars(coder)
        return own[self._name] if self._name in own else copy.copy(coder._settings[self._name])

    def __set__(self, coder: "Coder", value: object) -> None:
        if type(coder) is built_in(type(coder)):
            raise AttributeError(f"{self._name} cannot be changed: build another coder")
        vars(coder)[self._name] = value


class Coder(Pickled):
    """Base of the built-in coders, which turn a state into a sparse row.

    ``_encoder`` describes it to `encode`, which reads a vector of ``_n_inputs`` numbers.
    A coder that only Python can run has no encoder, and gives ``_sparse`` instead.
    """

    _settings: Settings  # the constructor's arguments, as a checkpoint holds them
    _encoder: Encoder | None = None
    _n_features: int
    _n_inputs: int
    _by_name = False  # whether it finds its inputs by their names, and not by position
    _default_trace: Literal["replacing", "accumulating"] = "replacing"
    _n_numbers = 0  # its first features are standardised numbers, which are listed even when 0

    @property
    def n_features(self) -> int:
        """The number of distinct indices."""
        return self._n_features

    def __call__(self, x: Input) -> Sparse:
        """Return the features of one input, as a `Sparse`."""
        return self._sparse(x, "x")

    def transform(self, X: Inputs) -> list[Sparse]:
        """Return the features of each input in a batch.

        Parameters
        ----------
        X
            A batch, as a learner on this coder takes it.

        Returns
        -------
        list of Sparse
            A batch for a learner whose ``features`` is the count ``n_features``.
        """
        return self._rows(X)

    def _rows(self, X: Inputs) -> list[Sparse]:
        return [self._sparse(*state) for state in self._states(X, "X")]

    def _states(self, X: Inputs, name: str) -> Iterator[tuple[Input, str]]:
        """Yield each state of a batch, with its name."""
        if isinstance(X, Mapping):
            raise TypeError(f"{name} must be a sequence of states or a frame, got a mapping")
        return ((x, f"row {t} of {name}") for t, x in enumerate(states_of(X, self._by_name)))

    def _sparse(self, x: Input, name: str) -> Sparse:
        state, (run, room) = self._vector(x, name), self._compiled
        indices, values = np.empty(room, np.int32), np.empty(room)
        length = run(self._encoder, state, indices, values)
        if length < 0:
            self._check(state, name)
        order = np.argsort(indices[:length])
        return Sparse(indices[order], values[order])

    def _vector(self, x: Input, name: str) -> Floats:
        """Return a state as ``encode`` takes it."""
        return as_vector(x, name, self._n_inputs)

    def _matrix(self, X: Inputs, name: str) -> np.ndarray:
        return as_matrix(X, name, self._n_inputs)

    def _matrix_by_rows(self, X: Inputs, name: str) -> Floats:
        rows = [self._vector(*state)[: self._n_inputs] for state in self._states(X, name)]
        return np.reshape(rows, (len(rows), self._n_inputs))

    def _takes(self, length: int) -> bool:
        """Say whether ``encode`` can read a state of this length."""
        return length == self._n_inputs

    def _check(self, states: np.ndarray, name: str) -> None:
        """Raise if ``encode`` refuses a state, or any row of a batch."""
        (_checks.floats if states.ndim == 1 else _checks.finite_rows)(states, name)

    @functools.cached_property
    def _compiled(self) -> tuple[Callable[..., int], int]:
        """`encode`, and the room that it needs."""
        run = bind(encode, self._encoder, np.empty(1), np.empty(1, np.int32), np.empty(1))
        return run, cast(Encoder, self._encoder).room

    def _saved(self) -> Settings:
        return self._settings

    @classmethod
    def _from_saved(cls, saved: Settings) -> Self:
        return cls(**saved)


class IndexCoder(Coder):
    """A coder whose ``_n_active`` features all have the value 1, so it returns only indices."""

    _n_active: int

    def __call__(self, x: ArrayLike) -> Integers:  # type: ignore[override]
        """Return the active indices for one state."""
        state, indices = as_vector(x, "x", self._n_inputs), empty(self._n_active, _INDEX)
        if not self._locate(self._encoder, state, indices):
            self._check(state, "x")
        return indices

    def transform(self, X: ArrayLike) -> Integers:  # type: ignore[override]
        """Return the active indices for a batch of states.

        Parameters
        ----------
        X : array_like
            One state in each row.

        Returns
        -------
        ndarray of int64
            One row of indices for each state.
        """
        states = np.ascontiguousarray(as_matrix(X, "X", self._n_inputs), FLOAT)
        indices = np.empty((len(states), self._n_active), _INDEX)
        if not self._locate(self._encoder, states.ravel(), indices.ravel()):
            self._check(states, "X")
        return indices

    @functools.cached_property
    def _locate(self) -> Callable[..., bool]:
        return bind(_locate_rows, self._encoder, np.empty(1), np.empty(1, _INDEX))


def overridden(coder: Coder) -> set[str]:
    """Name what a user's subclass or instance has replaced, and a kernel would pass by."""
    ours = built_in(type(coder)).__mro__
    own = {name for base in type(coder).__mro__ if base not in ours for name in vars(base)}
    own |= {name for name in vars(coder) if not name.startswith("_")}
    members = (member for base in ours[:-1] for member in vars(base).items())
    inherited = {name for name, member in members if not isinstance(member, Setting)}
    special = {name for name in own if name.startswith("__")} - {"__call__"}
    return (own - special) & inherited


def is_built_in(features: object) -> bool:
    return isinstance(features, Coder) and not overridden(features)


def _locate_rows(encoder: Encoder, states: Floats, indices: Integers) -> bool:
    """Write the indices of some states, which are laid end to end."""
    good, leaf = True, encoder.leaves[0]
    for t in range(len(states) // leaf.n_axes):
        good &= locate(encoder, leaf, states[t * leaf.n_axes :], indices[t * leaf.tilings :])
    return good
