"""Random tiles over rows of named values, which a `Hashed` has read."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from egd._intrinsics import at
from egd._jit import inlined
from egd._types import Floats, Inputs, Integers
from egd.features import frames
from egd.features.encoder import Encoder, random_tiles
from egd.features.hashed import Hashed
from egd.features.hashed.dates import UNITS
from egd.features.random_tiles.drawing import Column
from egd.features.rows import Rows, merge

_RAREST = 0.01  # a key in a smaller share of the rows is in no tiling
_PART_OF_DATE = re.compile(f"=({'|'.join(UNITS)}) [0-9]+")
_HASH, _COLUMN, _CELL = range(3)  # in a slot of a directory; a free slot has the column -1


def named_columns(hashed: Hashed, X: Inputs, length: int) -> Iterator[tuple[Column, Floats]]:
    """Yield the columns of a sample, sorted by name, each with its cells."""
    places: dict[tuple[str, str], int] = {}
    blocks, gaps, filled, text = [], set[str](), set[str](), hashed.text
    for rows, name_numbers, names, key_numbers, keys in hashed._describe(X, "X"):
        forms = 4 * name_numbers + 2 * rows.numbers + np.isnan(rows.values)
        forms, firsts, inverse = np.unique(forms, return_index=True, return_inverse=True)
        owners = np.full(len(forms), -1)
        for n, (form, k) in enumerate(zip(forms.tolist(), key_numbers[firsts], strict=True)):
            name, key, is_number, is_gap = str(names[form // 4]), str(keys[k]), form & 2, form & 1
            (gaps if is_gap else filled).add(key)
            if not (is_gap or key in text) and (is_number or name != key):  # nor a sparse column
                part = _PART_OF_DATE.fullmatch(name, len(key))
                axis = (name, "number") if is_number else (key, part[1] if part else "category")
                owners[n] = places.setdefault(axis, len(places))
        values = np.where(rows.numbers, rows.values, rows.indices)
        blocks.append((owners[inverse], values, np.diff(rows.bounds)))
    if not (filled or gaps):
        raise ValueError("X has no columns to draw tilings from")
    owners, values, lengths = map(np.concatenate, zip(*blocks, strict=True))
    order, row_of = np.argsort(owners, kind="stable"), np.repeat(np.arange(length), lengths)
    groups = np.split(order, np.searchsorted(owners[order], np.arange(len(places))))[1:]
    # A key that has more tokens than rows holds lists of them.
    pairs = zip(places, groups, strict=True)
    found = {axis: own for axis, own in pairs if _RAREST * length <= len(own) <= length}
    for key in gaps.difference(filled, text):
        found[key, "category" if key in hashed.categorical else "number"] = order[:0]
    for (key, kind), own in sorted(found.items()):
        cells = np.full(length, np.nan)
        cells[row_of[own]] = values[own]
        # A sample may show few of the hours or the months, so those are measured on all of them.
        yield Column.of(key, kind, np.array(UNITS.get(kind, cells), float)), cells


def category_labels(X: Inputs) -> list[str]:
    """Name the columns that a frame of pandas, polars or Arrow holds as categories."""
    columns = frames.columns_of(X) if frames.is_frame(X) else ()
    kinds = {str(k): own.dtype if hasattr(type(own), "dtype") else own.type for k, own in columns}
    return sorted(k for k, kind in kinds.items() if re.match("[cC]ategor|Enum|dict", str(kind)))


def directory_of(columns: Sequence[Column], hashed: Hashed) -> Integers:
    """Return a table, with linear probing, from the hash of an entry to its column.

    A number is under the complement of its name's hash, a category under its key's, and the part
    of a date under its name's, with its cell.
    """
    entries = []
    for c, (key, kind, _, _) in enumerate(columns):
        if kind in UNITS:
            entries += [(hashed._index(f"{key}={kind} {cell}"), c, cell) for cell in UNITS[kind]]
        else:
            own = hashed._index(str(key))
            entries.append((~own if kind == "number" else own, c, -1))
    directory = np.full((2 ** (4 * len(entries)).bit_length(), 3), -1, np.int32)
    for entry in entries:
        directory[_slot(directory, entry[_HASH])] = entry
    return directory


def tile_rows(
    encoder: Encoder,
    directory: Integers,
    rows: Rows,
    keys: Integers,
    out: Rows,
    state: Floats,
    seen: Integers,
) -> None:
    """Write each row's tokens, and then what `random_tiles` gives for its columns."""
    leaf, end = encoder.leaves[0], 0
    n_tokens = np.uint32(leaf.first_tile - leaf.n_axes)
    for t in range(len(rows.bounds) - 1):
        start = end
        for c in range(len(state)):
            state[c] = np.nan
        for k in range(rows.bounds[t], rows.bounds[t + 1]):
            name, value, is_number = rows.indices[at(k)], rows.values[at(k)], rows.numbers[at(k)]
            slot = _slot(directory, ~name if is_number else name)
            if directory[slot, _COLUMN] < 0 and not is_number:
                slot = _slot(directory, keys[at(k)])
            c, cell = directory[slot, _COLUMN], directory[slot, _CELL]
            if c >= 0:
                state[at(c)] = value if is_number else name if cell < 0 else cell
            if c < 0 or not is_number:
                out.indices[at(end)] = leaf.n_axes + np.int64(np.uint32(name) % n_tokens)
                out.values[at(end)] = value
                end += 1
        end = start + merge(out.indices[start:end], out.values[start:end], seen)
        end += random_tiles(encoder, leaf, state, out.indices[end:], out.values[end:])
        for k in range(start, end):
            out.numbers[at(k)] = out.indices[at(k)] < leaf.n_axes
        out.bounds[t + 1] = end


@inlined
def _slot(directory: Integers, wanted: int) -> int:
    slot = wanted & (len(directory) - 1)
    while directory[at(slot), _COLUMN] >= 0 and directory[at(slot), _HASH] != wanted:
        slot = (slot + 1) & (len(directory) - 1)
    return at(slot)
