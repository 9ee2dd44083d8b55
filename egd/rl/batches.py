"""``learn_many``, for `TD`, `Horde` and the control learners."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from egd import _checks
from egd._intrinsics import flush_denormals, restore_denormals
from egd._jit import kernel
from egd._compile.parcel import Parcel, opened
from egd.features.rows import SparseRows
from egd._pacing import blocks, counting
from egd.rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, TRUNCATED, Critic
from egd.rl.learner import CriticLearner


class Transitions(NamedTuple):
    """Matrices with a row for each step and a column for each prediction, or one for all."""

    rewards: np.ndarray
    gammas: np.ndarray
    rhos: np.ndarray
    endings: np.ndarray


def learn_many(
    learner: CriticLearner,
    states: Any,
    rewards: tuple[str, Any],
    next_states: Any,
    given: dict[str, Any],
    output: str = "error",
    read_actions: Callable[[np.ndarray], np.ndarray] | None = None,
) -> np.ndarray:
    """Learn from a batch. ``given`` has ``terminated``, ``truncated``, ``gamma`` and ``rho``.

    For control, ``read_actions`` turns the rows' endings into their actions and next actions.
    """
    _checks.choice(output, "output", ("error", "prediction"))
    reader, count = learner._reader, len(learner._critic.now)
    name, signals = rewards
    with counting() as done, learner._lock:
        here = reader.batch_to_learn(states, "states")
        here.check()
        shape = (here.length,) if read_actions else (here.length, *learner._table.shapes[0][:-1])
        endings = _endings(
            _flags(given["terminated"], "terminated", shape),
            _flags(given["truncated"], "truncated", shape),
        )
        ended = (endings == TERMINATED).all(axis=1) | np.zeros(here.length, bool)
        there = reader.next_batch(states, next_states, ended, here)
        _checks.same_length("next_states", there.length, here.length)
        gammas = np.full((1, 1), OWN_GAMMA)
        if given.get("gamma") is not None:
            gammas = learner._undiscounted(_matrix(given["gamma"], "gamma", shape, 1.0))
        rhos = np.ones((1, 1))
        if given.get("rho") is not None:
            rhos = _matrix(given["rho"], "rho", shape, np.inf)
        aligned = reader.target_names.align_batch(signals, name) if count > 1 else signals
        transitions = Transitions(_checks.per_row(aligned, name, *shape), gammas, rhos, endings)
        task: tuple[Callable[..., None], Any] = _learn_states, output == "prediction"
        if read_actions:
            task = _learn_actions, read_actions(np.broadcast_to(endings[:, 0], shape))

        results = np.empty((here.length, count))
        try:
            for start, stop in blocks(here.length, min(here.block, there.block), done):
                rows = here.sparse(start, stop), there.sparse(start, stop)
                for t in range(min(stop - start, learner._unwatched) if start == 0 else 0):
                    learner._watch(rows[0].row(t).values)
                try:
                    learner._kernels.run_block(*task, *rows, transitions, results, done)
                except Exception:  # from a user's updater, as in `learn`
                    learner.reset_traces()
                    raise
                if done.item() < stop:
                    raise learner._diverged(f" for row {done.item()}")
        finally:
            if done.item():
                reader.remember_rows(states, here, done.item())
                reader.target_names.remember(signals)
        learner._critic.path.warn()
    return results


def actions_of(value: Any, name: str, count: int, needed: np.ndarray) -> np.ndarray:
    """Return an action for each row. Where it is not ``needed``, anything is read as -1."""
    if value is None:
        if needed.any():
            raise TypeError(
                f"{name} must be given, since row {needed.argmax()} needs it: only ExpectedSarsa, "
                "and QLearning with lam=0, learn without the action that was taken next"
            )
        return np.full(len(needed), -1)
    array = np.asarray(value)
    if array.shape != needed.shape:
        raise ValueError(f"{name} must have shape {needed.shape}, got {array.shape}")
    used = array[needed]
    actions = np.full(len(needed), -1.0)
    actions[needed] = _checks.real_array(used.tolist() if used.dtype == object else used, name)
    fractional = actions != np.floor(actions)
    if fractional.any():
        row = fractional.argmax()
        raise TypeError(f"{name} must be integers, got {actions[row]} in row {row}")
    outside = needed & ((actions < 0) | (actions >= count))
    if outside.any():
        row = outside.argmax()
        raise IndexError(f"{name} must be in [0, {count}), got {actions[row]:g} in row {row}")
    return actions.astype(np.int64)


def _matrix(value: Any, name: str, shape: tuple[int, ...], high: float) -> np.ndarray:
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


def _flags(value: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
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


def _endings(terminated: np.ndarray, truncated: np.ndarray) -> np.ndarray:
    endings = np.where(terminated, TERMINATED, np.where(truncated, TRUNCATED, CONTINUING))
    return endings.astype(np.int8, order="C")


@kernel
def _entry(matrix: np.ndarray, row: int, p: int) -> Any:
    return matrix[min(row, matrix.shape[0] - 1), min(p, matrix.shape[1] - 1)]


def _learn_states(
    learner: Parcel,
    predicts: bool,
    here: SparseRows,
    there: SparseRows,
    given: Transitions,
    results: np.ndarray,
    done: np.ndarray,
) -> None:
    critic: Critic = opened(learner).critic
    mode = flush_denormals()
    for t in range(here.n_rows()):
        if t + 2 < here.n_rows():
            critic.traces.prefetch(critic.rule, there.row(t + 1), there.row(t + 2))
            for feature in there.row(t + 1).indices:
                critic.step.prefetch(critic.traces.position(feature, 0))
        n, row, next_row = done[0], here.row(t), there.row(t)
        for p in range(critic.traces.n_predictions()):
            now = critic.now[p]
            now.reward, now.gamma = given.rewards[n, p], _entry(given.gammas, n, p)
            now.rho, now.ending = _entry(given.rhos, n, p), _entry(given.endings, n, p)
        if not critic.learn_state_values(row, next_row):
            break
        critic.path.follow(row, next_row, critic.now)
        for p in range(critic.traces.n_predictions()):
            results[n, p] = critic.values[p] if predicts else critic.now[p].td_error
        done[0] += 1
    restore_denormals(mode)


def _learn_actions(
    learner: Parcel,
    actions: np.ndarray,
    here: SparseRows,
    there: SparseRows,
    given: Transitions,
    results: np.ndarray,
    done: np.ndarray,
) -> None:
    agent, mode = opened(learner), flush_denormals()
    for t in range(here.n_rows()):
        n, row, next_row = done[0], here.row(t), there.row(t)
        reward, ending = given.rewards[n, 0], int(_entry(given.endings, n, 0))
        results[n, 0] = agent.transition(
            row, actions[0, n], reward, next_row, actions[1, n], ending, OWN_GAMMA, 1.0
        )
        if results[n, 0] != results[n, 0]:
            break
        agent.critic.path.follow(row, next_row, agent.critic.now)
        done[0] += 1
    restore_denormals(mode)
