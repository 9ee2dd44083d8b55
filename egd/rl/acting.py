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
from egd.rl import policy_gradient
from egd.rl.actions import Action, Actions, ContinuousActions, NumberedActions, joined
from egd.rl.critic import Critic
from egd.rl.greedy import AUTO, Greedy
from egd.rl.learner import CriticLearner
from egd.rl.policy_gradient import Actor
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

    def act(self, state: Input, mask: ArrayLike | None = None, *, explore: bool = True) -> Action:
        """Choose an action. Ties are broken uniformly.

        Parameters
        ----------
        state
            The current state.
        mask : array_like of bool, optional
            Which numbered actions are allowed. For ``MultiDiscrete``, give a mask for each
            dimension, in a tuple or end to end.
        explore : bool
            If false, take the best action. That of an `ActorCritic` is its most likely one.

        Returns
        -------
        int or ndarray
            The action. A continuous one is clipped to the bounds, and has their type.
        """
        return self._act(self._rng, explore, state, mask)

    def _act(
        self, rng: Integers, explore: bool, state: Input, mask: ArrayLike | None = None
    ) -> Action:
        if type(explore) is not bool:
            explore = _checks.flag(explore, "explore")
        reader, actions = self._reader, self._actions
        with self._lock if mask is None else self._masked(mask, "mask"):
            x = reader.prepare(state, "state", 0)
            status, index = self._choose_one(
                self._critic, self._greedy, self._actor, reader.encoder, reader.buffers[0],
                x, explore, rng,
            )  # fmt: skip
            if status:
                if status == Status.BAD_INPUT:
                    reader.check(x, "state")
                raise self._overflowed("state")
            if isinstance(actions, NumberedActions):
                return index + actions.start
            return actions.shaped(self._actor.policy.action)  # type: ignore[union-attr]

    @functools.cached_property
    def _choose_one(self) -> Callable[..., tuple[int, int]]:
        reader = self._reader
        parts = self._critic, self._greedy, self._actor, reader.encoder, reader.buffers[0]
        return bind(_choose_one, *parts, FILLED, True, self._rng)

    @contextlib.contextmanager
    def _masked(self, mask: ArrayLike, name: str, may_be_empty: bool = False) -> Iterator[None]:
        """Hold the lock and allow only the actions of a mask, until the block ends."""
        if isinstance(self._actions, ContinuousActions):
            raise ValueError(f"{name} is for numbered actions, not those within {self._actions}")
        array = _checks.real_array(joined(mask), name)
        if array.shape != self._allowed.shape:
            raise ValueError(f"{name} must have shape {self._allowed.shape}, got {array.shape}")
        flags, start = array.tolist(), 0
        if others := set(flags) - {0, 1}:
            raise ValueError(f"{name} must hold True or False, got {others.pop()}")
        for count in self._actions.counts:
            if not (may_be_empty or any(flags[start : start + count])):
                raise ValueError(f"{name} must allow at least one action, got {flags}")
            start += count
        with self._lock:
            try:
                self._allowed[:] = array if any(flags) else 1.0
                yield
            finally:
                self._allowed[:] = 1.0

    def _start_stream(self, seed: Seed) -> None:
        self._rng, self._seed = _random.stream(seed), _random.plain(seed)
        self._unseeded_rng = self._rng.copy() if seed is None else ~self._rng

    def _adopt_seed(self, seed: int) -> None:
        """Draw as if built with ``seed``, unless one was given or a draw has been made."""
        with self._lock:
            if self._rng == self._unseeded_rng:
                self._rng[:] = _random.stream(seed)

    def _parts(self) -> _state.Parts:
        return {**super()._parts(), "rng": self._rng, "unseeded_rng": self._unseeded_rng}


def number_or_auto(value: object, name: str, most: float = np.inf) -> float:
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} must be a number or 'auto', got {value!r}")
    return AUTO if isinstance(value, str) else _checks.number(value, name, 0, most)


@inlined
def choose(
    critic: Critic,
    greedy: Greedy | None,
    actor: Actor | None,
    row: Row,
    explore: bool,
    rng: Integers,
) -> tuple[int, int]:
    """Return a `Status` and an action. A learner that has neither policy takes action 0."""
    finite, action = True, 0
    if greedy is not None:
        finite, action = greedies.choose(greedy, critic, row, explore, rng)
    if actor is not None:
        finite, action = policy_gradient.choose(actor, row, explore, rng)
    return Status.OK.value if finite else Status.PREDICTION_OVERFLOWS.value, action


def _choose_one(
    critic: Critic,
    greedy: Greedy | None,
    actor: Actor | None,
    encoder: Encoder,
    buffer: Rows,
    state: Floats,
    explore: bool,
    rng: Integers,
) -> tuple[int, int]:
    """Like `choose`, for a state that the reader has prepared."""
    if not fill(encoder, state, buffer):
        return Status.BAD_INPUT.value, 0
    row = buffer.indices[: buffer.bounds[1]], buffer.values[: buffer.bounds[1]]
    return choose(critic, greedy, actor, row, explore, rng)
