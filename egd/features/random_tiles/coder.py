"""`RandomTiles`."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _random
from egd._jit import bind
from egd._types import Flags, Floats, Input, Inputs, Integers, Seed, Settings
from egd.features import frames
from egd.features.arrays import as_matrix, as_vector
from egd.features.coder import Coder, Setting
from egd.features.encoder import Encoder, Kind, hash_strides
from egd.features.hashed import Hashed
from egd.features.random_tiles import drawing, observations
from egd.features.random_tiles.drawing import Column
from egd.features.random_tiles.named import (
    DATE_PARTS,
    Directory,
    category_columns,
    named_columns,
    tile_rows,
)
from egd.features.random_tiles.observations import Piece
from egd.features.rows import Rows, seen_table
from egd.features.sparse import Sparse
from egd.storage.registry import register

_MOST_TILINGS = 2**16
_TOKEN_SHARE = 4  # one feature in this many is kept for the tokens of named rows


@register
class RandomTiles(Coder):
    """Tile coding for any input, with no bounds and no list of columns.

    Each tiling cuts one to four columns, drawn at random, so that a linear learner can find curves
    and interactions. A number is measured from its centre in the sample, in units of its scale
    there, and its tiles grow wider with the distance. A category or a gap is a tile of its own.
    The plain features follow, with the numbers standardised. Once built, the coder never changes.
    Call it with one input to get a `Sparse`.

    Parameters
    ----------
    X : array_like, frame or sequence of mappings
        A sample of inputs; a hundred rows will do. An array makes a coder for vectors, in which
        NaN is a gap. A frame or mappings make one for named rows, with whatever `Hashed` reads.
    y : array_like, optional
        Their targets or classes. Columns that say more about them are in more tilings.
    tilings : int
        The number of tilings. A step costs time in proportion.
    size : int
        The number of features that tiles are hashed into.
    categorical : sequence of names, or of positions in a vector
        The columns whose numbers are codes.
    text : sequence of names
        The columns whose strings are split into words. Words are plain features, in no tiling.
    seed : int, optional
        For drawing the tilings.

    Examples
    --------
    >>> import egd
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(5000, 3))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    >>> model = egd.LinearClassifier(egd.RandomTiles(X), classes=None).fit(X, y)
    >>> print(model.predict([1.0, -1.0, 0.0]))
    opposite
    """

    tilings, size, categorical, text, seed = (Setting() for _ in range(5))
    _size_advice = "give RandomTiles a smaller size="
    _hashed: Hashed | None = None  # reads named rows; without it, `_encoder` reads vectors

    def __init__(
        self,
        X: Inputs,
        y: ArrayLike | None = None,
        *,
        tilings: int = 128,
        size: int = 2**20,
        categorical: Iterable[str | int] = (),
        text: Iterable[str] = (),
        seed: Seed = 0,
    ) -> None:
        settings, rng = _checked(tilings, size, seed), _random.generator(seed)
        X, by_name = _as_sample(X)
        length = X.shape[0] if hasattr(X, "shape") else len(X)
        targets = None if y is None else drawing.as_targets(y, length)
        chosen = np.random.default_rng(0).permutation(length) < drawing.MOST_ROWS
        hashed = Hashed(_checks.MAX_WEIGHTS, categorical=categorical, text=text)
        if by_name:
            columns, cells = named_columns(hashed, hashed._describe(X, "X"), chosen)
            # A frame's categories stay so, though a mapping should later bring 7 in place of "7".
            codes = tuple(dict.fromkeys([*hashed.categorical, *category_columns(X, hashed)]))
            settings |= {"categorical": codes, "text": hashed.text}
        else:
            columns, cells = _vector_columns(X, chosen, hashed)
            settings["categorical"] = tuple(c.key for c in columns if c.kind == "category")
        chances = np.ones(len(columns))
        if targets is not None:
            chances = drawing.chances_of(columns, cells, targets[:, chosen])
        cuts = drawing.draw_cuts(chances, settings["tilings"], rng)
        self._build(settings, by_name, columns, cuts)

    @classmethod
    def from_env(
        cls,
        env: Any,  # noqa: ANN401
        *,
        steps: int = 1000,
        tilings: int = 128,
        size: int = 2**20,
        seed: Seed = 0,
    ) -> Self:
        """Build a coder for an environment's observations, from a sample of random play.

        It gives tiles alone, with no plain features, and refuses NaN.

        Parameters
        ----------
        env
            Anything with Gymnasium's ``reset`` and ``step``. Its observations may be a ``Box``,
            discrete, or any ``Dict`` or ``Tuple`` of those. It is reset with a seed, and is left
            in the middle of an episode.
        steps : int
            The size of the sample.
        tilings, size : int
            As for `RandomTiles`.
        seed : int, optional
            For the sample, and for drawing the tilings.

        Returns
        -------
        RandomTiles
            The coder.
        """
        settings, rng = _checked(tilings, size, seed), _random.generator(seed)
        pieces, X = observations.sample(env, _checks.integer(steps, "steps", 1), rng)
        _checks.finite_rows(X, "the sample of observations")
        kinds = [(name, piece.is_discrete) for piece in pieces for name in piece.names()]
        columns = [Column.of(name, X[:, d], discrete) for d, (name, discrete) in enumerate(kinds)]
        cuts = drawing.draw_cuts(np.ones(len(columns)), settings["tilings"], rng)
        coder = cls.__new__(cls)
        coder._build(settings, False, columns, cuts, pieces)
        return coder

    def _build(
        self,
        settings: Settings,
        by_name: bool,
        columns: Sequence[Column],
        cuts: Floats,
        pieces: Sequence[Piece] = (),
    ) -> None:
        """Lay out the features: a number for each column, then tokens, then each tiling's."""
        self._settings, self._columns, self._cuts, self._pieces = settings, columns, cuts, pieces
        self._n_features, self._n_inputs = settings["size"], len(columns)
        self._n_numbers = 0 if pieces else len(columns)
        self._by_name = by_name or any(isinstance(key, str) for p in pieces for key in p.path)
        if not (by_name or pieces):  # a vector has no tokens, so a tiling stands in for them
            codes = [c for c, column in enumerate(columns) if column.kind == "category"]
            plain = [(c, settings["tilings"] + k, 1, 0) for k, c in enumerate(codes)]
            cuts = np.vstack([cuts, *plain])
        n_tokens = 1 + self._n_features // _TOKEN_SHARE if by_name else 0
        self._tiles = _encoder_of(columns, cuts, self._n_features, self._n_numbers, n_tokens)
        self._capacity = self._added = self._tiles.capacity
        if not by_name:
            self._encoder = self._tiles
            return
        reading = {name: settings[name] for name in ("categorical", "text")}
        self._hashed = Hashed(_checks.MAX_WEIGHTS, **reading)
        self._directory = Directory.of(columns, self._hashed)

    def _vector(self, x: Input, name: str) -> Floats:
        if self._pieces and not (self._is_flat and getattr(x, "ndim", 0) == 1):
            return observations.flattened(x, self._pieces, name)
        return as_vector(x.toarray().ravel() if hasattr(x, "tocsr") else x, name, self._n_inputs)

    def _matrix(self, X: Inputs, name: str) -> np.ndarray:
        if not self._pieces or (self._is_flat and getattr(X, "ndim", 3) <= 2):
            return as_matrix(_densified(X, name), name, self._n_inputs)
        states = frames.states_of(X, self._by_name)
        rows = [self._vector(x, f"row {t} of {name}") for t, x in enumerate(states)]
        return np.reshape(rows, (len(rows), self._n_inputs))

    @functools.cached_property
    def _is_flat(self) -> bool:
        return not any(piece.path for piece in self._pieces)

    def _takes(self, length: int) -> bool:
        return self._is_flat and length == self._n_inputs

    def _check(self, state: Floats, name: str) -> None:
        super()._check(state if self._pieces else np.where(np.isnan(state), 0.0, state), name)

    def _check_rows(self, states: np.ndarray, name: str) -> None:
        (_checks.finite_rows if self._pieces else _refuse_infinity)(states, name)

    def _sparse(self, x: Input, name: str) -> Sparse:
        if self._hashed is None:
            return super()._sparse(x, name)
        return _as_sparse(self._tiled(*self._hashed._keyed_row(x, name)), 0)

    def _rows(self, X: Inputs) -> list[Sparse]:
        if self._hashed is None:
            return super()._rows(X)
        rows = self._tiled(*self._hashed._keyed_rows(X, "X"))
        return [_as_sparse(rows, t) for t in range(rows.length)]

    def _tiled(self, rows: Rows, keys: Integers) -> Rows:
        """Turn rows that ``_hashed`` read, with the hash of each entry's key, into features."""
        length, entries = rows.length, int(rows.bounds[-1])
        out = Rows.empty(length, entries + length * self._added, marked=True)
        scratch = np.empty(self._n_inputs), seen_table(entries if length == 1 else rows.widest)
        self._tile_rows(self._tiles, self._directory, rows, keys, out, *scratch)
        return out if length == 1 else out.part(0, length)

    @functools.cached_property
    def _tile_rows(self) -> Callable[..., None]:
        rows = Rows.empty(0, 0)
        examples = self._tiles, self._directory, rows, rows.indices, rows, rows.values, rows.indices
        return bind(tile_rows, *examples, release_gil=True)

    def _token_index(self, name_hashes: Integers) -> Integers:
        return self._n_numbers + name_hashes % (self._tiles.leaves[0].first_tile - self._n_numbers)

    def _names(self, indices: Integers) -> list[Hashable]:
        """Name each feature by its columns. A token has None."""
        numbers, keys = self._keys_of(indices, [])
        return [keys[number] for number in numbers.tolist()]

    def _keys_of(
        self, indices: Integers, labels: Sequence[Hashable]
    ) -> tuple[Integers, list[Hashable]]:
        """Return each feature's place among the names, and those. Tokens share the name None."""
        names: list[Hashable] = [column.key for column in self._columns]
        if len(labels) == len(names) and not self._by_name:
            names = list(labels)
        leaf, tilings = self._tiles.leaves[0], []
        for members in self._members:
            own = list(dict.fromkeys(names[c] for c in members))  # a date's parts have one name
            tilings.append(own[0] if len(own) == 1 else "*".join(map(str, own)))
        places: dict[Hashable, int] = {}
        groups = [*names[: self._n_numbers], *[None] * (self._hashed is not None), *tilings]
        numbers = np.array([places.setdefault(key, len(places)) for key in groups])
        tiling = len(groups) - len(tilings) + (indices - leaf.first_tile) // leaf.buckets
        plain = np.minimum(indices, self._n_numbers)
        return numbers[np.where(indices < leaf.first_tile, plain, tiling)], list(places)

    @functools.cached_property
    def _members(self) -> list[list[int]]:
        """The columns of each tiling, in order."""
        members: list[list[int]] = [[] for _ in range(self._tiles.leaves[0].tilings)]
        columns = np.repeat(np.arange(self._n_inputs), self._tiles.axes["count"])
        for column, tiling in zip(columns.tolist(), self._tiles.offsets[::3], strict=True):
            members[int(tiling)].append(column)
        return members

    def _saved(self) -> Settings:
        return self._settings | {
            "by_name": self._hashed is not None,
            "columns": [tuple(column) for column in self._columns],
            "cuts": self._cuts.tolist(),
            "pieces": [tuple(piece) for piece in self._pieces],
        }

    @classmethod
    def _from_saved(cls, saved: Settings) -> Self:
        settings = _checked(saved["tilings"], saved["size"], saved["seed"])
        settings |= {name: tuple(saved[name]) for name in ("categorical", "text")}
        columns = [Column(*column) for column in saved["columns"]]
        pieces = [Piece(tuple(path), *rest) for path, *rest in saved["pieces"]]
        cuts = _checks.floats(saved["cuts"], "its tilings").reshape(-1, 4)
        # Kernels have no bounds checks.
        _checks.floats([column[2:] for column in columns], "its centres and scales")
        inside = (cuts >= 0) & (cuts < (len(columns), settings["tilings"], 2**20, 1))
        whole = not pieces or sum(piece.length for piece in pieces) == len(columns)
        known = {column.kind for column in columns} <= {"number", "category", *DATE_PARTS}
        if not (inside.all() and whole and known) or (pieces and saved["by_name"]):
            raise ValueError("its tilings do not fit its columns")
        coder = cls.__new__(cls)
        coder._build(settings, bool(saved["by_name"]), columns, cuts, pieces)
        return coder

    def __repr__(self) -> str:
        count = len({column.key for column in self._columns})
        shown = (f"{k}={v!r}" for k, v in self._settings.items() if v != ())
        return f"RandomTiles(<{count} columns>, {', '.join(shown)})"


