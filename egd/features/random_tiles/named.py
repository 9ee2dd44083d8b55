"""Random tiles over rows of named values, which a `Hashed` has read."""

import collections
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from egd._intrinsics import at
from egd._jit import inlined
from egd._types import Flags, Floats, Inputs, Integers
from egd.features import frames
from egd.features.encoder import Encoder, random_tiles
from egd.features.hashed import Hashed
from egd.features.hashed.values import key_name
from egd.features.random_tiles.drawing import Column
from egd.features.rows import Described, Rows, merge

# The values of each part of a date. A sample may show few of them, so their scale is fixed.
DATE_PARTS = {"hour": range(24), "weekday": range(7), "month": range(1, 13)}
_RAREST = 0.01  # a key in a smaller share of the rows is in no tiling
_NUMBER, _CATEGORY = -1, -2
_CATEGORY_TYPES = "category", "Categorical", "Enum", "dictionary"  # of pandas, polars and Arrow
_DATE_KIND = {"hour": 6.0, "weekday": 2.0, "month": 3.0}


class Directory(NamedTuple):
    """Finds the column of an entry, by the hash of its name or of its key, with linear probing."""

    hashes: Integers  # -1 in a free slot
    columns: Integers
    cells: Integers  # a part of a date; or else `_NUMBER` or `_CATEGORY`

    @classmethod
    def of(cls, columns: Sequence[Column], hashed: Hashed) -> "Directory":
        entries = {}
        for c, (key, kind, _, _) in enumerate(columns):
            if kind in DATE_PARTS:
                hashes = _date_hashes(hashed, str(key), kind)
                entries |= {h: (c, cell) for h, cell in zip(hashes, DATE_PARTS[kind], strict=True)}
            else:
                entries[hashed._index(str(key))] = c, _NUMBER if kind == "number" else _CATEGORY
        table = np.full((3, 2 ** (4 * len(entries)).bit_length()), -1, np.int32)
        for name_hash, entry in entries.items():
            table[:, _slot(table[0], name_hash)] = name_hash, *entry
        return cls(*table)


def tile_rows(
    encoder: Encoder,
    directory: Directory,
    rows: Rows,
    keys: Integers,
    out: Rows,
    state: Floats,
    seen: Integers,
) -> None:
    """Write each row's tokens, and then what `random_tiles` gives for its columns."""
    leaf, end = encoder.leaves[0], 0
    n_tokens = leaf.first_tile - leaf.n_axes
    for t in range(len(rows.bounds) - 1):
        start = end
        for c in range(len(state)):
            state[c] = np.nan
        for k in range(rows.bounds[t], rows.bounds[t + 1]):
            name_hash, value = rows.indices[at(k)], rows.values[at(k)]
            slot = _slot(directory.hashes, name_hash)
            if directory.hashes[slot] < 0:
                slot = _slot(directory.hashes, keys[at(k)])
            c, cell = directory.columns[slot], directory.cells[slot]
            if c >= 0 and cell == _NUMBER and directory.hashes[slot] == name_hash:
                state[at(c)] = value
                continue
            if cell >= 0:
                state[at(c)] = cell
            elif cell == _CATEGORY and not rows.numbers[at(k)]:
                # Several tokens are one category, in any order.
                state[at(c)] = name_hash + (0.0 if math.isnan(state[at(c)]) else state[at(c)])
            out.indices[at(end)], out.values[at(end)] = leaf.n_axes + name_hash % n_tokens, value
            end += 1
        end = start + merge(out.indices[start:end], out.values[start:end], seen)
        end += random_tiles(encoder, leaf, state, out.indices[end:], out.values[end:])
        for k in range(start, end):
            out.numbers[at(k)] = out.indices[at(k)] < leaf.n_axes
        out.bounds[t + 1] = end


@inlined
def _slot(hashes: Integers, wanted: int) -> int:
    slot = wanted & (len(hashes) - 1)
    while hashes[at(slot)] >= 0 and hashes[at(slot)] != wanted:
        slot = (slot + 1) & (len(hashes) - 1)
    return slot


