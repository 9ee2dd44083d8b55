"""One transition, for every reinforcement learner.

A learner passes None for the parts that it lacks, and Numba leaves their branches out.
"""

from typing import NamedTuple

import numpy as np

from egd._intrinsics import at, flush_denormals, prefetch, restore_denormals
from egd._jit import Status, inlined, kernel, reduction, spliced
from egd._types import Floats, Integers, Records
from egd.features.encoder import Encoder
from egd.features.reader import fill
from egd.features.rows import Rows
from egd.features.rows import row as row_of
from egd.rl import critic as critics
from egd.rl import horde_critic, policy_gradient
from egd.rl.critic import TERMINATED, Critic
from egd.rl.greedy import Greedy, bootstrap
from egd.rl.policy_gradient import Actor
from egd.rl.steps import auto, optimism
from egd.rl.traces.single import Row
from egd.updaters.rule import SIGNED

NO_ACTIONS = np.zeros((2, 1), np.int64)
_ROUNDING = 1e-6  # so that a state equals its copy in float32


@kernel
def transition(
    critic: Critic,
    greedy: Greedy | None,
    actor: Actor | None,
    row: Row,
    action: int,
    next_row: Row,
    next_action: int,
) -> Status:
    """Learn from the transition that the predictions' records describe.

    The caller has set ``reward``, ``ending``, ``given_gamma`` and ``rho`` in each, and finds the
    ``td_error`` there. A step that would overflow moves no weight, and clears the traces.
    """
    first, valued = critic.predictions[0], 0 if greedy is None else action
    rate, good = first.reward_rate, True
    critics.touch(critic, row, valued)
    if greedy is not None:
        bootstrap(greedy, critic, row, action, next_row, next_action)
    for p in range(len(critic.predictions)):
        now = critic.predictions[p]
        if greedy is None and now.ending != TERMINATED:
            now.next_value = critics.read(critic, next_row, p)
        good &= critics.find_error(now)
    if actor is not None:
        good = good and policy_gradient.prepare(actor, critic, row, action)
    good = good and critics.learn(critic, critic.eager, row, valued, next_row)
    for p in range(len(critic.predictions)):
        critics.finish(critic.predictions[p], good)
    if not good:
        return Status.STEP_OVERFLOWS
    if greedy is not None:
        _keep_optimistic(critic, row, action, rate)
    if actor is not None:
        policy_gradient.learn(actor, critic, row, rate)
    if first.states_to_watch:
        watch_features(critic.predictions, row, critic.n_features)
    return Status.OK


