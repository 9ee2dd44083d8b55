"""`RandomTiles`."""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _random
from egd._jit import bind
from egd._types import Floats, Input, Inputs, Integers, Seed, Settings
from egd.features import frames
from egd.features.arrays import as_matrix, as_vector
from egd.features.coder import Coder, Setting
from egd.features.encoder import Encoder, Kind
from egd.features.hashed import Hashed
from egd.features.names import check_index
from egd.features.random_tiles import drawing, named, observations
from egd.features.random_tiles.drawing import Column
from egd.features.rows import Rows, row, seen_table
from egd.features.sparse import Sparse
from egd.storage.registry import register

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
    _names = True  # a feature goes by the name that `_keys_of` gives it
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
        check_index(X, y=y)
        settings, (X, length, by_name) = _checked(tilings, size, seed), _as_sample(X)
        targets = None if y is None else drawing.as_targets(y, length)
        hashed = Hashed(_checks.MAX_WEIGHTS, categorical=categorical, text=text)  # type: ignore[arg-type]
        columns, bins = [], []
        for column, cells in (named.named_columns if by_name else _columns)(hashed, X, length):
            columns.append(column)
            bins += [] if targets is None else [drawing.bins_of(column, cells)]
        weights = np.zeros(len(columns)) if targets is None else drawing.relevances(bins, targets)
        cuts = drawing.draw_cuts(weights, settings["tilings"], _random.generator(seed))
        codes = [column.key for column in columns if column.kind == "category"]
        if by_name:  # a frame's categories stay so, though a mapping should bring 7 for "7"
            held = [key for key in named.category_labels(X) if key in codes]
            codes = list(dict.fromkeys([*hashed.categorical, *held]))
        else:  # a vector has no tokens, so a tiling stands in for those of each category
            cuts += [[int(c), settings["tilings"] + k, 1.0, 0.0, 1] for k, c in enumerate(codes)]
        settings |= {"categorical": codes, "text": hashed.text}
        self._build(settings, by_name=by_name, columns=columns, cuts=cuts, pieces=())

    @classmethod
    def from_env(
        cls,
        env: observations.Env,
        *,
        steps: int = 1000,
        tilings: int = 128,
        size: int = 2**18,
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
            As for `RandomTiles`. An agent keeps ``size`` weights for each action.
        seed : int, optional
            For the sample, and for drawing the tilings.

        Returns
        -------
        RandomTiles
            The coder.
        """
        settings, rng = _checked(tilings, size, seed), _random.generator(seed)
        pieces, columns = observations.sample(env, _checks.integer(steps, "steps", 1), rng)
        cuts = drawing.draw_cuts(np.zeros(len(columns)), settings["tilings"], rng)
        coder = cls.__new__(cls)
        coder._build(settings, by_name=False, columns=columns, cuts=cuts, pieces=pieces)
        return coder

    def _build(self, settings: Settings, **drawn: Any) -> None:  # noqa: ANN401
        """Lay out the features: a number for each column, then tokens, then each tiling's."""
        reading = {name: tuple(settings.get(name, ())) for name in ("categorical", "text")}
        self._columns = columns = [Column(*column) for column in drawn["columns"]]
        self._cuts = _checks.floats(drawn["cuts"], "its tilings").reshape(-1, 5)
        self._settings, self._pieces = settings | reading, drawn["pieces"]
        self._n_features, self._n_inputs = settings["size"], len(columns)
        self._n_numbers = 0 if self._pieces else len(columns)
        keys = [key for path, _, _ in self._pieces for key in path]
        self._is_flat, self._by_name = not keys, drawn["by_name"] or str in map(type, keys)
        n_tokens = 1 + self._n_features // _TOKEN_SHARE if drawn["by_name"] else 0
        self._tiles = _encoder_of(columns, self._cuts, self._n_features, self._n_numbers + n_tokens)
        self._added = self._tiles.capacity
        if drawn["by_name"]:
            self._hashed = Hashed(_checks.MAX_WEIGHTS, **reading)
            self._directory = named.directory_of(columns, self._hashed)
        else:
            self._encoder = self._tiles

    def _vector(self, x: Input, name: str) -> Floats:
        if self._pieces and not (self._is_flat and getattr(x, "ndim", 0) == 1):
            return observations.flattened(x, self._pieces, name)
        return as_vector(x.toarray().ravel() if hasattr(x, "toarray") else x, name, self._n_inputs)

    def _matrix(self, X: Inputs, name: str) -> np.ndarray:
        if not self._pieces or (self._is_flat and getattr(X, "ndim", 3) <= 2):
            return as_matrix(_densified(X, name), name, self._n_inputs)
        return self._matrix_by_rows(X, name)

    def _takes(self, length: int) -> bool:
        return self._is_flat and length == self._n_inputs

    def _check(self, states: np.ndarray, name: str) -> None:
        super()._check(states if self._pieces else np.where(np.isinf(states), states, 0.0), name)

    def _sparse(self, x: Input, name: str) -> Sparse:
        if self._hashed is None:
            return super()._sparse(x, name)
        return Sparse(*row(self._tiled(*self._hashed._keyed_row(x, name)), 0))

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
        return bind(named.tile_rows, *examples, release_gil=True)

    def _token_index(self, name_hashes: Integers) -> Integers:
        return self._n_numbers + name_hashes % (self._tiles.leaves[0].first_tile - self._n_numbers)

    def _keys_of(
        self, indices: Integers, labels: Sequence[Hashable]
    ) -> tuple[Integers, list[Hashable]]:
        """Return each feature's place among the names, and those. Tokens share the name None."""
        names: Sequence[Hashable] = [column.key for column in self._columns]
        names = labels if len(labels) == len(names) and not self._by_name else names
        leaf = self._tiles.leaves[0]
        members: list[dict[Hashable, None]] = [{} for _ in range(leaf.tilings)]
        for column, tiling in sorted(self._cuts[:, :2].astype(int).tolist()):
            members[tiling][names[column]] = None  # the parts of a date have one name
        groups = [*names[: self._n_numbers], *[None] * (self._hashed is not None)]
        tilings = len(groups) + (indices - leaf.first_tile) // leaf.buckets
        groups += ["*".join(map(str, own)) if len(own) > 1 else next(iter(own)) for own in members]
        places: dict[Hashable, int] = {}
        numbers = np.array([places.setdefault(key, len(places)) for key in groups])
        plain = np.minimum(indices, self._n_numbers)
        return numbers[np.where(indices < leaf.first_tile, plain, tilings)], list(places)

    def _saved(self) -> Settings:
        drawn = {"columns": [*map(tuple, self._columns)], "cuts": self._cuts.tolist()}
        return self._settings | drawn | {"by_name": bool(self._hashed), "pieces": self._pieces}

    @classmethod
    def _from_saved(cls, saved: Settings) -> Self:
        drawn = {name: saved.pop(name) for name in ("by_name", "columns", "cuts", "pieces")}
        # Kernels have no bounds checks.
        _checks.floats([column[2:] for column in drawn["columns"]], "its centres and scales")
        cuts, count = np.reshape(drawn["cuts"], (-1, 5)), len(drawn["columns"])
        inside = (cuts >= 0) & (cuts < (count, 2**20, 2**20, 1, 2**32))
        lengths = [length for _, length, _ in drawn["pieces"]]
        if not inside.all() or (lengths and (sum(lengths) != count or drawn["by_name"])):
            raise ValueError("its tilings do not fit its columns")
        coder = cls.__new__(cls)
        coder._build(saved | _checked(saved["tilings"], saved["size"], saved["seed"]), **drawn)
        return coder

    def __repr__(self) -> str:
        count = len({column.key for column in self._columns})
        shown = (f"{k}={v!r}" for k, v in self._settings.items() if v != ())
        return f"RandomTiles(<{count} columns>, {', '.join(shown)})"


def _checked(tilings: int, size: int, seed: Seed) -> Settings:
    return {
        "tilings": _checks.integer(tilings, "tilings", 1, 2**16),
        "size": _checks.integer(size, "size", 1, _checks.MAX_WEIGHTS),
        "seed": _random.plain(seed),
    }


def _as_sample(X: Any) -> tuple[Inputs, int, bool]:  # noqa: ANN401
    """Return a sample that can be read again, its length, and whether its values have names."""
    if not getattr(X := _densified(X, "X"), "shape", None):
        if not isinstance(X, Iterable) or isinstance(X, str | dict):
            raise TypeError(
                f"X must be an array, a frame or a sequence of mappings, got {type(X)}; "
                "for an environment use RandomTiles.from_env"
            )
        X = [x.copy() if type(x) is dict else x for x in X]  # a generator may reuse its dict
    if not len(X):
        raise ValueError("X is empty: RandomTiles needs a sample of at least one input")
    return X, len(X), frames.is_frame(X) or hasattr(next(iter(X)), "keys")


def _columns(hashed: Hashed, X: Inputs, length: int) -> Iterator[tuple[Column, Floats]]:
    """Yield the columns of a sample of vectors, each with its cells."""
    array = _checks.real_array(X, "X", batch=True)
    if array.ndim > 2 or not array.size:
        raise ValueError(f"X must have a row for each input, got shape {array.shape}")
    positions, codes = range(array.size // length), hashed.categorical
    if hashed.text or not set(codes) <= set(map(str, positions)):
        raise ValueError(
            f"X is an array of {len(positions)} columns, so categorical must hold positions among "
            f"them and text nothing, got {list(codes)} and {list(hashed.text)}"
        )
    for d in positions:
        cells = array.reshape(length, -1)[:, d].astype(float)
        _checks.finite_rows(np.where(np.isinf(cells), cells, 0.0), f"column {d} of X")
        yield Column.of(d, "category" if str(d) in codes else "number", cells), cells


def _encoder_of(columns: Sequence[Column], cuts: Floats, size: int, n_plain: int) -> Encoder:
    tilings = int(cuts[:, 1].max(initial=-1)) + 1
    buckets = (size - n_plain) // max(tilings, 1)
    if buckets < 1:
        raise ValueError(f"size={size} is too small for {tilings} tilings and the plain features")
    counts = np.bincount(cuts[:, 0].astype(np.int64), minlength=len(columns))
    is_category = np.array([column.kind == "category" for column in columns], bool)
    axes = {
        "low": [column.centre for column in columns],
        "width": [column.scale for column in columns],
        "is_category": is_category,
        "count": counts,
        "first_offset": 4 * (counts.cumsum() - counts),
    }
    n_active = tilings + (~is_category).sum() * (n_plain > 0)
    leaf = {"n_active": n_active, "tilings": tilings, "buckets": buckets, "first_tile": n_plain}
    by_column = cuts[np.argsort(cuts[:, 0], kind="stable"), 1:]
    return Encoder.leaf(Kind.RANDOM_TILES, axes, by_column, **leaf)


def _densified(X: Any, name: str) -> Inputs:  # noqa: ANN401
    if not hasattr(X, "tocsr"):
        return X
    _checks.fits_in_memory(X.shape[0] * X.shape[-1], 8, f"{name} as an array", "give it in parts")
    return X.toarray()
