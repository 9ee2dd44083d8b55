"""Features by name."""

import copy
import threading
from collections.abc import Iterable, Iterator

from egd import _checks
from egd._types import Input, Inputs
from egd.features.coder import Coder, Setting
from egd.features.hashed.entries import hashes_of
from egd.features.hashed.hasher import Hasher, Keyed, Reading, listed
from egd.features.hashed.schema import Schema
from egd.features.hashed.values import key_name
from egd.features.rows import Described, row
from egd.features.sparse import Sparse
from egd.storage.registry import register


@register
class Hashed(Coder):
    """Take rows of named values as they come, and hash the names into a table of a fixed size.

    A row is a mapping, and a batch is a sequence of them, or a pandas, polars or Arrow table. The
    order of keys and columns never matters, and a key may have up to 1,024 bytes.
    Call it with one row to get a `Sparse`.

    - A number is the value of the feature ``name``. A boolean is 0 or 1.
    - A string or a category is the feature ``name=value``, with the value 1.
    - A list or a set of strings counts each of them, and a mapping gives each its weight.
    - A vector of numbers gives ``name[0]``, ``name[1]`` and so on.
    - A date gives categories for the hour, the weekday and the month, and a number for the trend.
    - A duration is its seconds.
    - ``None``, NaN and ``pandas.NA`` are gaps. Infinity and other types are errors.

    A gap has no feature, and nor has a key that is left out. The coder itself remembers nothing. A
    learner remembers each key's kind and time zone, and warns of input that does not match them.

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
    text : sequence of names
        The keys that hold sentences. Each is put in lower case, and split into words.

    Examples
    --------
    >>> import egd
    >>> coder = egd.Hashed(1000, categorical=["hour"])
    >>> coder({"hour": 7, "temp": 21.5, "words": ["cheap", "cheap"], "rain": None})
    Sparse([23, 175, 849], [1.0, 21.5, 2.0])
    """

    size, interactions, categorical, text = Setting(), Setting(), Setting(), Setting()
    _by_name = True
    _size_advice = "give Hashed a smaller size="

    def __init__(
        self,
        size: int = 2**18,
        *,
        interactions: Iterable[Iterable[str]] = (),
        categorical: Iterable[str] = (),
        text: Iterable[str] = (),
    ) -> None:
        self._n_features = _checks.integer(size, "size", 1, _checks.MAX_WEIGHTS)
        self._settings = {
            "size": self._n_features,
            "interactions": _checked_interactions(interactions),
            "categorical": _checked_keys(categorical, "categorical"),
            "text": _checked_keys(text, "text"),
        }
        if both := set(self._settings["categorical"]) & set(self._settings["text"]):
            raise ValueError(f"{min(both)!r} cannot be in both categorical and text")
        self._local = threading.local()  # each thread's hasher
        self._plain = Schema(self._settings)  # which, like its twin, never learns
        self._marked = copy.copy(self._plain)
        self._marked.marks_numbers = True

    def _hasher(self) -> Hasher:
        return Hasher(self._n_features, self._settings["interactions"])

    def _row(self, x: Input, name: str, schema: Schema) -> Keyed:
        if not hasattr(self._local, "hasher"):
            self._local.hasher = self._hasher()
        return self._local.hasher.row(x, name, schema)

    def _sparse(self, x: Input, name: str) -> Sparse:
        return Sparse(*row(self._row(x, name, self._plain).rows, 0))

    def _rows(self, X: Inputs) -> list[Sparse]:
        rows, _ = self._hasher().batch(listed(X, "X"), Reading("X", self._plain))
        return [Sparse(*row(rows, t)) for t in range(rows.length)]

    def _keyed_row(self, x: Input, name: str) -> Keyed:
        """Return one row in a buffer, with its numbers marked, for a coder that builds on this."""
        return self._row(x, name, self._marked)

    def _describe(self, X: Inputs, name: str) -> Iterator[Described]:
        return self._hasher().describe(listed(X, name), Reading(name, self._marked))

    def _index(self, name: str) -> int:
        return hashes_of([name])[0] % self._n_features

    def __repr__(self) -> str:
        size, *lists = self._settings.items()
        shown = "".join(f", {name}={list(keys)}" for name, keys in lists if keys)
        return f"Hashed({size[1]}{shown})"


def _checked_keys(keys: object, name: str) -> tuple[str, ...]:
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        raise TypeError(f"{name} must be a list of names, got {keys!r}")
    return tuple(dict.fromkeys(key_name(key, name) for key in keys))


def _checked_interactions(interactions: object) -> tuple[tuple[str, ...], ...]:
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
