"""Contexts, actions and their features, as the bandit's kernels see them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from egd import _checks
from egd._types import Floats, Input, Inputs, Integers, Label
from egd._vocabulary import Vocabulary
from egd.features.batch import Batch
from egd.features.frames import is_frame
from egd.features.hashed.reader import HashedReader, KeyedBatch
from egd.features.reader import Reader
from egd.features.rows import NO_INDICES

Allowed: TypeAlias = Iterable[Label] | Mapping[Label, Input | None] | None


class Entries(NamedTuple):
    """Compressed rows, with the key that each entry came from. Without bounds, rows are empty."""

    bounds: Integers
    indices: Integers
    keys: Integers
    values: Floats

    @classmethod
    def of_one(cls, reader: Reader, x: Input, name: str) -> "Entries":
        """Read one input. Under any reader but that of `Hashed`, each feature is its own key."""
        rows = reader.read(x, name)
        keys = reader.keys[0] if type(reader) is HashedReader else rows.indices
        return cls(rows.bounds, rows.indices, keys, rows.values)

    @classmethod
    def of_block(cls, batch: Batch, start: int, stop: int) -> "Entries":
        rows = batch.sparse(start, stop)
        keys = batch.keys(start, stop) if type(batch) is KeyedBatch else rows.indices
        return cls(rows.bounds, rows.indices, keys, rows.values)

    def row(self, t: int) -> "Entries":
        return Entries(self.bounds[t : t + 2], self.indices, self.keys, self.values)


NO_FEATURES = Entries(np.zeros(0, np.int64), NO_INDICES, NO_INDICES, np.zeros(0))


class Actions(NamedTuple):
    labels: Integers  # their positions in the vocabulary
    features: Entries  # a row for each

    def row(self, t: int) -> "Actions":
        return Actions(self.labels[t : t + 1], self.features.row(t))


def listed(labels: object, name: str) -> list[Label]:
    is_table = isinstance(labels, Mapping) or is_frame(labels)  # which would yield its names
    if is_table or isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise TypeError(f"{name} must be a sequence of labels, got {labels!r}")
    if isinstance(labels, set | frozenset):  # the order decides the draws, so hashes must not
        return sorted(labels, key=repr)
    for method in "tolist", "to_list", "to_pylist":  # which give plain labels, and are quick
        if hasattr(labels, method):
            return getattr(labels, method)()
    return list(labels)


def positions(
    labels: list[Label], known: Vocabulary, new: dict[Label, int], name: str, batch: bool = False
) -> Integers:
    """Return the labels' positions. One that is not ``known`` is added to ``new``."""
    index = known.index
    try:
        return np.fromiter(map(index.__getitem__, labels), np.int64, len(labels))
    except (KeyError, TypeError):
        for label in known.unknown(labels, name, batch):
            new.setdefault(label, len(known) + len(new))
    return np.array([new[label] if label in new else index[label] for label in labels], np.int64)


def read_allowed(
    allowed: Allowed, known: Vocabulary, new: dict[Label, int], reader: Reader
) -> Actions:
    """Return the distinct actions on offer, in the order given. By default they are all."""
    if allowed is None:
        if not known:
            raise ValueError("the bandit has no actions yet: name them in allowed")
        return Actions(np.arange(len(known)), NO_FEATURES)
    if not (
        labels := list(allowed) if isinstance(allowed, Mapping) else listed(allowed, "allowed")
    ):
        raise ValueError("allowed is empty: at least one action must be allowed")
    places = positions(labels, known, new, "allowed")
    if isinstance(allowed, Mapping):
        batch = read_features(list(allowed.values()), labels, reader, "allowed")  # type: ignore[arg-type]
        return Actions(places, Entries.of_block(batch, 0, len(labels)))
    if isinstance(labels[0], bool | np.bool_) and type((known.labels or labels)[0]) is not bool:
        raise TypeError("allowed must hold the labels of actions, got a mask of booleans")
    return Actions(np.array([*dict.fromkeys(places.tolist())]), NO_FEATURES)


def read_features(features: Inputs, labels: list[Label], reader: Reader, name: str) -> Batch:
    """Read a row of features for each label. An error names the action."""
    if isinstance(features, list | tuple):
        features = [{} if row is None else row for row in features]
    try:
        batch = reader.batch(features, name)
    except (TypeError, ValueError):
        rows = () if isinstance(features, Mapping) else reader._states(features)
        for t, (label, row) in enumerate(zip(labels, rows, strict=False)):
            reader.read(row, f"the action {label!r} (row {t} of {name})")
        raise
    _checks.same_length(name, batch.length, len(labels))
    return batch
