"""Format 3 to format 4: an agent can explore by itself, and `train` can seed it."""

import numpy as np

from egd._types import Arrays
from egd.storage.archive import Header


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """The settings already hold the epsilon, lambda and traces that the agent goes on with."""
    arrays["unseeded_rng"] = ~arrays["rng"]  # which says that it has drawn
    if header["learner"] != "ActorCritic":
        arrays |= {"exploring_steps": np.zeros(1), "has_acted": np.zeros(1)}
    elif "single" in (actions := header["settings"]["actions"]):
        actions["dtype"] = "float32" if actions.pop("single") else "float64"
    return header, arrays