def named_columns(
    hashed: Hashed, blocks: Iterable[Described], chosen: Flags
) -> tuple[list[Column], Floats]:
    """Return the columns of a sample's ``chosen`` rows, sorted by name, and the cells of each."""
    numbers, tokens = _entries(blocks, chosen)
    if not (numbers or tokens):
        raise ValueError("X has no columns to draw tilings from")
    length, found = int(chosen.sum()), []

    def cells_of(rows: Floats, values: Floats) -> Floats:
        cells = np.full(length, np.nan)
        cells[rows.astype(np.int64)] = values
        return cells

    for key, (rows, name_hashes, values) in tokens.items():
        if len(rows) < _RAREST * length or key in hashed.text:
            continue
        parts = {}
        for kind, cells in DATE_PARTS.items():
            matches = name_hashes == np.reshape(_date_hashes(hashed, key, kind), (-1, 1))
            if (own := matches.any(axis=0)).any():
                parts[kind] = rows[own], cells.start + matches[:, own].argmax(axis=0)
        if sum(len(own) for own, _ in parts.values()) == len(rows):
            for kind, part in parts.items():
                span = DATE_PARTS[kind]
                found.append(
                    (Column(key, kind, (span[0] + span[-1]) / 2, _DATE_KIND[kind]), cells_of(*part))
                )
        elif key not in numbers or np.isnan(numbers[key][2]).all():
            numbers.pop(key, None)  # those were its gaps
            if (values == 1).all() and (np.diff(rows) > 0).all():  # not a bag of tokens
                found.append((Column(key, "category"), cells_of(rows, name_hashes)))
    for key, (rows, _, values) in numbers.items():
        if len(rows) >= _RAREST * length and key not in hashed.text:
            cells = cells_of(rows, values)
            found.append((Column.of(key, cells, key in hashed.categorical), cells))
    found.sort(key=lambda pair: pair[0])
    return [column for column, _ in found], np.reshape([cells for _, cells in found], (-1, length))


def category_columns(X: Inputs, hashed: Hashed) -> list[str]:
    """Name the columns that a frame holds as categories, unless they are to be read as text."""
    columns = frames.columns_of(X) if frames.is_frame(X) else ()
    kinds = (
        (key_name(label, "X"), str(own.dtype if hasattr(type(own), "dtype") else own.type))
        for label, own in columns
    )
    return sorted(
        key for key, kind in kinds if kind.startswith(_CATEGORY_TYPES) and key not in hashed.text
    )


def _entries(blocks: Iterable[Described], chosen: Flags) -> list[dict[str, Floats]]:
    """Gather each entry's row, hash and value: numbers by their names, tokens by their keys."""
    numbers, tokens = collections.defaultdict(list), collections.defaultdict(list)
    places, start = np.where(chosen, chosen.cumsum() - 1, -1), 0
    for block in blocks:
        rows, start = block.rows, start + block.rows.length
        owners = np.repeat(places[start - rows.length : start], np.diff(rows.bounds))
        entries = np.array([owners, rows.indices, rows.values])
        for found, own, groups, texts in (
            (numbers, rows.numbers, block.name_numbers, block.names),
            (tokens, ~rows.numbers, block.key_numbers, block.keys),
        ):
            kept = np.flatnonzero(own & (owners >= 0))
            kept = kept[np.argsort(groups[kept], kind="stable")]
            for group in np.split(kept, np.flatnonzero(np.diff(groups[kept])) + 1):
                if len(group):
                    found[texts[groups[group[0]]]].append(entries[:, group])
    return [{key: np.hstack(own) for key, own in found.items()} for found in (numbers, tokens)]


def _date_hashes(hashed: Hashed, key: str, kind: str) -> list[int]:
    return [hashed._index(f"{key}={kind} {cell}") for cell in DATE_PARTS[kind]]
