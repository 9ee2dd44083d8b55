"""Where masks are found, episodes that never end, and `evaluate` beside stateful wrappers."""

import threading
import types
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle
from pairs import assert_identical

import egd
from egd.rl.episodes import session


class Doors(gymnasium.Env):
    """Only door ``t % 3`` may be opened at step ``t``, and none after the last step."""

    action_space = spaces.Discrete(3)

    def __init__(self, source, last=4, truncates=True):
        self.source, self.last, self.truncates = source, last, truncates
        if source == "method":
            self.action_masks = self.mask

    def mask(self):
        return (np.arange(3) == self.t % 3) & (self.t < self.last)

    def shown(self):
        mask = {"action_mask": self.mask()}
        observation = {"t": self.t} | (mask if self.source == "observation" else {})
        return observation, mask if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.shown()

    def step(self, action):
        assert self.mask()[action]
        self.t += 1
        observation, info = self.shown()
        return observation, 1.0, False, self.truncates and self.t == self.last, info


class Clock:
    n_features = 5

    def __call__(self, observation):
        return [observation["t"]]


def doorman():
    agent = egd.QLearning(Clock(), 3, egd.GD(1.0), lam=0.0, epsilon=1.0, seed=0)
    agent.weights.value = np.outer([1, 2, 7], np.arange(5) == 4)
    return agent


@pytest.mark.parametrize("limit", [None, "max_episode_steps", "steps"])
@pytest.mark.parametrize("source", ["info", "observation", "method"])
def test_each_source_of_masks_with_an_empty_one_on_a_truncated_last_step(source, limit):
    env, agent = gymnasium.Wrapper(Doors(source, truncates=limit is None)), doorman()
    egd.train(agent, env, 1, action_masks=True, **{limit: 4} if limit else {})
    assert_identical(agent.predict({"t": 3}), [1 + 7, 0, 0])  # it bootstraps, from any action
    assert_identical(
        egd.evaluate(agent, env, 2, action_masks=True, max_episode_steps=4).steps, [4, 4]
    )


@pytest.mark.parametrize("run", [egd.train, egd.evaluate])
@pytest.mark.parametrize("last", [0, 4])
def test_an_empty_mask_in_mid_episode_is_refused_before_it_is_learned_from(run, last):
    agent = doorman()
    with pytest.raises(ValueError, match="allows no action"):
        run(agent, Doors("info", last, truncates=False), 1, action_masks=True)
    assert not agent.predict({"t": 3}).any()


def lasting(*lengths):
    ends = iter([t == length - 1 for length in lengths for t in range(length)])
    return types.SimpleNamespace(
        reset=lambda: (0, {}), step=lambda action: (0, 0.0, next(ends), False, {})
    )


@pytest.mark.parametrize(
    ("lengths", "limits", "episode"),
    [
        ([900, 900], {"episodes": 2}, 1),
        ([2, 2, 900], {"steps": 900}, 3),
        ([50, 900], {"episodes": 2}, None),  # not so much longer than the first
        ([900], {"steps": 800}, None),  # a task with no end
        ([900], {"episodes": 1, "max_episode_steps": 800}, None),
    ],
)
def test_one_warning_for_an_episode_that_seems_endless(monkeypatch, lengths, limits, episode):
    monkeypatch.setattr(session, "_ENDLESS_STEPS", 100)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        egd.train(egd.Sarsa(egd.OneHot(1), 2, egd.GD(0.1)), lasting(*lengths), window=50, **limits)
    assert [warning.filename for warning in caught] == [__file__] * bool(episode)
    assert not episode or f"episode {episode} has lasted" in str(caught[0].message)


def normalised():
    env = wrappers.NormalizeObservation(gymnasium.make("MountainCar-v0", max_episode_steps=10))
    return wrappers.NormalizeReward(env)


def driver():
    return egd.Sarsa(egd.TileCoder([-3, -3], [3, 3]), 3, egd.GD(0.05), seed=0)


@pytest.mark.parametrize("window", [None, 7])
def test_evaluation_leaves_the_statistics_of_normalising_wrappers(window):
    def run(evaluate):
        env, agent = normalised(), driver()
        for seed in (3, None):
            options = {"window": window, "seed": seed}
            egd.train(agent, env, 3, callback=lambda agent, _: evaluate(agent, env), **options)
            evaluate(agent, env)
        return agent.weights.value

    evaluated = run(lambda agent, env: egd.evaluate(agent, env, 2, seed=9))
    assert_identical(evaluated, run(lambda agent, env: None))


def test_a_normalising_wrapper_that_training_never_used_gathers_its_own_statistics():
    egd.evaluate(driver(), env := normalised(), 2, seed=0)
    assert env.env.obs_rms.count > 20


class Rebuilt(gymnasium.Env, EzPickle):
    action_space = spaces.Discrete(3)

    def __init__(self):
        EzPickle.__init__(self)
        self.reward = 1.0

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return (0.0, 0.0), {}

    def step(self, action):
        self.t += 1
        return (0.0, 0.0), self.reward, self.t == 3, False, {}


def scores_in_mid_episode(env):
    scores = []

    def evaluate(agent, history):
        scores.extend(egd.evaluate(agent, env, 1).returns)

    history = egd.train(driver(), env, 1, window=1, callback=evaluate)
    assert len(history) == 3
    return scores[:2]


def test_a_copy_keeps_what_was_set_on_an_ezpickle_environment():
    env = gymnasium.Wrapper(Rebuilt())
    env.unwrapped.reward = 5.0
    assert scores_in_mid_episode(env) == [15, 15]


def test_an_ezpickle_environment_that_can_only_be_rebuilt_gets_a_warning():
    env = Rebuilt()
    env.handle = threading.Lock()
    with pytest.warns(UserWarning, match="environment of its own"):
        assert scores_in_mid_episode(env) == [3, 3]
