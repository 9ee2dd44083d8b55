"""What the learners that choose their own actions share: the choice, masks and a random stream."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _random, _state
from egd._arguments import argument
from egd._jit import Status, bind, inlined
from egd._types import Floats, Input, Integers, Seed
from egd.features.encoder import Encoder
from egd.features.reader import FILLED, fill
from egd.features.rows import Rows
from egd.rl import greedy as greedies
from egd.rl import policies, policy_gradient
from egd.rl.actions import Action, Actions, NumberedActions
from egd.rl.critic import Critic
from egd.rl.greedy import UNKNOWN, Greedy
from egd.rl.learner import CriticLearner
from egd.rl.policy_gradient import AUTO, Actor
from egd.rl.traces.single import Row


class ActingLearner(CriticLearner):
    """Base of `Sarsa`, its kin and `ActorCritic`."""

    _positional = 3
    _actions: Actions
    _allowed: Floats  # 1 for each action or output, except during a call with a mask
    _seed: int | None
    _rng: Integers
    _unseeded_rng: Integers  # equals that until it is seeded or drawn from

    seed = argument("seed", "The seed that was given, if it was an integer.")

    def _start_stream(self, seed: Seed) -> None:
        self._rng, self._seed = _random.stream(seed), _random.plain(seed)
        self._unseeded_rng = self._rng.copy() if seed is None else ~self._rng

    def _adopt_seed(self, seed: int) -> None:
        """Draw as if built with ``seed``, unless one was given or a draw has been made."""
        with self._lock:
            if self._rng == self._unseeded_rng:
                self._rng[:] = _random.stream(seed)

    def _act(
        self, state: Input, mask: ArrayLike | None = None, *, explore: bool, rng: Integers
    ) -> Action:
        """Do what ``act`` does, with any random stream."""
        actions = self._actions
        if isinstance(actions, NumberedActions):
            return self._choose(state, mask, explore, rng) + actions.start
        with self._lock:
            self._choose(state, mask, explore, rng)
            return actions.shaped(self._actor.policy.action)  # type: ignore[union-attr]

    def _choose(self, state: Input, mask: ArrayLike | None, explore: bool, rng: Integers) -> int:
        """Return the place of a numbered action. An actor's policy holds the whole action."""
        if mask is not None:
            with self._masked(mask, "mask"):
                return self._choose(state, None, explore, rng)
        if type(explore) is not bool:
            explore = _checks.flag(explore, "explore")
        reader = self._reader
        with self._lock:
            x = reader.prepare(state, "state", 0)
            status, index = self._choose_one(
                self._critic, self._greedy, self._actor, reader.encoder, reader.buffers[0],
                x, explore, rng,
            )  # fmt: skip
        if not status:
            return index
        if status == Status.BAD_INPUT:
            reader.check(x, "state")
        raise self._overflowed("state")

    @functools.cached_property
    def _choose_one(self) -> Callable[..., tuple[int, int]]:
        reader = self._reader
        parts = self._critic, self._greedy, self._actor, reader.encoder, reader.buffers[0]
        return bind(choose_one, *parts, FILLED, True, self._rng)

    @contextlib.contextmanager
    def _masked(self, mask: ArrayLike, name: str, may_be_empty: bool = False) -> Iterator[None]:
        """Hold the lock and allow only the actions of a mask, until the block ends."""
        array = self._checked_mask(mask, name)
        if not (allows_any := array.any()) and not may_be_empty:
            raise ValueError(f"{name} must allow at least one action, got {array.tolist()}")
        with self._lock:
            try:
                self._allowed[:] = array if allows_any else 1.0
                yield
            finally:
                self._allowed[:] = 1.0

    def _checked_mask(self, mask: ArrayLike, name: str) -> Integers:
        array = _checks.real_array(mask, name)
        if array.shape != self._allowed.shape:
            raise ValueError(f"{name} must have shape {self._allowed.shape}, got {array.shape}")
        if others := set(array.tolist()) - {0, 1}:
            raise ValueError(f"{name} must hold True or False, got {others.pop()}")
        return array

    def _parts(self) -> _state.Parts:
        return {**super()._parts(), "rng": self._rng, "unseeded_rng": self._unseeded_rng}


@inlined
def choose(
    critic: Critic,
    greedy: Greedy | None,
    actor: Actor | None,
    row: Row,
    explore: bool,
    rng: Integers,
) -> tuple[Status, int]:
    """Choose an action in a state. A learner that has neither policy takes action 0."""
    if greedy is not None:
        if not greedies.appraise(greedy.options, critic, row, np.int64(UNKNOWN)):
            return Status.PREDICTION_OVERFLOWS, 0
        epsilon = greedies.current_epsilon(greedy.state[0], critic.predictions[0])
        return Status.OK, greedies.draw(greedy.options, epsilon if explore else 0.0, rng)
    if actor is not None:
        if not policy_gradient.read(actor, row):
            return Status.PREDICTION_OVERFLOWS, 0
        policies.draw(actor.policy, actor.state[0].step_size == AUTO, explore, rng)
        return Status.OK, 0 if actor.policy.is_gaussian else int(actor.policy.action[0])
    return Status.OK, 0


def choose_one(
    critic: Critic,
    greedy: Greedy | None,
    actor: Actor | None,
    encoder: Encoder,
    buffer: Rows,
    state: Floats,
    explore: bool,
    rng: Integers,
) -> tuple[int, int]:
    """Return a `Status`, and the action for a state that the reader has prepared."""
    if not fill(encoder, state, buffer):
        return Status.BAD_INPUT.value, 0
    row = buffer.indices[: buffer.bounds[1]], buffer.values[: buffer.bounds[1]]
    status, action = choose(critic, greedy, actor, row, explore, rng)
    return status.value, action
