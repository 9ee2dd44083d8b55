"""The warnings for input that a learner cannot learn from, or that is not what it has learned."""

import re
from collections.abc import Collection

from egd.features.hashed.entries import CATEGORY, DATE, ELEMENT, NUMBER, TEXT, TOKEN, WORDY
from egd.features.hashed.novelty import FEWEST_VALUES, Novelty
from egd.features.hashed.schema import ALWAYS, CODES, KNOWN, Schema
from egd.features.names import warn

REVIEW_ROWS = 250  # between two reviews of single rows; and before a setting's key is missed
_NEARLY_ALL = 0.9
_POPULATION = 10_000  # identifiers are all new at first, but fewer than this soon repeat
_MOST_WARNINGS = 50
_DECIMAL = re.compile(r"-?\d*\.\d+")  # whole numbers may be codes
_FORMS = {NUMBER: "numbers", DATE: "dates", TEXT: "text", CATEGORY: "text", TOKEN: "tokens"}


def compare_form(schema: Schema, key: str, kind: int, length: int, where: str) -> None:
    """Warn of a value whose key was learned in another form."""
    flags = schema.flags.get(key, 0)
    was = [form for own, form in _FORMS.items() if flags & own]
    was += [f"a vector of length {schema.lengths.get(key)}"] if flags & ELEMENT else []
    now = _FORMS.get(kind, f"a vector of length {length}")
    if kind and was and now not in was and not (kind & WORDY and flags & WORDY):
        _warn_once(
            schema,
            (key, "form"),
            f"{key!r} was learned as {was[0]}, but {where} has {now} under it. Give its values one "
            f"form, with None for a gap, or, if they are codes, use {_as('categorical', key)}",
        )


def compare_keys(schema: Schema, keys: Collection[str], where: str, is_frame: bool) -> bool:
    """Say whether input lacks a key of every row so far. Warn of that in a frame, or if renamed."""
    lacking = sorted(key for key in schema.expected.difference(keys) if schema.flags[key] & ALWAYS)
    new = sorted(key for key in keys if not schema.flags.get(key, 0) & KNOWN) if lacking else []
    spelled = {_loose(key): key for key in new}
    renamed = [(key, spelled[_loose(key)]) for key in lacking if _loose(key) in spelled]
    if not renamed and new:
        # Keys come and go in counts of words and in a numbered series, but not in a fixed layout.
        is_fixed = len(schema.expected) == len(schema.flags) and schema.rows >= FEWEST_VALUES
        is_numbered = re.sub(r"\d", "", lacking[0]) == re.sub(r"\d", "", new[0])
        if is_frame or (is_fixed and len(new) < len(keys) and not is_numbered):
            renamed = [(lacking[0], new[0])]
    if renamed or (lacking and is_frame):
        key, has = (renamed[0][0], f" and has {renamed[0][1]!r}") if renamed else (lacking[0], "")
        _warn_once(
            schema,
            ("", "keys"),
            f"the names in {where} differ from those learned from: it lacks {key!r}{has}. Rename "
            f"its keys, or give {key!r} as None to say that it is missing",
        )
    return bool(lacking)


def compare_shards(ours: Schema, theirs: Schema) -> None:
    for key, flags in theirs.flags.items():
        own = ours.flags.get(key, 0)
        if (own & NUMBER and flags & WORDY) or (own & WORDY and flags & NUMBER):
            found = f"{key!r} was numbers to some of the learners, and text to others"
            _warn_once(ours, (key, "form"), f"{found}. Train them with {_as('categorical', key)}")


def review_learned(schema: Schema, is_frame: bool = False) -> None:
    """Warn of what the rows learned so far show. After a frame, no key is still to come."""
    for setting in ("interactions", "categorical", "text"):
        for key in schema.settings[setting] if is_frame or schema.rows >= REVIEW_ROWS else ():
            if not schema.flags.get(key, 0) & KNOWN:
                _warn_once(
                    schema,
                    (key, "setting"),
                    f"the coder's {setting} names {key!r}, which none of the rows so far has had. "
                    "Spell it as the rows do, or leave it out",
                )
    for key, (new, repeats, _) in schema.novelty.counts().items():
        chance = (new + repeats) ** 2 / (2 * _POPULATION)  # the repeats among such identifiers
        few = min(chance - chance**0.5, (1 - _NEARLY_ALL) * (new + repeats))
        if schema.flags.get(key, 0) & CODES or new < FEWEST_VALUES:
            continue
        codes = f"use {_as('categorical', key)}"
        if repeats < few:
            cure = (
                "so they teach it nothing. Convert numbers and dates from text, split sentences "
                f"with {_as('text', key)}, or, if they are identifiers that will repeat, {codes}"
            )
            _warn_of_novelty(schema, key, schema.novelty, cure)
        elif decimals := [*filter(_DECIMAL.fullmatch, schema.novelty.examples(key))]:
            found = f"{key!r} holds numbers as text, such as {decimals[0]!r}"
            _warn_once(schema, (key, "novelty"), f"{found}. Convert them, or, for codes, {codes}")


def review_predicted(schema: Schema, met: Novelty, name: str) -> None:
    """Warn of the text columns whose values had settled, and are nearly all new in a batch."""
    learned = schema.novelty.counts()
    for key, (new, repeats, _) in met.counts().items():
        distinct, known, last_wave = learned[key]
        had_settled = known >= max(distinct, FEWEST_VALUES) and 2 * last_wave < distinct + known
        if had_settled and new >= _NEARLY_ALL * max(new + repeats, FEWEST_VALUES):
            cure = (
                f"so it ignores them in {name}. Spell them as they were learned, with the same "
                "case, spaces and leading zeros"
            )
            _warn_of_novelty(schema, key, met, cure)


def _warn_of_novelty(schema: Schema, key: str, met: Novelty, cure: str) -> None:
    if len(values := met.examples(key)) == 2:
        found = f"nearly all the values of {key!r}, such as {values[0]!r} and {values[1]!r}"
        _warn_once(schema, (key, "novelty"), f"{found}, are new to the model, {cure}")


def _warn_once(schema: Schema, topic: tuple[str, str], message: str) -> None:
    if topic not in schema.warned and len(schema.warned) < _MOST_WARNINGS:
        schema.warned.add(topic)
        warn(message)


def _as(setting: str, key: str) -> str:
    return f"{setting}=[{key!r}] in the coder"


def _loose(key: str) -> str:
    return re.sub(r"[\W_]", "", key.casefold())
