"""The two ways to run the episode loop. One seed gives one history on either."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from egd import _checks
from egd._jit import bind
from egd.features.rows import RowBuffer
from egd.rl.borrowing import layers
from egd.rl.compiled_env import RESET, CompiledEnv
from egd.rl.critic import CONTINUING, TERMINATED, TRUNCATED
from egd.rl.episodes import (
    BAD_REWARD,
    BAD_STATE,
    CUT_OFF,
    FINE,
    ByNumber,
    ByVector,
    Plan,
    Position,
    play,
)
from egd.rl.history import Log
from egd.rl.learner import CriticLearner
from egd.rl.observations import Snapshot, kept

_SEQUENCES = (tuple, list)
_NO_STATE = object()  # what comes before an episode's first


class CompiledDriver:
    """Runs the loop as one kernel, on a `CompiledEnv`."""

    def __init__(self, learner: Any, env: CompiledEnv, plan: Plan, seed: int | None) -> None:
        self.learner, self.env, self.plan = learner, env, plan
        reader = learner._reader
        if not reader.takes(len(env._state)):
            raise ValueError(
                f"the learner's features take states of length {reader.n_inputs}, "
                f"but the states of env have length {len(env._state)}"
            )
        env._refresh()
        env._reseed(seed)
        env._running = False
        self.functions = env._functions
        capacity = max(len(reader.buffers[0].indices), reader.n_inputs)
        self.rows = RowBuffer.of(capacity), RowBuffer.of(capacity)
        self.actions: ByNumber | ByVector
        if env._continuous:
            chosen = learner._actor.policy.action
            self.actions = ByVector(chosen, chosen.copy())
        else:
            self.actions = ByNumber(env.n_actions > 1)

    @staticmethod
    def can_run(learner: CriticLearner, env: Any) -> bool:
        """Say whether nothing that the kernel would bypass has been overridden."""
        if not isinstance(env, CompiledEnv) or not learner._reader.n_inputs:
            return False
        compiled = isinstance(learner._table.rule, tuple)
        return compiled and _are_built_in(env, "reset", "step") and _is_plain(learner)

    def advance(self, position: Position, log: Log, entries: int, budget: int) -> Position:
        learner, env, plan = self.learner, self.env, self.plan
        with learner._lock:
            agent = None
            while agent is not learner._agent:  # a signal handler may change it while it compiles
                agent = learner._agent
                arguments = (
                    *(env._state, env._rng, learner._reader.encoder, self.rows, agent),
                    *(
                        self.actions,
                        _exploration(learner, plan),
                        plan,
                        position,
                        log,
                        entries,
                        budget,
                    ),
                )
                kernel: Any = bind(play, RESET, env._step_type, *arguments, release_gil=True)
            outcome, fields = kernel(*self.functions, *arguments)
            position = Position(*fields)
            if outcome == BAD_STATE:
                learner._reader.read(env._state, "the state from env")
            if outcome == FINE and plan.learning:
                learner._watch(self.rows[position.side].held().values)
        if outcome == BAD_REWARD:
            raise ValueError("the reward from env must be finite, got NaN or infinity")
        if outcome != FINE:
            raise learner._diverged()
        return position


class PythonDriver:
    """Runs the loop as Python, on any environment and with any learner.

    It stands in for every part that the loop calls. States and actions may be any objects, so it
    holds them itself, and the methods that it calls raise their own errors.
    """

    def __init__(
        self,
        learner: Any,
        env: Any,
        plan: Plan,
        seed: int | None,
        policy: Callable[[Any], Any] | None,
        first_action: int,
        action_masks: bool,
    ) -> None:
        self.learner, self.env, self.plan = learner, env, plan
        self.seeding = {} if seed is None else {"seed": seed}
        self.controls, self.first_action = plan.controls, first_action
        self.action_masks = action_masks
        self.policy: Callable[[Any], Any] = policy or (lambda _: first_action)
        self.calls_act = plan.learning and not _is_plain(learner)
        self.calls_learn = action_masks or not plan.looks_ahead or not _is_plain(learner)
        self.state: Any = None
        self.action: Any = None
        self.next_state: Any = None
        self.next_action: Any = None
        self.info: Any = None
        self.mask: Any = None
        self.next_mask: Any = None
        self.no_action: Exception | None = None  # raised, unless the episode ends here

    def advance(self, position: Position, log: Log, entries: int, budget: int) -> Position:
        parts = self.reset, self.step, None, None, self, (self, self), self
        return Position(
            *play(*parts, ByNumber(True), 0.0, self.plan, position, log, entries, budget)[1]
        )

    def reset(self, _state: None, _rng: None) -> None:
        seeding, self.seeding, self.no_action = self.seeding, {}, None
        result = self.env.reset(**seeding)
        if not isinstance(result, _SEQUENCES) or len(result) != 2:
            raise TypeError(f"env.reset must return 2 items, as in Gymnasium, got {result!r}")
        self.state, self.next_state, self.info = _NO_STATE, kept(result[0]), result[1]

    def step(self, _state: None, _action: int, _rng: None) -> tuple[float, int]:
        if self.no_action:
            raise self.no_action
        self.state, action = self.next_state, self.next_action
        self.action, self.next_action = action, None
        self.mask, self.next_mask = self.next_mask, None
        if self.controls:  # an environment may change the array that it is given
            action = action.copy() if type(action) is np.ndarray else action + self.first_action
        result = self.env.step(action)
        if not isinstance(result, _SEQUENCES) or len(result) != 5:
            raise TypeError(f"env.step must return 5 items, as in Gymnasium, got {result!r}")
        observation, reward, terminated, truncated, self.info = result
        self.next_state = kept(observation)
        if type(reward) is not float or not math.isfinite(reward):
            reward = _checks.number(reward, "reward")
        return reward, True if terminated else CUT_OFF if truncated else False

    def encode(self, _state: None, _row: Any) -> bool:
        return True

    def held(self) -> None:
        return None

    def act(self, _row: None, _epsilon: float, rng: Any) -> int:
        learner, state = self.learner, self.next_state
        if type(state) is Snapshot:
            state = state.original
        mask = self.next_mask = self.find_mask(state) if self.action_masks else None
        if not self.controls:
            self.next_action = self.policy(state)
        elif self.calls_act:
            self.next_action = learner.act(state) if mask is None else learner.act(state, mask=mask)
        else:
            self.next_action = learner._choose(state, _exploration(learner, self.plan), rng, mask)
            return self.next_action if self.plan.looks_ahead else 0
        return 0

    def find_mask(self, state: Any) -> Any:
        """Return the mask for the latest state. Without a usable one, no step may follow."""
        mask = self.info.get("action_mask") if hasattr(self.info, "get") else None
        if mask is None and isinstance(state, Mapping):
            mask = state.get("action_mask")
        if mask is None:  # Gymnasium's wrappers do not pass a method on
            methods = (getattr(layer, "action_masks", None) for layer in layers(self.env))
            mask = next((method() for method in methods if callable(method)), None)
        if mask is None:
            self.no_action = ValueError(
                'action_masks=True needs info["action_mask"] from reset and step, an observation '
                f'with an "action_mask", or env.action_masks(); got info {self.info!r}'
            )
        # A copy, since an environment may overwrite its mask during the step.
        elif not (mask := _checks.real_array(mask, "mask").copy()).any():
            self.no_action = ValueError(
                "the action mask of env allows no action, but its episode has not ended"
            )
        if self.no_action and self.state is _NO_STATE:
            raise self.no_action
        return None if self.no_action else mask

    def transition(
        self,
        _row: None,
        action: int,
        reward: float,
        _next_row: None,
        next_action: int,
        ending: int,
        _gamma: float,
        rho: float,
    ) -> float:
        if self.no_action and ending == CONTINUING:
            raise self.no_action
        learner, state, next_state = self.learner, self.state, self.next_state
        if type(state) is Snapshot:
            state = state.as_it_was()
        if type(next_state) is Snapshot:
            next_state = next_state.original
        if not self.calls_learn:  # what `learn` would check is known to be right
            return learner._learn(state, action, reward, next_state, next_action, ending, None, rho)
        options = {"terminated": ending == TERMINATED, "truncated": ending == TRUNCATED}
        if not self.controls:
            learner.learn(state, reward, next_state, **options)
        elif self.plan.looks_ahead:
            options |= {} if self.next_mask is None else {"next_mask": self.next_mask}
            learner.learn(state, self.action, reward, next_state, self.next_action, **options)
        else:
            options |= {} if self.mask is None else {"mask": self.mask}
            learner.learn(state, self.action, reward, next_state, **options)
        return 0.0


def _exploration(learner: Any, plan: Plan) -> float:
    """Return how much to explore. An actor either draws from its policy or does not."""
    if not (plan.learning and plan.controls):
        return 0.0
    return learner._agent.settings.epsilon if plan.looks_ahead else 1.0


def _is_plain(learner: CriticLearner) -> bool:
    return _are_built_in(learner, "learn", "act")


def _are_built_in(owner: Any, *names: str) -> bool:
    """Say whether none of these methods has been overridden, on the class or the instance."""
    methods = [getattr(owner, name) for name in names if hasattr(owner, name)]
    # By their globals, since `functools.wraps` copies the name of the module.
    homes = [getattr(method, "__globals__", {}).get("__name__", "") for method in methods]
    return all(home.startswith("egd.") for home in homes)
