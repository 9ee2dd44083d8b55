"""Environments whose episodes run wholly in compiled code."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import types
from numba.extending import is_jitted
from numpy.typing import ArrayLike

from egd import _checks, _random
from egd._fingerprint import Fingerprint
from egd._jit import Signature, standalone
from egd._types import Floats, Settings
from egd.rl.actions import Action, ContinuousActions, Space, actions_of

Compiled: TypeAlias = Any  # a function, which Numba may have wrapped

_STATE, _RNG = types.float64[::1], types.uint64[::1]
# Passing the functions by signature lets one cached episode kernel serve every environment.
RESET = types.FunctionType(types.none(_STATE, _RNG))
_OUTCOME = types.Tuple((types.float64, types.boolean))
STEP = types.FunctionType(_OUTCOME(_STATE, types.int64, _RNG))
CONTINUOUS_STEP = types.FunctionType(_OUTCOME(_STATE, _STATE, _RNG))


class CompiledEnv:
    """An environment made of two Numba functions, with Gymnasium's ``reset`` and ``step``.

    `train` and `evaluate` run its episodes in compiled code. Both functions change ``state``, a
    float64 vector that is also the observation, in place. They draw from ``rng`` with `uniform`.

    They keep their ``njit`` options, and indices are checked unless ``boundscheck=False``. The
    globals that they read are taken anew at each `train`, `evaluate` and seeded ``reset``.

    Parameters
    ----------
    reset : callable
        An ``@njit`` function ``reset(state, rng)``, which sets the first state.
    step : callable
        An ``@njit`` function ``step(state, action, rng)``, which returns ``(reward, terminated)``.
    low, high : array_like
        The bounds of the state, for a `TileCoder`. They give its length too.
    n_actions : int, optional
        The number of actions, which are numbered from 0.
    actions : tuple, optional
        In place of ``n_actions``: the bounds ``(low, high)`` of continuous actions. ``step`` then
        gets its action as a float64 vector within them.

    Examples
    --------
    >>> import egd
    >>> import numba
    >>> @numba.njit
    ... def reset(state, rng):
    ...     state[0] = 0.0
    >>> @numba.njit
    ... def step(state, action, rng):
    ...     state[0] += action * egd.envs.uniform(rng, 0.0, 0.1)
    ...     return -1.0, state[0] >= 1.0
    >>> env = egd.envs.CompiledEnv(reset, step, low=[0], high=[1], n_actions=2)
    >>> env.reset(seed=0)
    (array([0.]), {})
    """

    _continuous: ContinuousActions | None = None
    _used = False  # whether an episode has drawn on the random stream

    def __init__(
        self,
        reset: Callable[..., None],
        step: Callable[..., tuple[float, bool]],
        *,
        low: ArrayLike,
        high: ArrayLike,
        n_actions: int | None = None,
        actions: Space = None,
    ) -> None:
        for name, function in (("reset", reset), ("step", step)):
            if not callable(function):
                raise TypeError(f"{name} must be a function, got {function!r}")
        self.low = np.array(_checks.floats(low, "low"), ndmin=1)
        self.high = np.array(_checks.floats(high, "high"), ndmin=1)
        if self.low.ndim != 1 or self.low.shape != self.high.shape:
            raise ValueError(f"low and high must be vectors of one length, got {low!r}, {high!r}")
        if (n_actions is None) == (actions is None):
            raise TypeError("give either n_actions, or actions=(low, high) for continuous ones")
        own = actions_of(_checks.integer(n_actions, "n_actions", 1) if actions is None else actions)
        self._continuous = own if isinstance(own, ContinuousActions) else None
        self.n_actions: Space = None if self._continuous else own.plain()
        if not isinstance(self.n_actions, int | None):
            raise TypeError(f"actions must be a count or a pair (low, high), got {actions!r}")
        self._sources = reset, step
        self._state = np.zeros(len(self.low))
        self._rng = _random.stream(None)
        self._running = False

    @functools.cached_property
    def actions(self) -> Space:
        """The number of actions or their bounds, as `~egd.ActorCritic` takes them."""
        return self._continuous.plain() if self._continuous else self.n_actions

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Floats, Settings]:
        """Start an episode, and return ``(observation, info)``. ``options`` is not used."""
        self._reseed(seed)
        with np.errstate(over="ignore"):  # the random stream wraps around, when not compiled
            self._functions[0](self._state, self._rng)
        self._running = True
        return self._state.copy(), {}

    def step(self, action: Action) -> tuple[Floats, float, bool, bool, Settings]:
        """Take an action, and return ``(observation, reward, terminated, truncated, info)``."""
        if self._continuous:
            action = np.array(self._continuous.checked(action))
        elif not 0 <= (action := _checks.integer(action, "action")) < self.n_actions:
            raise IndexError(f"action must be in [0, {self.n_actions}), got {action}")
        if not self._running:
            raise RuntimeError("no episode is running: call reset first")
        with np.errstate(over="ignore"):
            reward, terminated = self._functions[1](self._state, action, self._rng)
        self._running = not terminated
        return self._state.copy(), float(reward), bool(terminated), False, {}

    def _reseed(self, seed: int | None) -> None:
        self._used = True
        if seed is not None:
            self._rng[:] = _random.stream(seed, purpose=1)
            vars(self).pop("_functions", None)  # in case a global that they read has changed

    def _restart(self, seed: int | None) -> None:
        """Prepare for a compiled run, which resets and steps by itself."""
        vars(self).pop("_functions", None)
        self._reseed(seed)
        self._running = False

    @functools.cached_property
    def _functions(self) -> tuple[Compiled, Compiled]:
        (reset, step), kind = self._sources, CONTINUOUS_STEP if self._continuous else STEP
        return _compiled(reset, "reset", RESET), _compiled(step, "step", kind)

    def __getstate__(self) -> Settings:
        return {name: value for name, value in vars(self).items() if name != "_functions"}

    def __setstate__(self, state: Settings) -> None:
        vars(self).update(state, _state=np.array(state["_state"]), _rng=np.array(state["_rng"]))

    def __repr__(self) -> str:
        if type(self) is not CompiledEnv:
            return f"{type(self).__name__}()"
        return f"<CompiledEnv of {len(self._state)} dimensions, with actions={self.actions}>"


def _compiled(function: Compiled, name: str, kind: types.FunctionType) -> Compiled:
    """Return a function compiled for exactly the signature that the episode kernel calls."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    if not is_jitted(function) and str(function.__module__).startswith("egd.envs."):
        return _built_in(function, kind.signature)
    fingerprint = Fingerprint(function.py_func if is_jitted(function) else function)
    try:
        fingerprint.recompile()
        return _users(function, kind.signature, fingerprint.digest)
    except (numba.TypingError, TypeError) as error:
        raise TypeError(f"{name} does not compile as {kind.signature}: {error}") from error


_built_in = functools.cache(standalone)


@functools.lru_cache(maxsize=64)
def _users(function: Compiled, signature: Signature, digest: str) -> Compiled:
    """Compile afresh for each ``digest``, since Numba freezes the globals that a function reads."""
    options: Settings = {"nopython": True}
    if is_jitted(function):
        options |= function.targetoptions | {"locals": function.locals}
        function = function.py_func
    if options.get("boundscheck") is None:
        options["boundscheck"] = True
    return numba.jit(signature, **options)(function)