@spliced
def _keep_optimistic(critic: Critic, row: Row, action: int, rate_before: float) -> None:
    now, active = critic.predictions[0], len(row[0])
    if not now.auto or len(critic.rule.cells) == critic.n_features:  # or there is no choice
        return
    if now.average_reward:
        optimism.anchor(now, rate_before)
        return
    if not optimism.observe(now, now.ending == TERMINATED):
        return
    if critic.rule.kind > SIGNED or active < 2:  # the weights cannot be scaled, or are a table
        return
    least = most = now.value - now.initial_value
    for other in range(len(critic.rule.cells) // critic.n_features):
        if other != action:
            value = critics.read(critic, row, other) - now.initial_value
            least, most = min(least, value), max(most, value)
    dense = 2 * active > critic.n_features
    optimism.check(now, critic.gains, critic.traces, critic.rule, least, most, dense)


@inlined
def watch_features(predictions: Records, row: Row, n_features: int) -> None:
    """Notice a state so dense that replacing traces leave lambda without effect."""
    first, binary = predictions[0], True
    for k in range(len(row[1])):
        binary &= row[1][k] == 1.0
    first.states_to_watch -= 1.0
    first.replaces_all += len(row[1]) > 0.9 * n_features and not binary


@kernel
def watch_path(predictions: Records, row: Row, next_row: Row) -> None:
    """Notice a finished step that did not start where the last one ended, under live traces."""
    first, alive, marked = predictions[0], False, False
    if not first.watches_path:
        return
    for p in range(len(predictions)):
        alive |= predictions[p].decay != 0.0
        marked |= predictions[p].rho != 0.0
    total, size = _checksum(row)
    first.off_path += (
        alive and first.marked != 0.0 and abs(total - first.expected) > _ROUNDING * size
    )
    first.expected, first.marked = _checksum(next_row)[0], marked


@reduction
def _checksum(row: Row) -> tuple[float, float]:
    """Return a sum that nearly always differs between states, and the size of its terms."""
    total = size = 0.0
    for k in range(len(row[1])):
        term = row[1][k] * (row[0][k] + 1.0)
        total += term
        size += abs(term)
    return total, size


def learn_one(
    critic: Critic,
    greedy: Greedy | None,
    actor: Actor | None,
    encoder: Encoder,
    here: Rows,
    there: Rows,
    state: Floats,
    next_state: Floats,
    action: int,
    reward: float,
    next_action: int,
    ending: int,
    gamma: float,
    rho: float,
) -> tuple[int, float, bool]:
    """Return a step's `Status`, its TD error, and whether there is something to warn of."""
    now = critic.predictions[0]
    if not (fill(encoder, state, here) and fill(encoder, next_state, there)):
        return Status.BAD_INPUT.value, 0.0, False
    now.reward, now.ending, now.given_gamma, now.rho = reward, ending, gamma, rho
    length, next_length = here.bounds[1], there.bounds[1]
    row = here.indices[:length], here.values[:length]
    next_row = there.indices[:next_length], there.values[:next_length]
    mode = flush_denormals()
    status = transition(critic, greedy, actor, row, action, next_row, next_action)
    restore_denormals(mode)
    if status == Status.OK:
        watch_path(critic.predictions, row, next_row)
    return status.value, now.td_error, now.off_path + now.replaces_all > 0.0


class Transitions(NamedTuple):
    """Matrices with a row for each step and a column for each prediction, or one for all."""

    rewards: Floats
    gammas: Floats
    rhos: Floats
    endings: Integers  # int8
    actions: Integers  # for control, a row of actions and one of next actions


@inlined
def _entry(matrix: Floats | Integers, t: int, p: int) -> float:
    return matrix[at(min(t, matrix.shape[0] - 1)), at(min(p, matrix.shape[1] - 1))]


def learn_rows(
    predictions: Records,
    critic: Critic | None,
    horde: Critic | None,
    lanes: horde_critic.Lanes | None,
    greedy: Greedy | None,
    here: Rows,
    there: Rows,
    given: Transitions,
    predicts: bool,
    results: Floats,
    done: Integers,
) -> None:
    """Learn from a block of a batch, whose first row is number ``done``, until a step is refused.

    The ``predictions`` are those of the ``critic``, or of a ``horde`` with shared traces.
    """
    mode, length = flush_denormals(), len(here.bounds) - 1
    for t in range(length):
        n, row, next_row, status = done[0], row_of(here, t), row_of(there, t), Status.OK
        for p in range(len(predictions)):
            now = predictions[p]
            now.reward, now.given_gamma = given.rewards[n, p], _entry(given.gammas, n, p)
            now.rho, now.ending = _entry(given.rhos, n, p), _entry(given.endings, n, p)
        if horde is not None:
            status = horde_critic.transition(horde, lanes, row, next_row)  # type: ignore[arg-type]
            if status == Status.OK and predictions[0].states_to_watch:
                watch_features(predictions, row, horde.n_features)
        if critic is not None:
            if greedy is None and t + 2 < length:
                _prefetch(critic, row_of(there, t + 1)[0], row_of(there, t + 2)[0])
            column = at(min(n, given.actions.shape[1] - 1))
            action, next_action = given.actions[0, column], given.actions[1, column]
            status = transition(critic, greedy, None, row, action, next_row, next_action)
        if status != Status.OK:
            break
        watch_path(predictions, row, next_row)
        for p in range(len(predictions)):
            results[n, p] = predictions[p].value if predicts else predictions[p].td_error
        done[0] += 1
    restore_denormals(mode)


@inlined
def _prefetch(critic: Critic, near: Integers, far: Integers) -> None:
    """Hint that the features of two states come next."""
    for i in far:
        prefetch(critic.rule.cells, i)
        prefetch(critic.traces.slots, i)
    for i in near:  # by now their slots have arrived
        prefetch(critic.traces.entries, critic.traces.slots[at(i)] - 1)
    for i in near[: len(critic.gains)]:  # whose fields may straddle two cache lines
        prefetch(critic.gains, auto.WIDTH * i)
        prefetch(critic.gains, auto.WIDTH * (i + 1) - 1)
