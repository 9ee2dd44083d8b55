"""Features by name."""

from collections.abc import Iterable
from typing import Any

from egd import _checks
from egd.features.coder import Coder, Setting
from egd.features.sparse import Sparse
from egd.storage.registry import register

key_name = lambda key, where: str(key)


@register
class Hashed(Coder):
    """Take rows of named values as they come, and hash the names into a table of a fixed size.

    A row is a mapping, and a batch is a sequence of them, or a pandas, polars or Arrow table. The
    order of keys and columns never matters. Call it with one row to get a `Sparse`.

    - A number is the value of the feature ``name``. A boolean is 0 or 1.
    - A string or a category is the feature ``name=value``, with the value 1.
    - A list or a set of strings counts each of them, and a mapping gives each its weight.
    - A vector of numbers gives ``name[0]``, ``name[1]`` and so on.
    - A date gives categories for the hour, the weekday and the month, and a number for the trend.
    - A duration is its seconds.
    - ``None``, NaN and ``pandas.NA`` are gaps. Infinity and other types are errors.

    The coder itself remembers nothing, and leaves a gap out. A learner remembers each key, and with
    ``"auto"`` or ``"adagrad"`` puts a numeric key's usual value in its gaps.

    A feature's index is the MurmurHash3 (x86, 32 bits, seed 0) of its name in UTF-8, modulo
    ``size``. Features that collide share a weight.

    Parameters
    ----------
    size : int
        The number of indices.
    interactions : sequence of pairs or triples of names
        Each adds the products of its keys' features. ``"*"`` stands for every key.
    categorical : sequence of names
        The keys whose values are codes: 7, 7.0 and ``"7"`` are then one category, and a list of
        integers is tokens.

    Examples
    --------
    >>> import egd
    >>> coder = egd.Hashed(1000, categorical=["hour"])
    >>> coder({"hour": 7, "temp": 21.5, "words": ["cheap", "cheap"], "rain": None})
    Sparse([23, 175, 849], [1.0, 21.5, 2.0])
    """

    size, interactions, categorical = Setting(), Setting(), Setting()
    _by_name = True
    _size_advice = "give Hashed a smaller size="

    def __init__(
        self,
        size: int = 2**18,
        *,
        interactions: Iterable[Iterable[str]] = (),
        categorical: Iterable[str] = (),
    ) -> None:
        self._n_features = _checks.integer(size, "size", 1, _checks.MAX_WEIGHTS)
        if isinstance(categorical, str) or not isinstance(categorical, Iterable):
            raise TypeError(f"categorical must be a list of names, got {categorical!r}")
        self._settings = {
            "size": self._n_features,
            "interactions": _checked_interactions(interactions),
            "categorical": tuple(dict.fromkeys(key_name(k, "categorical") for k in categorical)),
        }
        self._idle: list = []  # threads may share a coder, and each needs its own

    def _hasher(self, capacity: int = 0) -> None:
        return Hasher(**self._settings, capacity=capacity)

    def _sparse(self, x: Any, name: str) -> Sparse:
        try:
            hasher = self._idle.pop()
        except IndexError:
            hasher = self._hasher()
        row = Sparse(*hasher.row(x, name).held())
        self._idle.append(hasher)
        return row

    def _rows(self, X: Any) -> list[Sparse]:
        rows = self._hasher().batch(rows_of(X, "X"), "X").all_rows
        return [Sparse(*rows.row(t)) for t in range(rows.n_rows())]

    def __repr__(self) -> str:
        size, *lists = self._settings.items()
        shown = "".join(f", {name}={list(keys)}" for name, keys in lists if keys)
        return f"Hashed({size[1]}{shown})"


def _checked_interactions(interactions: Any) -> tuple[tuple[str, ...], ...]:
    distinct: dict[tuple[str, ...], tuple[str, ...]] = {}
    for keys in interactions if isinstance(interactions, Iterable) else [interactions]:
        if not isinstance(keys, tuple | list) or len(keys) not in (2, 3):
            raise ValueError(
                "interactions must hold pairs or triples of names, as in [('hour', 'day')], "
                f"got {keys!r}"
            )
        names = tuple(key_name(key, "interactions") for key in keys)
        distinct.setdefault(tuple(sorted(names)), names)
    return tuple(distinct.values())
