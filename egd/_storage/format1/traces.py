"""The traces, and what a reinforcement learner carries from step to step."""

from typing import Any

import numpy as np

from egd._state import Arrays


def migrate(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    arrays = dict(arrays)
    fields = "scaled", "paid", "paid_error", "epochs"
    records = zip(fields, arrays.pop("traces.records").T, strict=True)
    names = "decay", "total", "total_error", "largest", "budget", "peak"
    clock = zip(names, arrays.pop("traces.clock")[:, None], strict=True)
    carried = {
        "continues": np.full(1, float(arrays["traces.owners"].size > 0)),
        "gamma": arrays.pop("last_gamma"),
        "next_value": arrays["old_values"][:1],
    }
    for name in ("follow_on", "reward_rate", "rate_weight", "step_size"):
        carried[name] = np.zeros(1)
    arrays |= {f"traces.records.{name}": column for name, column in records}
    arrays |= {f"traces.clock.{name}": number for name, number in clock}
    arrays |= {f"carried.{name}": number for name, number in carried.items()}
    return header, arrays
