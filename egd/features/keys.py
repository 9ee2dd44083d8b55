"""What a learner remembers of each key, in a table of bounded size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from egd import _state
from egd._intrinsics import at
from egd._jit import kernel, method
from egd.features.words import (
    CATEGORY,
    DATE,
    ELEMENT,
    GROUP,
    NUMBER,
    SEPARATOR,
    TEXT,
    Entries,
    Words,
    decoded,
    encoded,
)

MOST_KEYS = 25_000
NAME_BYTES = 64  # of room for each key's name, on average
NEW_KEYS = 1024  # numeric keys that may join between two purges, beyond those of two rows
PURGE_ROWS = 2048  # at least, between two purges
RARE = 1 / 64  # a purge forgets the keys that are in a smaller share of their rows

MEMORY = 10_000  # values, over which the usual value is a mean
OUTLYING = 16.0  # spreads: a value beyond this moves the usual value no further
FAIR = 8  # sightings, after which a key's spread and its share of the rows are believed
NEARLY_ALWAYS = 0.9  # a share of the rows. A key loses that standing at twice as many absences
COUNT_ALWAYS = 0.98  # the same for a key whose least value is 1, as a count's is
FAR = 10.0  # spreads, and units: 0 is no likely value of a key that has never come nearer to it
OFTEN = 0.05  # the share of the rows in which such a key is expected; it stays so down to half
SAMPLE = 64  # strings of a key that are looked at for numerals

_SAVED = (
    "hash",
    "key_size",  # the bytes of its name that are the key, which is fewer for a vector's element
    "kind",  # of its first value
    "first",  # the rows that were learned before it came
    "seen",  # the rows that it was in, even as a gap
    "numbers",  # those with a number or a date
    "texts",  # and those with anything else
    "filled",  # the gaps that its usual value stood in
    "usual",  # the running mean of its numbers
    "spread",  # their running mean deviation
    "least",  # the nearest that they came to 0
    "integers",  # among the sample of its strings
    "decimals",
    "length",  # of its first vector, or -1 for tokens
    "expected",  # 1 if a row without it has a gap
)
_UNSAVED = (
    "start",  # of its name
    "stop",
    "visit",  # the last reading of a row that it was in
    "noticed",  # a bit for each warning that it has been the cause of
)
_TOTALS = (
    "rows",
    "last_new",  # the last row with a key that was not in the table
    "purged",  # the row of the last purge
    "kept",  # the keys that it left
)
_ZERO, _NINE, _POINT, _PLUS, _MINUS, _SPACE, _EXPONENT = b"09.+- e"


class Keys(NamedTuple):
    records: np.ndarray
    places: np.ndarray  # open addressing by hash: a slot plus 1, or 0
    text: np.ndarray  # the names
    expected: np.ndarray  # the slots of the expected keys
    totals: np.ndarray

    @classmethod
    def of(cls, capacity: int) -> "Keys":
        """Return an empty table. Its memory is not touched until it is used."""
        records = _state.records(capacity, **dict.fromkeys(_SAVED + _UNSAVED, 0.0))
        places = np.zeros(1 << (2 * capacity).bit_length(), np.int16)
        names = *_TOTALS, "keys", "text", "expected", "visit"
        totals = _state.records(1, **dict.fromkeys(names, 0.0))
        text = np.zeros(NAME_BYTES * capacity, np.uint8)
        return cls(records, places, text, np.zeros(capacity, np.int16), totals)

    @method
    def place(self, hashed: int) -> int:
        """Return where among the places a key is, or would go."""
        mask = len(self.places) - 1
        place = hashed & mask
        while (
            self.places[at(place)] and self.records[at(self.places[at(place)] - 1)].hash != hashed
        ):
            place = (place + 1) & mask
        return place

    @method
    def find(self, hashed: int) -> int:
        """Return a key's slot, or -1."""
        return self.places[at(self.place(hashed))] - 1

    @method
    def admit(self, words: Words, entries: Entries, k: int) -> int:
        """Return the slot of an entry's key, which is added if there is room; or else -1."""
        totals, word, key_word = self.totals[0], entries.remembered(k), entries.keys[k]
        place, slot = self.place(words.hashes[word]), int(totals.keys)
        if self.places[place]:
            return self.places[place] - 1
        totals.last_new = totals.rows
        start, size = int(totals.text), words.bounds[word + 1] - words.bounds[word] - 1
        # Counts of words would fill the table, and each batch copies it.
        plain = entries.tags[k] == NUMBER and entries.given[k] == entries.given[k]
        crowded = plain and slot >= totals.kept + NEW_KEYS + 2 * entries.counts[0].given
        if crowded or slot == len(self.records) or start + size >= len(self.text):
            return -1
        for b in range(size):
            self.text[at(start + b)] = words.text[at(words.bounds[word] + b)]
        key, self.places[place] = self.records[slot], slot + 1
        key.hash, key.start, key.stop = words.hashes[word], start, start + size
        key.key_size = words.bounds[key_word + 1] - words.bounds[key_word] - 1
        key.first, key.least = totals.rows - 1, np.inf
        self.text[start + size], totals.keys, totals.text = SEPARATOR, slot + 1, start + size + 1
        return slot

    @property
    def used(self) -> np.ndarray:
        return self.records[: int(self.totals[0].keys)]

    def name(self, slot: int) -> str:
        key = self.records[slot]
        return decoded(self.text[int(key.start) : int(key.stop)].tobytes())

    def names(self) -> list[str]:
        return _split(self.text[: int(self.totals[0].text)])

    def snapshot(self) -> list[np.ndarray]:
        return [array.copy() for array in self._live()]

    def revert(self, snapshot: list[np.ndarray]) -> None:
        self.used.view(float)[:] = 0.0
        self.totals.view(float)[:] = snapshot[0]
        for array, saved in zip(self._live(), snapshot, strict=True):
            array[:] = saved

    def _live(self) -> list[np.ndarray]:
        totals = self.totals[0]
        lists = self.text[: int(totals.text)], self.expected[: int(totals.expected)]
        return [self.totals.view(float), self.used.view(float), self.places, *lists]

    def assign(self, names: Sequence[str], records: np.ndarray) -> None:
        """Hold these keys and no others, or as many of the first as there is room for."""
        texts = [encoded(name) + bytes([SEPARATOR]) for name in names[: len(self.records)]]
        bounds = np.cumsum([0, *map(len, texts)])
        count = int(np.searchsorted(bounds[1:], len(self.text), side="right"))
        self.used.view(float)[:] = self.places[:] = 0
        self.records[:count], totals = records[:count], self.totals[0]
        totals.keys, totals.text = count, bounds[count]
        self.used["start"], self.used["stop"] = bounds[:count], bounds[1 : count + 1] - 1
        self.text[: bounds[count]] = np.frombuffer(b"".join(texts[:count]), np.uint8)
        for slot, hashed in enumerate(self.used["hash"].tolist()):
            self.places[self.place(int(hashed))] = slot + 1
        expected = np.flatnonzero(self.used["expected"])
        self.expected[: len(expected)], totals.expected = expected, len(expected)

    def purge(self) -> None:
        """Make room, by forgetting the rare keys."""
        keys, totals = self.used, self.totals[0]
        common = keys["seen"] >= np.maximum(2, RARE * (totals.rows - keys["first"]))
        kept = np.flatnonzero(common | (keys["kind"] == CATEGORY))
        self.assign([self.name(slot) for slot in kept.tolist()], keys[kept])
        totals.purged, totals.kept = totals.rows, len(kept)

    def export(self) -> _state.Arrays:
        if not self.totals[0].rows:
            return {}
        arrays = {"names": self.text[: int(self.totals[0].text)]}
        return arrays | {n: self.totals[n] for n in _TOTALS} | {n: self.used[n] for n in _SAVED}

    def restore(self, arrays: _state.Arrays) -> None:
        names = _split(arrays["names"]) if arrays else []
        records, totals = np.zeros(len(names), self.records.dtype), np.zeros_like(self.totals)
        for name in _SAVED + _TOTALS if arrays else ():
            _state.fill((records if name in _SAVED else totals)[name], arrays, name, "keys.")
        sizes = np.array([len(encoded(name)) for name in names])
        limits = {"hash": 2**32 - 1, "key_size": sizes, "kind": GROUP, "expected": 1}
        inside = all(((records[n] >= 0) & (records[n] <= top)).all() for n, top in limits.items())
        if not (inside and np.isfinite(records["usual"]).all()):
            raise ValueError("its table of keys is not one that a learner could have made")
        self.assign(names, records)
        for name in _TOTALS:
            self.totals[name] = totals[name]

    def absorb(self, others: Sequence["Keys"]) -> list[str]:
        """Add what other tables know. Return the keys that some hold as numbers and some not."""
        tables = [self, *others]
        names = [name for table in tables for name in table.names()]
        every = np.concatenate([table.used for table in tables])
        spans = np.concatenate([table.totals[0].rows - table.used["first"] for table in tables])
        _, firsts, owners = np.unique(every["hash"], return_index=True, return_inverse=True)
        keys, rows = every[firsts], sum(table.totals[0].rows for table in tables)

        def reduced(operation: np.ufunc, values: np.ndarray, start: float = 0.0) -> np.ndarray:
            operation.at(result := np.full(len(keys), start), owners, values)
            return result

        for name in "seen", "numbers", "texts", "filled", "integers", "decimals":
            keys[name] = reduced(np.add, every[name])
        shares = every["numbers"] / np.maximum(keys["numbers"], 1)[owners]
        for name in "usual", "spread":
            keys[name] = reduced(np.add, shares * every[name])
        keys["first"] = rows - reduced(np.add, spans)
        keys["least"] = reduced(np.minimum, every["least"], np.inf)
        keys["expected"] = reduced(np.maximum, every["expected"])
        keys["expected"] = [key.expected and is_expected(key, rows) for key in keys]
        kinds = every["kind"]
        coded = reduced(np.maximum, kinds == CATEGORY) > 0
        keys["kind"] = np.where(coded, CATEGORY, reduced(np.maximum, kinds))
        keys["visit"] = keys["noticed"] = 0
        numeric = reduced(np.maximum, (kinds == NUMBER) | (kinds == DATE)) > 0
        order, totals = np.argsort(-keys["seen"], kind="stable"), self.totals[0]
        totals.last_new = max(table.totals[0].last_new for table in tables)
        self.assign([names[k] for k in firsts[order]], keys[order])
        totals.rows, totals.purged, totals.kept = rows, rows, totals.keys
        return [names[k] for k in firsts[numeric & (keys["kind"] >= TEXT)]]