def _checked(tilings: int, size: int, seed: Seed) -> Settings:
    return {
        "tilings": _checks.integer(tilings, "tilings", 1, _MOST_TILINGS),
        "size": _checks.integer(size, "size", 1, _checks.MAX_WEIGHTS),
        "categorical": (),
        "text": (),
        "seed": _random.plain(seed),
    }


def _as_sample(X: Any) -> tuple[Any, bool]:  # noqa: ANN401
    """Return a sample as something with a length, and say whether its values have names."""
    if hasattr(type(X), "reset") and hasattr(type(X), "step"):
        raise TypeError("X must be a sample of inputs: for an environment use RandomTiles.from_env")
    if hasattr(X, "tocsr") or frames.is_frame(X):
        length, by_name = X.shape[0], frames.is_frame(X)
    elif isinstance(X, Iterable) and not isinstance(X, str | dict):
        if not hasattr(X, "__array__"):
            X = [x.copy() if type(x) is dict else x for x in X]  # a generator may reuse its dict
        length, by_name = len(X), hasattr(next(iter(X), None), "keys")
    else:
        raise TypeError(f"X must be an array, a frame or a sequence of mappings, got {type(X)}")
    if not length:
        raise ValueError("X is empty: RandomTiles needs a sample of at least one input")
    return X, by_name


