"""Coders side by side."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from egd import _checks
from egd._types import Floats, Input, Integers, Settings
from egd.features.arrays import as_matrix, as_vector
from egd.features.coder import Coder, Setting, is_built_in
from egd.features.encoder import Encoder
from egd.features.frames import is_frame, is_missing, is_pandas, labels_of
from egd.features.hashed import Hashed
from egd.features.one_hot import OneHot
from egd.features.spaces import Space, parts_of, space_bounds
from egd.features.sparse import Sparse, as_sparse
from egd.features.tiles import TileCoder
from egd.storage.registry import register

Key: TypeAlias = str | int | list[str | int]
Read: TypeAlias = Callable[[Input, str], Sparse]  # given an input and its name
AnyCoder: TypeAlias = Any  # ours, or any callable object with ``n_features``
State: TypeAlias = Any  # whatever the keys can index: a vector, a tuple, a mapping or a frame

_KEY_ADVICE = "a number in a key is a position in the state"
_DEEPEST = 32  # saving and copying recurse, and Python limits that
_MOST_JOINT = 4  # dimensions of one grid: by default it has 52,488 tiles, and 9 times that for 5


class Part(NamedTuple):
    coder: AnyCoder
    key: Key
    start: int  # its first feature
    stop: int

    @property
    def keys(self) -> list[str | int]:
        return self.key if isinstance(self.key, list) else [self.key]

    def name(self, whole: str) -> str:
        return f"{whole}[{self.key!r}]"

    def select(self, x: State, name: str) -> State:
        """Return ``x[key]``, where a list picks from a tuple or a mapping as from an array."""
        if getattr(self.coder, "_by_name", False) and hasattr(x, "keys"):
            if isinstance(self.key, list):  # the coder knows whether a key may be absent
                return {key: x[key] for key in self.key if key in x}
            if isinstance(self.coder, Hashed) and is_missing(x.get(self.key)):
                return {}
        try:
            if not isinstance(self.key, list) or isinstance(x, np.ndarray):
                return x[self.key]
            items = [x[key] for key in self.key]
        except (LookupError, TypeError) as error:
            kind = type(error) if isinstance(error, KeyError) else ValueError
            raise kind(f"{name} has no part {self.key!r}: {error!r}") from error
        return items[0] if len(items) == 1 and np.ndim(items[0]) else items


@register
class Stack(Coder):
    """Put the features of several coders side by side, each seeing its own part of the state.

    A grid over many dimensions has too many tiles. Grids over one or two each need few, at the
    price of a function that is a sum over those parts. Call it with one state to get a `Sparse`.

    Parameters
    ----------
    parts : sequence of (coder, key)
        Each coder sees ``state[key]``, and its features follow those of the coder before. A key is
        a list of dimensions; or a name or a position, as in a ``Dict`` or a ``Tuple`` observation;
        or a list of names. A coder may be another `Stack`, a `Hashed`, or one of your own.
        To a `Hashed`, a name that the state lacks is a gap. Stacks nest at most 32 deep.

    Examples
    --------
    >>> import egd
    >>> coder = egd.Stack([(egd.OneHot(3), "gear"), (egd.Fourier(0, 3, order=1), "speed")])
    >>> coder({"speed": 3.0, "gear": 2})
    Sparse([2, 3, 4], [1.0, 1.0, -1.0])
    """

    parts = Setting()
    _size_advice = "give its parts fewer features"

    def __init__(self, parts: Iterable[tuple[AnyCoder, Key | Iterable[str | int] | slice]]) -> None:
        self._build(parts)
        if self._depth > _DEEPEST:
            raise ValueError(
                f"a Stack may be nested at most {_DEEPEST} deep: list the parts in one Stack"
            )

    def _build(self, parts: object) -> None:
        self._parts = _checked_parts(parts)
        self._depth: int = 1 + max(getattr(part.coder, "_depth", 0) for part in self._parts)
        self._n_features = self._parts[-1].stop
        self._settings = {"parts": tuple((part.coder, part.key) for part in self._parts)}
        _checks.fits_in_memory(self._n_features, 8, "the stack", self._size_advice)
        coders = [part.coder for part in self._parts]
        self._by_name = any(isinstance(key, str) for part in self._parts for key in part.keys)
        if any(getattr(coder, "_default_trace", "") == "accumulating" for coder in coders):
            self._default_trace = "accumulating"
        if all(is_built_in(coder) and coder._encoder is not None for coder in coders):
            self._compile()

    @classmethod
    def from_space(cls, space: Space, **settings: object) -> Self:
        """Build a coder for a Gymnasium ``Dict``, ``Tuple`` or ``Box``, however they are nested.

        Each discrete part gets a `OneHot`. A ``Box`` gets a `TileCoder`, or one for each dimension
        if it has more than four.

        Parameters
        ----------
        space : gymnasium.Space
            The observation space.
        **settings
            For every `TileCoder`, such as ``tiles`` and ``tilings``. ``low`` and ``high`` stand
            in for the bounds of every ``Box``.

        Returns
        -------
        Stack
            The coder.
        """
        return cls(_pairs_for(space, settings, "space"))

    def _compile(self) -> None:
        # The encoder reads a vector: a flat state itself, or else the parts laid end to end.
        self._flat = not self._by_name and all(
            min(map(int, part.keys)) >= 0 and part.coder._takes(len(part.keys))
            for part in self._parts
        )
        if self._flat:
            last = max(int(key) for part in self._parts for key in part.keys)
            _checks.fits_in_memory(last + 1, 8, f"a state for the key {last}", _KEY_ADVICE)
        self._dimensions: list[Integers] = []
        end, placed = 0, []
        for coder, key, start, _ in self._parts:
            count = coder._n_inputs
            dimensions = np.ravel(key)[:count] if self._flat else np.arange(end, end + count)
            end = max(end, int(dimensions.max()) + 1)
            self._dimensions.append(dimensions)
            placed.append((coder._encoder, dimensions, start))
        self._n_inputs, self._encoder = end, Encoder.stacked(placed)

    def _hashed_parts(self, start: int = 0) -> Iterator[tuple[int, Hashed]]:
        """Yield each `Hashed` inside, with its first feature."""
        for part in self._parts:
            if is_built_in(part.coder) and isinstance(part.coder, Stack):
                yield from part.coder._hashed_parts(start + part.start)
            elif is_built_in(part.coder) and isinstance(part.coder, Hashed):
                yield start + part.start, part.coder

    def _keys_of(
        self, indices: Integers, labels: Sequence[Hashable]
    ) -> tuple[Integers, list[Hashable]]:
        """Return the parts' distinct keys, after each feature's place among them."""
        places: dict[Hashable, int] = {}
        owners = []
        for part in self._parts:
            keys = [labels[int(k)] if labels and not self._by_name else k for k in part.keys]
            owners.append(places.setdefault(keys[0] if len(keys) == 1 else (*keys,), len(places)))
        stops = [part.stop for part in self._parts]
        return np.array(owners)[np.searchsorted(stops, indices, side="right")], list(places)

    def _sparse(self, x: Input, name: str, reads: Iterator[Read] | None = None) -> Sparse:
        """Return the features of one state. ``reads`` stand in for each `Hashed`."""
        if self._encoder is not None:
            return super()._sparse(x, name)
        x, indices, values = self._indexable(x), [], []
        for part in self._parts:
            coder, own, label = part.coder, part.select(x, name), part.name(name)
            if not is_built_in(coder):
                row = as_sparse(coder(own), label)
            elif isinstance(coder, Stack):
                row = coder._sparse(own, label, reads)
            else:
                read = next(reads) if reads and isinstance(coder, Hashed) else coder._sparse
                row = read(own, label)
            if ((row.indices < 0) | (row.indices >= part.stop - part.start)).any():
                raise IndexError(
                    f"the indices of {label} must be in [0, {part.stop - part.start}), got {row!r}"
                )
            indices.append(part.start + row.indices)
            values.append(row.values)
        return Sparse(np.concatenate(indices), np.concatenate(values))

    def _indexable(self, x: State) -> State:
        if is_pandas(x) and not self._by_name:
            return x.to_numpy()
        return np.atleast_1d(x) if isinstance(x, int | float | np.number) else x

    def _vector(self, x: State, name: str) -> Floats:
        x = self._indexable(x)
        if self._flat and isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype != object:
            return as_vector(x, name, max(len(x), self._n_inputs))
        vector = np.zeros(self._n_inputs)
        for part, dimensions in zip(self._parts, self._dimensions, strict=True):
            own = part.select(x, name)
            own = own.ravel() if isinstance(own, np.ndarray) else own
            vector[dimensions] = part.coder._vector(own, part.name(name))[: len(dimensions)]
        return vector

    def _matrix(self, X: State, name: str) -> np.ndarray:
        if self._flat and len(getattr(X, "shape", ())) == 2 and getattr(X, "dtype", 0) != "O":
            return as_matrix(X, name, max(X.shape[1], self._n_inputs))
        if is_frame(X) and {key for part in self._parts for key in part.keys} <= set(labels_of(X)):
            with contextlib.suppress(TypeError, ValueError):  # its cells may hold arrays
                parts = [part.coder._matrix(X[part.key], name) for part in self._parts]
                pairs = zip(parts, self._dimensions, strict=True)
                return np.hstack([own[:, : len(dimensions)] for own, dimensions in pairs])
        return self._matrix_by_rows(X, name)

    def _takes(self, length: int) -> bool:
        return self._flat and length >= self._n_inputs

    def _check(self, states: np.ndarray, name: str) -> None:
        for part, dimensions in zip(self._parts, self._dimensions, strict=True):
            part.coder._check(states[..., dimensions], part.name(name))

    @classmethod
    def _from_saved(cls, saved: Settings) -> Self:
        stack = cls.__new__(cls)
        stack._build(**saved)  # however deep it is, it has been read
        return stack

    def __repr__(self) -> str:
        return f"Stack({[(part.coder, part.key) for part in self._parts]})"


def _pairs_for(space: Space, settings: Settings, name: str) -> list[tuple[Coder, Key]]:
    pairs: list[tuple[Coder, Key]] = []
    for key, part in parts_of(space).items():
        own = _pairs_for(part, settings, f"{name}[{key!r}]")
        pairs.append((own[0][0] if len(own) == 1 and not parts_of(part) else Stack(own), key))
    if pairs:
        return pairs
    if hasattr(space, "n") and hasattr(space, "start"):
        return [(OneHot.from_space(space), [0])]
    if any(hasattr(space, count) for count in ("n", "nvec")) and len(space.shape) == 1:
        sizes, starts = getattr(space, "nvec", 2), getattr(space, "start", [0] * space.shape[0])
        return [(OneHot(n, start=s), [d]) for d, (n, s) in enumerate(np.broadcast(sizes, starts))]
    if not hasattr(space, "low"):
        raise TypeError(f"{name} must be a Dict, a Tuple, a Box or discrete, got {space!r}")
    tiling = dict(settings)
    lows, highs = space_bounds(space, tiling.pop("low", None), tiling.pop("high", None), name)
    groups = np.arange(len(lows)).reshape((1, -1) if len(lows) <= _MOST_JOINT else (-1, 1))
    return [(TileCoder(lows[group], highs[group], **tiling), group.tolist()) for group in groups]


def _checked_parts(pairs: object) -> list[Part]:
    parts: list[Part] = []
    for p, pair in enumerate(pairs if isinstance(pairs, Iterable) else [pairs]):
        coder, key = pair if isinstance(pair, tuple | list) and len(pair) == 2 else (None, None)
        if not (hasattr(coder, "n_features") and callable(coder)):
            raise TypeError(f"parts must be pairs of a coder and a key, got {pair!r}")
        start = parts[-1].stop if parts else 0
        count = _checks.integer(coder.n_features, f"n_features of part {p}", 1)
        parts.append(Part(coder, _checked_key(key, p), start, start + count))
    if not parts:
        raise ValueError("parts must hold at least one pair of a coder and a key")
    return parts


def _checked_key(key: State, p: int) -> Key:
    if isinstance(key, slice) and key.stop is not None:
        key = range(key.start or 0, key.stop, key.step or 1)
    listed = isinstance(key, Iterable) and not isinstance(key, str | bytes)
    if listed and isinstance(key, Sized):
        _checks.fits_in_memory(len(key), 64, f"the key of part {p}", _KEY_ADVICE)
    items = list(key) if listed else [key]
    known = all(isinstance(k, str | int | np.integer) and not isinstance(k, bool) for k in items)
    if not (items and known):
        raise (TypeError if items else ValueError)(
            f"the key of part {p} must be a name, a position or a list of those, got {key!r}"
        )
    plain = ["".join([item]) if isinstance(item, str) else int(item) for item in items]
    return plain if listed else plain[0]