def _split(text: np.ndarray) -> list[str]:
    return [*map(decoded, text.tobytes().split(bytes([SEPARATOR]))[:-1])]


@kernel
def is_expected(key: Any, rows: float) -> bool:
    """Say whether it is a gap when a key is left out, rather than a count of 0."""
    span, share = rows - key.first, COUNT_ALWAYS if key.least == 1.0 else NEARLY_ALWAYS
    absences = (1.0 - share) * (1.0 + key.expected)
    always = key.seen >= FAIR and key.seen >= (1.0 - absences) * span
    often = key.seen >= (OFTEN / 2.0 * span if key.expected else OFTEN * rows)
    varies = key.spread > 0.0 or 0.0 < key.numbers < FAIR / 2
    far = varies and key.least > FAR * max(key.spread, 1.0)
    flag = key.usual == 1.0 and key.spread == 0.0  # which is left out to say no
    return (always or (often and far)) and not flag


@kernel
def observe(keys: Keys, words: Words, entries: Entries) -> tuple[bool, bool]:
    """Count a row that was learned. Say whether a purge is due, and whether a category is new."""
    totals, present, full, coded = keys.totals[0], 0.0, False, False
    totals.rows += 1.0
    for k in range(entries.counts[0].given):
        tag, slot, value = entries.tags[k], entries.slots[k], entries.given[k]
        if tag > ELEMENT:
            continue
        if slot < 0:
            slot = keys.admit(words, entries, k)
        if slot < 0:
            full = True
            continue
        key, kind = keys.records[at(slot)], NUMBER if tag == ELEMENT else tag
        key.seen += 1.0
        if value == value:
            if not key.kind or (kind == CATEGORY and key.kind == TEXT):
                key.kind, coded = kind, coded or kind == CATEGORY
            if kind <= DATE:
                _add_number(key, min(max(value, -1e300), 1e300))
                key.least = min(key.least, abs(value) if kind == NUMBER else FAR)  # no date is 0
            else:
                key.texts += 1.0
                if kind == TEXT and key.texts <= SAMPLE:
                    _add_string(key, words, entries.words[k])
                elif kind == GROUP and not key.length:
                    key.length = entries.length(k)
        if not key.expected and is_expected(key, totals.rows):
            key.expected, keys.expected[int(totals.expected)] = 1.0, slot
            totals.expected += 1.0
        present += key.expected
    for k in range(entries.counts[0].given, entries.counts[0].filled, 2):
        keys.records[at(entries.slots[k])].filled += 1.0
    if present < totals.expected or totals.rows <= SAMPLE:
        kept = 0
        for k in range(int(totals.expected)):
            key = keys.records[at(keys.expected[k])]
            key.expected = 1.0 if is_expected(key, totals.rows) else 0.0
            keys.expected[kept] = keys.expected[k]
            kept += key.expected > 0.0
        totals.expected = kept
    return full and totals.rows >= totals.purged + PURGE_ROWS, coded


@kernel
def _add_number(key: Any, value: float) -> None:
    key.numbers += 1.0
    # Later values count for more, so that a wild first one is soon forgotten.
    rate, change = max(2.0 / (key.numbers + 1.0), 1.0 / MEMORY), value - key.usual
    if key.numbers > FAIR and key.spread > 0.0:
        change = min(max(change, -OUTLYING * key.spread), OUTLYING * key.spread)
    if abs(change) > 1e-200:  # arithmetic on tinier numbers is slow
        key.usual += rate * change
        key.spread += rate * (abs(change) - key.spread) if key.numbers > 1.0 else 0.0


@kernel
def _add_string(key: Any, words: Words, word: int) -> None:
    digits = points = marks = 0
    start, stop = words.bounds[word] + int(key.key_size) + 1, words.bounds[word + 1] - 1
    for place in range(start, stop):
        byte = words.text[place]
        digits += _ZERO <= byte <= _NINE
        points += byte == _POINT
        marks += (_PLUS <= byte <= _MINUS) | (byte == _SPACE) | (byte == _EXPONENT)  # or a comma
    if digits and digits + points + marks == stop - start:
        key.integers += points == 0 and marks == (words.text[start] == _MINUS)
        key.decimals += points == 1
