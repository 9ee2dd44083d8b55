"""Pickles of older releases. Those of version 0.1 held private attributes and no format version.

Each function returns a state with the version that it turns out to have, ready to be migrated.
"""

from typing import Any

from egd._types import Settings
from egd.storage import format1
from egd.storage.format3 import updaters

_CODER_ATTRIBUTES = {
    *("_n_features", "_n_inputs", "_n_active", "_capacity", "_encoder", "_settings", "_tiling"),
    *("_pairs", "_hashers", "_parts", "_by_name", "_default_trace", "_flat", "_dimensions"),
    "_leaves",
}


def learner(state: Settings) -> Settings:
    if "format" in state:
        return state
    arrays = state["arrays"]
    # Without one of these, formats 1 and 2 hold the same.
    first = not arrays.keys().isdisjoint(("traces.records", "step.state", "rule.sums"))
    adaptive = "auto" if "step.shared.steps" in arrays else "fixed"
    method = "adagrad" if "step.pace.age" in arrays else adaptive
    return state | {"format": 1 if first else 2, "method": method}


def coder(kind: str, state: Settings) -> Settings:
    if kind == "TileCoder":
        saved = state["_settings"] | {
            "shifts": state["_tiling" if "_tiling" in state else "_encoder"][1]
        }
    elif kind == "Fourier":
        saved = dict(zip(("low", "high", "order"), state["_encoder"], strict=True))
    elif kind == "Hashed":
        saved = {"size": state["_n_features"], "interactions": state["_pairs"]}
    elif kind == "Stack":
        saved = {"parts": [part[:2] for part in state["_parts"]]}
    else:
        saved = state["_settings"]
    own = {name: item for name, item in state.items() if name not in _CODER_ATTRIBUTES}
    return {"format": 2, "settings": saved, "own": own}


def table(state: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the updater, shapes, ``per_weight``, order and arrays of a bare table of weights."""
    if len(state) == 4:
        state = *state[:3], "C", format1.rule(state[3])
    *layout, arrays = state[:5]
    if state[5:] < (4,):
        arrays = updaters.migrate(arrays | {"gradient_norm": arrays["norm"]})
    return *layout, arrays
