"""Format 3 to format 4: what a reader knew of its keys.

It used to put a running mean in each gap of a number. That value becomes a fixed stand-in, so a
learner gets the rows that it got when it was saved, and its weights mean what they meant.
"""

import collections
import json
import re

import numpy as np

from egd._types import Arrays
from egd.storage.archive import Header
from egd.storage.format2.tables import holds_hashed

_KEYS = re.compile(r"(.*reader\.keys\.\d+\.)names")
_FIELDS = (
    *("key_size", "kind", "seen", "numbers", "texts", "filled"),
    *("usual", "least", "integers", "decimals", "length", "expected"),
)
_OLD_NUMBER, _OLD_DATE, _OLD_TEXT = 1, 2, 3
# The flags of format 4. Each old kind has one: none, number, date, text, codes and tokens.
_KINDS = 0, 1, 2, 8, 16 | 256, 32
_VECTOR, _KNOWN, _NUMERALS, _ALWAYS, _FILLED, _REQUIRED = 4, 128, 1024, 2048, 4096, 8192
_FIRST_GAP = 8.0  # the value that the feature for being missing had in a key's first gap


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    prefixes = [match[1] for name in arrays if (match := _KEYS.fullmatch(name))]
    for prefix in prefixes:
        old = {
            name.removeprefix(prefix): arrays.pop(name)
            for name in [*arrays]
            if name.startswith(prefix)
        }
        arrays[prefix + "facts"] = np.frombuffer(json.dumps(_facts(old)).encode(), np.uint8)
    if holds_hashed(header["settings"].get("features")):
        saved = (name for name in arrays if name.endswith("reader.dialect"))
        known = (prefix.partition("keys.")[0] + "dialect" for prefix in prefixes)
        name = next(saved, next(known, "reader.dialect"))
        arrays[name] = np.array([*arrays.get(name, (True, False)), True])
    return header, arrays


def _facts(old: Arrays) -> dict[str, object]:
    names, rows = old["names"].tobytes().split(b"\xff")[:-1], old["rows"].item()
    flags, lengths = collections.defaultdict[str, int](int), {}
    stand_ins = collections.defaultdict[str, dict[str, object]](dict)
    for name, *fields in zip(names, *(old[field].tolist() for field in _FIELDS), strict=True):
        own = dict(zip(_FIELDS, fields, strict=True))
        if own["kind"] not in range(len(_KINDS)) or own["key_size"] not in range(len(name) + 1):
            raise ValueError("its table of keys is not one that a learner could have made")
        key = name[: int(own["key_size"])].decode("utf-8", "surrogatepass")
        if own["kind"] in (_OLD_NUMBER, _OLD_DATE) or own["numbers"] > own["texts"]:
            stand_in = own["usual"], 1.0 if own["filled"] else _FIRST_GAP
            stand_ins[key][name.decode("utf-8", "surrogatepass")] = stand_in
            flags[key] |= _FILLED | _REQUIRED * bool(own["expected"] and own["least"] > 0)
        if own["key_size"] == len(name):  # and so it is no element of a vector
            flags[key] |= _KNOWN | (_VECTOR if own["length"] > 0 else _KINDS[int(own["kind"])])
            flags[key] |= _ALWAYS * bool(own["seen"] >= rows and own["expected"])
            if own["kind"] == _OLD_TEXT and own["integers"] and not own["decimals"]:
                flags[key] |= _NUMERALS
            if own["length"] > 0:
                lengths[key] = own["length"]
    return {"rows": rows, "flags": flags, "lengths": lengths, "stand_ins": stand_ins}
