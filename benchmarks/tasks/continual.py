"""Long streams in which a few rare inputs matter, and what they mean can change.

The prediction tasks are after Rafiee and others (2022), operant conditioning after Javed and Sutton
(2025), Collision after Ghiassian and Sutton (2021), and the queue after Sutton and Barto (2018).
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.signal
import scipy.sparse

from egd.envs import CompiledEnv, uniform


class Stream(NamedTuple):
    """Binary features, and the reward that arrives with each row."""

    states: scipy.sparse.csr_array
    rewards: np.ndarray
    gamma: float

    @classmethod
    def of(cls, columns: list[np.ndarray], rewards: np.ndarray, gamma: float) -> "Stream":
        """Build a stream from the times at which each feature is active, and add a constant one."""
        steps = len(rewards)
        columns = [np.arange(steps), *(times[times < steps] for times in columns)]
        ends = np.cumsum([0, *map(len, columns)])
        entries = np.ones(ends[-1]), np.concatenate(columns), ends
        return cls(scipy.sparse.csc_array(entries, (steps, len(columns))).tocsr(), rewards, gamma)

    def errors(self, predictions: np.ndarray) -> np.ndarray:
        """Return squared errors against the return, in units of its variance."""
        backwards = scipy.signal.lfilter([0, 1], [1, -self.gamma], self.rewards[::-1])
        return ((predictions - backwards[::-1]) ** 2 / backwards.var())[:-100]


def _spaced(rng: np.random.Generator, gap: int, spread: int, steps: int) -> np.ndarray:
    times = rng.integers(gap - spread, gap + spread + 1, steps // (gap - spread)).cumsum()
    return times[times < steps - gap]


def _noise(rng: np.random.Generator, count: int, commonest: float, steps: int) -> list[np.ndarray]:
    """Return the times of inputs that fire at random, the rarest once in a thousand steps."""
    counts = rng.binomial(steps, np.geomspace(0.001, commonest, count))
    return [np.sort(rng.choice(steps, n, replace=False)) for n in counts]


def _ages(onsets: np.ndarray, count: int) -> list[np.ndarray]:
    """Code the time since a stimulus last came, one feature for each of ``count`` ages."""
    following = np.append(onsets[1:], np.inf)
    return [(onsets + age)[onsets + age < following] for age in range(count)]


def _pulses(times: np.ndarray, steps: int) -> np.ndarray:
    return np.bincount(np.append(times, times + 1), minlength=steps).astype(float)


def trace_conditioning(seed: int, steps: int = 20_000, switch_at: float = np.inf) -> Stream:
    """A tone warns of a reward some ten steps ahead, amid 100 meaningless stimuli.

    From ``switch_at`` on a light gives the warning, and the tone sounds at random.
    """
    rng = np.random.default_rng(seed)
    warnings = _spaced(rng, 100, 20, steps)
    outcomes = warnings + rng.integers(7, 14, len(warnings))
    idle = np.flatnonzero(rng.random(steps) < 0.01)
    tone = np.append(warnings[warnings < switch_at], idle[idle >= switch_at])
    light = np.append(idle[idle < switch_at], warnings[warnings >= switch_at])
    stimuli = tone, light, outcomes, *_noise(rng, 99, 0.1, steps)
    columns = [times for onsets in stimuli for times in _ages(onsets, 16)]
    return Stream.of(columns, _pulses(outcomes, steps), 0.9)


def noisy_patterning(seed: int, steps: int = 100_000) -> Stream:
    """Half of 40 patterns foretell a reward, nine times in ten, amid 300 distractors."""
    rng = np.random.default_rng(seed)
    trials = _spaced(rng, 30, 10, steps)
    shown = rng.integers(40, size=len(trials))
    outcomes = 4 + trials[rng.random(len(trials)) < np.where(shown % 2, 0.9, 0.1)]
    stimuli = *(trials[shown == pattern] for pattern in range(40)), outcomes
    columns = [times for onsets in stimuli for times in _ages(onsets, 8)]
    return Stream.of(columns + _noise(rng, 300, 0.2, steps), _pulses(outcomes, steps), 0.75)


def all_relevant(seed: int, steps: int = 20_000) -> Stream:
    """The true value depends on each of 300 inputs, and the rewards are noisy."""
    rng = np.random.default_rng(seed)
    stream = Stream.of(_noise(rng, 300, 0.2, steps), rng.normal(size=steps), 0.9)
    values = stream.states @ rng.normal(size=301)
    stream.rewards[1:] += values[:-1] - stream.gamma * values[1:]
    return stream


def operant_cues(seed: int, steps: int) -> tuple[Stream, np.ndarray]:
    """Return 200 inputs, of which 1 and 2 are rare cues, and the delay of a reward at each step."""
    rng = np.random.default_rng(seed)
    trials = _spaced(rng, 30, 10, steps)
    first = rng.random(len(trials)) < 0.5
    distractors = [np.flatnonzero(rng.random(steps) < 0.05) for _ in range(198)]
    stream = Stream.of([trials[first], trials[~first], *distractors], np.zeros(steps), 0.9)
    return stream, rng.integers(1, 4, steps)


def collision(seed: int, steps: int = 20_000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features of eight states, the states visited, and whether each step went on.

    A vehicle starts in one of the first four, and from the others turns away half of the time.
    The question is how soon it would hit the wall after the last one, if it never turned.
    """
    rng = np.random.default_rng(seed)
    features = rng.permuted(np.tile([1.0, 1, 1, 0, 0, 0], (8, 1)), axis=1)
    states, forward, state = np.empty(steps, int), rng.random(steps) < 0.5, rng.integers(4)
    for t in range(steps):
        states[t], forward[t] = state, forward[t] or state < 4
        state = state + 1 if forward[t] and state < 7 else rng.integers(4)
    return features, states, forward


@functools.cache
def queue() -> CompiledEnv:
    """Ten servers, and customers who pay 1, 2, 4 or 8. A state is ``4*free + priority``."""

    def reset(state: np.ndarray, rng: np.ndarray) -> None:
        state[0] = 40 + int(uniform(rng, 0.0, 4.0))

    def step(state: np.ndarray, action: int, rng: np.ndarray) -> tuple[float, bool]:
        free, reward = int(state[0]) // 4, 0.0
        if action == 1 and free > 0:
            free, reward = free - 1, 2.0 ** (state[0] % 4)
        for _ in range(10 - free):
            free += uniform(rng, 0.0, 1.0) < 0.06
        state[0] = 4 * free + int(uniform(rng, 0.0, 4.0))
        return reward, False

    return CompiledEnv(reset, step, low=[0], high=[43], n_actions=2)