def _vector_columns(X: Inputs, chosen: Flags, hashed: Hashed) -> tuple[list[Column], Floats]:
    try:
        array = _checks.real_array(_densified(X, "X"), "X", batch=True)
    except TypeError as error:
        raise TypeError(f"{error}; give other values in a frame, or as mappings") from None
    if array.ndim > 2 or not array.size:
        raise ValueError(f"X must have a row for each input, got shape {array.shape}")
    array = array.reshape(len(array), -1)
    _refuse_infinity(array, "X")
    positions = [str(d) for d in range(array.shape[1])]
    if hashed.text or not set(hashed.categorical) <= set(positions):
        raise ValueError(
            f"X is an array of {len(positions)} columns, so categorical must hold positions among "
            f"them and text nothing, got {list(hashed.categorical)} and {list(hashed.text)}"
        )
    cells = np.ascontiguousarray(array[chosen].T, float)
    return [Column.of(d, own, str(d) in hashed.categorical) for d, own in enumerate(cells)], cells


def _encoder_of(
    columns: Sequence[Column], cuts: Floats, size: int, n_numbers: int, n_tokens: int
) -> Encoder:
    tilings, first_tile = int(cuts[:, 1].max(initial=-1)) + 1, n_numbers + n_tokens
    buckets = (size - first_tile) // max(tilings, 1)
    if buckets < 1:
        raise ValueError(f"size={size} is too small for {tilings} tilings and the plain features")
    kinds = np.array([column.kind for column in columns], str)
    is_plain = (kinds == "number") & (n_numbers > 0)
    counts = np.bincount(cuts[:, 0].astype(np.int64), minlength=len(columns))
    axes = {
        "low": [column.centre for column in columns],
        "width": [column.scale for column in columns],
        "is_category": kinds == "category",
        "plain_feature": is_plain * np.arange(1, len(columns) + 1),
        "stride": hash_strides(len(columns)),
        "count": counts,
        "first_offset": 3 * (counts.cumsum() - counts),
    }
    return Encoder.leaf(
        Kind.RANDOM_TILES,
        axes,
        cuts[np.argsort(cuts[:, 0], kind="stable"), 1:],
        n_active=tilings + is_plain.sum(),
        tilings=tilings,
        buckets=buckets,
        first_tile=first_tile,
        allows_gaps=n_numbers > 0,
    )


def _densified(X: Any, name: str) -> Inputs:  # noqa: ANN401
    if not hasattr(X, "tocsr"):
        return X
    advice = "every column of a tiled row has a value, so give it in parts, or use fewer columns"
    _checks.fits_in_memory(X.shape[0] * X.shape[-1], 8, f"{name} as a dense array", advice)
    return X.toarray()


def _refuse_infinity(array: np.ndarray, name: str) -> None:
    if array.dtype.kind == "f" and np.isinf(array).any():
        row, column = np.argwhere(np.isinf(array))[0]
        found = f"{array[row, column]} in row {row}, column {column}"
        raise ValueError(f"{name} must be finite or missing, got {found}")


def _as_sparse(rows: Rows, t: int) -> Sparse:
    own = slice(rows.bounds[t], rows.bounds[t + 1])
    return Sparse(rows.indices[own], rows.values[own])
