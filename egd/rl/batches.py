"""``learn_many``, for `TD`, `Horde` and the control learners."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._pacing import blocks, counting
from egd._types import Flags, Floats, Inputs, Integers
from egd.features.names import check_index
from egd.rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, TRUNCATED
from egd.rl.learner import CriticLearner
from egd.rl.transition import NO_ACTIONS, Transitions


def learn_many(
    learner: CriticLearner,
    states: Inputs,
    rewards: tuple[str, ArrayLike],
    next_states: Inputs,
    given: dict[str, ArrayLike | None],
    output: str = "error",
    read_actions: Callable[[Integers], Integers] | None = None,
) -> Floats:
    """Learn from a batch. ``given`` has ``terminated``, ``truncated``, ``gamma`` and ``rho``.

    For control, ``read_actions`` turns the rows' endings into their actions and next actions.
    """
    _checks.choice(output, "output", ("error", "prediction"))
    reader, count = learner._reader, len(learner._critic.predictions)
    name, signals = rewards
    check_index(states, **{name: signals}, **given)
    with counting() as done, learner._lock:
        here = reader.batch_to_learn(states, "states")
        here.check()
        shape = (here.length,) if read_actions else (here.length, *learner._table.shapes[0][:-1])
        endings = endings_of(
            _flags(given["terminated"], "terminated", shape),
            _flags(given["truncated"], "truncated", shape),
        )
        ended = (endings == TERMINATED).all(axis=1) | np.zeros(here.length, bool)
        there = reader.next_batch(states, next_states, ended, here)
        _checks.same_length("next_states", there.length, here.length)
        gammas = np.full((1, 1), OWN_GAMMA)
        if (gamma := given.get("gamma")) is not None:
            gammas = learner._undiscounted(_matrix(gamma, "gamma", shape, 1.0))
        rhos = np.ones((1, 1))
        if (rho := given.get("rho")) is not None:
            rhos = _matrix(rho, "rho", shape, np.inf)
        aligned = reader.target_names.align_batch(signals, name) if count > 1 else signals
        checked = _checks.per_row(aligned, name, *shape)
        actions = (
            read_actions(np.broadcast_to(endings[:, 0], shape)) if read_actions else NO_ACTIONS
        )
        transitions = Transitions(checked, gammas, rhos, endings, actions)

        results = np.empty((here.length, count))
        try:
            for start, stop in blocks(here.length, min(here.block, there.block), done):
                rows = here.sparse(start, stop), there.sparse(start, stop)
                learner._learn_rows(*rows, transitions, output == "prediction", results, done)
                if done.item() < stop:
                    raise learner._diverged(f" for row {done.item()}")
        finally:
            if done.item():
                reader.remember_rows(states, here, done.item())
                reader.target_names.remember(signals)
        learner._warn()
    return results


def _matrix(value: ArrayLike, name: str, shape: tuple[int, ...], high: float) -> Floats:
    """Return numbers in ``[0, high]`` as a matrix. ``shape`` is that of the rewards."""
    rows, count, is_horde = shape[0], (*shape, 1)[1], len(shape) > 1
    array = _checks.real_array(value, name, batch=True)
    if array.ndim == 1 and is_horde and len(array) == count:
        if rows != count:
            array = array[None]
        elif name == "gamma" and len(np.unique(array)) > 1:
            raise ValueError(
                f"gamma could be one for each row or for each prediction: give it the shape "
                f"({rows}, 1) or (1, {count})"
            )
    if array.ndim == 0 or (is_horde and array.shape == (1, count)):
        array = _checks.floats(array, name).reshape(1, -1)
    else:
        array = _checks.per_row(array, name, rows, 1 if array.shape[1:] in ((), (1,)) else count)
    if array.size and not 0 <= array.min() <= array.max() <= high:
        row, p = np.argwhere((array < 0) | (array > high))[0]
        wanted = "at least 0" if high == np.inf else "in [0, 1]"
        raise ValueError(f"{name} must be {wanted}, got {array[row, p]} in row {row}")
    return array


def _flags(value: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Flags:
    if value is None:
        return np.zeros((1, 1), bool)
    array = _checks.real_array(value, name, batch=True)
    if array.dtype == bool and array.shape == shape[:1]:
        return array[:, None]
    odd = np.argwhere(np.atleast_1d((array != 0) & (array != 1)))
    if odd.size:
        found = np.atleast_1d(array)[tuple(odd[0])]
        raise ValueError(f"{name} must be True or False, got {found} in row {odd[0, 0]}")
    return _matrix(array, name, shape, 1.0) == 1


def endings_of(terminated: Flags, truncated: Flags) -> Integers:
    endings = np.where(terminated, TERMINATED, np.where(truncated, TRUNCATED, CONTINUING))
    return endings.astype(np.int8, order="C")
