"""Format 3 to format 4: the critic and the traces of every reinforcement learner."""

import numpy as np

from egd._types import Arrays
from egd.storage.archive import Header

_ANCHOR = {"last_rate": 1e300, "start_rate": 0.0, "start_value": 0.0}
_RENAMED = {  # the starts of names, of which the first that fits counts
    "carried.gamma": "carried.last_gamma",
    "carried.next_value": "carried.last_next_value",
    "step.gains.weights.": "auto.gains.",
    "step.optimism.state.steps": "auto.reviews",
    **{
        f"step.{part}.state.": "auto."
        for part in ("sizes", "magnitude", "gains", "shared", "optimism")
    },
    "traces.bounds": "traces.largest",
    "traces.clock.moment": "traces.clock.now",
}


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    count = len(arrays["carried.continues"])
    arrays["given_trace"] = np.ones(1, bool)  # so it goes on with the traces that it had
    if header["learner"] == "TD":
        del arrays["old_values"]
    if count == 1:  # TDRC, and a horde of one, repeated the magnitude for each weight
        arrays["rule.magnitudes"] = arrays["rule.magnitudes"][:1]
    for name, fresh in _ANCHOR.items():  # an actor had one of its own, in place of the critic's
        saved = arrays.pop(f"step.anchor.state.{name}", np.full(1, fresh))
        arrays[f"carried.{name}"] = arrays.pop(f"actor.anchor.state.{name}", saved).repeat(count)
    for name in [name for name in arrays if name.startswith("step.optimism.")]:
        arrays[name] = arrays[name].repeat(count)
    for name in [name for name in arrays if name.startswith("step.gains.weights.")]:
        arrays[name] = arrays[name].reshape(-1, count if "traces.moments" in arrays else 1)
    if "traces.moments" in arrays:
        arrays["traces.traces"] = arrays["traces.traces"].reshape(-1, count)
    elif "traces.traces" in arrays:
        arrays |= _lazy(arrays.pop("traces.traces"), count)
    for prefix in "traces", "actor.traces":
        if f"{prefix}.clock.total" in arrays:
            _rename(arrays, {f"{prefix}.records.": f"{prefix}.entries."})
            _rename(arrays, {f"{prefix}.clock.": f"{prefix}.clocks."})
            owners = np.clip(arrays[f"{prefix}.owners"], -1, 2**31 - 1)  # a damaged one stays so
            arrays[f"{prefix}.owners"] = owners.astype(np.int32)
    _rename(arrays, _RENAMED)
    return header, arrays


def _lazy(traces: np.ndarray, count: int) -> Arrays:
    """Return a trace for every weight as lazy traces, which owe nothing."""
    owners = np.flatnonzero(traces)
    entries = {"scaled": traces[owners], "epochs": 1.0, "paid": 0.0, "paid_error": 0.0}
    clock = {"decay": 1.0, "largest": np.abs(traces).reshape(count, -1).max(axis=1)}
    clock |= dict.fromkeys(("total", "total_error", "budget", "peak"), 0.0)
    return (
        {"traces.owners": owners}
        | {f"traces.records.{name}": np.full(len(owners), x) for name, x in entries.items()}
        | {f"traces.clock.{name}": np.full(count, x) for name, x in clock.items()}
    )


def _rename(arrays: Arrays, starts: dict[str, str]) -> None:
    for name in list(arrays):
        old = next((start for start in starts if name.startswith(start)), None)
        if old:
            arrays[starts[old] + name.removeprefix(old)] = arrays.pop(name)
