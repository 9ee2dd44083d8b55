"""From format 3 to format 4. Names are spelled out, since those of format 3 can never change."""

import copy

from egd._types import Arrays
from egd.storage.archive import Header
from egd.storage.format3 import bandit, control, inputs, supervised, td, updaters

_AGENTS = "Sarsa", "QLearning", "ExpectedSarsa", "ActorCritic"
_AREAS = {
    **dict.fromkeys(("LinearRegressor", "LinearClassifier", "Network"), (supervised,)),
    **dict.fromkeys(("TD", "Horde"), (td,)),
    **dict.fromkeys(_AGENTS, (td, control)),
    "Bandit": (bandit,),
    "Mixture": (),  # whose arrays are as they were
}


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Return a format 3 file's header and arrays in format 4. The arguments are not changed.

    Each area may edit the header and the dict that it is handed, but never writes to an array.
    The reader's arrays go last, since a learner's own migration may need what they knew of gaps.
    """
    header, arrays = copy.deepcopy(header), updaters.migrate(arrays)
    for area in (*_AREAS[header["learner"]], inputs):
        header, arrays = area.migrate(header, arrays)
    return header, arrays
