"""`ActorCritic` in environments, and with bad input."""

import copy
import io
import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pairs import assert_close, assert_identical, needs_jit, unchanged

import egd
from egd.envs import CompiledEnv, uniform

BOUNDS = [-100.0, 0.0], [100.0, 0.02]


def _reset(state, rng):
    state[0], state[1] = 1.0, uniform(rng, -1.0, 1.0)


def _aim(state, action, rng):
    """The best action is ``(50 * state[1], 0.015)``. It spoils the array that it was given."""
    miss = (action[0] / 100 - state[1] / 2) ** 2 + (100 * action[1] - 1.5) ** 2
    state[1], action[0] = uniform(rng, -1.0, 1.0), math.nan
    return -miss, uniform(rng, 0.0, 1.0) < 0.2


def _pick(state, action, rng):
    reward, state[1] = state[1] * (action - 1), uniform(rng, -1.0, 1.0)
    return reward, uniform(rng, 0.0, 1.0) < 0.2


def aiming():
    return CompiledEnv(_reset, _aim, low=[0, -1], high=[1, 1], actions=BOUNDS)


def picking():
    return CompiledEnv(_reset, _pick, low=[0, -1], high=[1, 1], n_actions=3)


class InPython:
    def __init__(self, env):
        self.reset, self.step = env.reset, env.step


@pytest.mark.parametrize(
    ("make", "actions"),
    [(picking, 3), (aiming, BOUNDS), (aiming, spaces.Box(*np.float32(BOUNDS)))],
)
def test_train_equals_a_loop_over_act_and_learn_compiled_or_not(make, actions):
    by_hand, env = egd.ActorCritic(2, actions, gamma=0.9, seed=0), make()
    agents = copy.deepcopy(by_hand), copy.deepcopy(by_hand)
    for episode in range(30):
        state, _ = env.reset(seed=None if episode else 1)
        for t in range(6):
            action = by_hand.act(state)
            next_state, reward, ended, _, _ = env.step(action)
            by_hand.learn(state, action, reward, next_state, terminated=ended, truncated=t == 5)
            if ended:
                break
            state = next_state
    scores = []
    for agent, other in zip(agents, (make(), InPython(make())), strict=True):
        egd.train(agent, other, 30, max_episode_steps=6, window=7, seed=1, callback=lambda *_: None)
        assert_identical(agent.actor_weights.value, by_hand.actor_weights.value)
        with unchanged(agent):
            scores.append(egd.evaluate(agent, other, 5, seed=2).returns)
    assert_identical(*scores)


@needs_jit
def test_dimensions_in_different_units_are_learned_and_evaluated_at_the_mean():
    env = aiming()
    agent = egd.ActorCritic(2, env.actions, gamma=0.0, seed=0)
    egd.train(agent, env, steps=20_000, seed=0)
    np.testing.assert_allclose(agent.act([1, 0.8], explore=False), [40, 0.015], rtol=0.2)
    history = egd.evaluate(agent, env, 100, seed=1)
    assert history.returns.sum() / history.steps.sum() > -0.01  # its draws would cost 0.02


def _start_of_corridor(state, rng):
    state[0], state[1] = 1.0, 0.0


def _corridor(state, action, rng):
    cell = state[1] * 2.0**200  # too small for a learner to see
    cell = max(cell + (1 if (action == 1) != (cell == 1) else -1), 0)
    state[1] = cell * 2.0**-200
    return -1.0, cell == 3


@needs_jit
def test_the_short_corridor_gets_a_random_policy():
    env = CompiledEnv(_start_of_corridor, _corridor, low=[0, 0], high=[1, 1], n_actions=2)
    agent = egd.ActorCritic(2, 2, seed=0)
    agent.actor_weights.value = [[math.log(0.95), 0], [math.log(0.05), 0]]
    history = egd.train(agent, env, 2000, seed=0)
    assert history.returns[500:].mean() > -13  # the best is -11.7, and it began at -82


@needs_jit
@pytest.mark.parametrize("make", [aiming, picking])
def test_a_policy_that_has_long_been_certain_is_learned_again_when_it_is_reversed(make):
    env = make()
    agent = egd.ActorCritic(2, env.actions, gamma=0.0, seed=0)
    before = egd.train(agent, env, steps=500_000, window=5000, seed=0).returns[-10:].mean()
    signs = np.array([[-1], [-1], [1], [1]]) if make is aiming else -1
    agent.actor_weights.value = signs * agent.actor_weights.value
    after = egd.train(agent, env, steps=50_000, window=5000).returns
    assert after[0] < before - abs(before) / 20
    assert np.median(after[-5:]) > before - abs(before) / 10  # a single window can be poor


class Shifted(gymnasium.Env):
    """Actions -1 to 1, of which one is barred in turn. It overwrites its mask."""

    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        self.mask = np.array([0, 1, 1], np.int8)
        return np.ones(2), {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action + 1]
        self.mask[:] = np.roll(self.mask, 1)
        return np.ones(2), float(action), False, False, {"action_mask": self.mask}


@pytest.mark.parametrize("actions", [3, Shifted.action_space])
def test_train_learns_with_the_mask_of_the_state_that_was_left(actions):
    agent, env = egd.ActorCritic(2, actions, gamma=0.5, seed=0), Shifted()
    by_hand, (state, info) = copy.deepcopy(agent), env.reset()
    for t in range(200):
        mask = info["action_mask"].copy()
        action = by_hand.act(state, mask)
        _, reward, *_ = env.step(action - isinstance(actions, int))
        by_hand.learn(state, action, reward, state, truncated=t == 199, mask=mask)
    egd.train(agent, env, steps=200, action_masks=True)
    assert_identical(agent.actor_weights.value, by_hand.actor_weights.value)
    history = egd.evaluate(agent, env, 1, action_masks=True, max_episode_steps=3)
    assert_identical(history.returns, [1 + 1 + 0])


@pytest.mark.parametrize(
    ("actions", "shape", "dtype"),
    [
        ((-1, 1), (1,), np.float64),
        ((0, [1, 2, 3]), (3,), np.float64),
        (spaces.Box(-0.7, 0.1, (2, 3)), (2, 3), np.float32),
        (spaces.Box(0, 1, (2,), np.float64), (2,), np.float64),
    ],
)
def test_actions_have_the_shape_and_type_of_their_bounds(actions, shape, dtype):
    agent = egd.ActorCritic(2, actions, seed=0)
    agent.save(file := io.BytesIO())
    agent = egd.load(io.BytesIO(file.getvalue()))
    box = spaces.Box(*agent.actions, dtype=dtype)
    assert box.shape == shape and (box == actions or isinstance(actions, tuple))
    for _ in range(30):
        action = agent.act([1, 0])
        assert action in box and action.dtype == dtype
        twin = copy.deepcopy(agent)
        agent.learn([1, 0], action, -1.0, [1, 0])
        twin.learn([1, 0], action.tolist(), -1, [1, 0])
        assert_identical(twin.policy([1, 0]), agent.policy([1, 0]))
    assert np.shape(agent.policy([1, 0])) == (2, *shape)


def test_gymnasiums_pendulum_in_a_sweep():
    def run(actor_step_size, seed):
        env = gymnasium.make("Pendulum-v1")
        agent = egd.ActorCritic(3, env.action_space, actor_step_size=actor_step_size, seed=seed)
        return egd.train(agent, env, 2, max_episode_steps=10, seed=seed).returns

    result = egd.sweep(run, {"actor_step_size": ["auto", 1e-4]}, seeds=1, n_jobs=1)
    assert_identical(result.values[:, 0], [run("auto", 0), run(1e-4, 0)])


def test_unusually_short_features_do_not_throw_the_policy_off():
    agent = egd.ActorCritic(2, 2, seed=0)
    for state in [1, 1], [1, 1], [1e-9, 1e-9], [0, 0], [1e-200, 0]:
        agent.learn(state, 0, 1.0, None, terminated=True)
    assert 0.5 < agent.policy([1, 1])[0] < 0.7


def test_the_step_size_can_be_assigned_and_zero_freezes_the_actor():
    agent = egd.ActorCritic(2, 2, seed=0)
    agent.learn([1, 0], 0, 1.0, [1, 0])
    agent.actor_step_size, before, value = 0, agent.policy([1, 0]), agent.predict([1, 0])
    agent.learn([1, 0], 0, 1.0, [1, 0])
    assert_close(agent.policy([1, 0]), before)
    assert agent.predict([1, 0]) > value and "actor_step_size=0.0" in repr(agent)


@pytest.mark.parametrize(
    ("actions", "error", "message"),
    [
        (spaces.Box(-np.inf, np.inf, (2,)), ValueError, "finite bounds"),
        (spaces.Box(0, np.finfo(np.float32).max, (1,)), ValueError, "finite bounds"),
        ((0, np.nan), ValueError, "finite bounds"),
        ((2, 1), ValueError, "low must be below high"),
        (([0, 0], [1, 1, 1]), ValueError, "one shape"),
        (0, ValueError, "actions must be at least 1"),
        (10**10, ValueError, "fewer actions"),
        (True, TypeError, "actions"),
        (("left", "right"), TypeError, "actions"),
        (spaces.Box(0, 5, (1,), int), TypeError, "Box of floats"),
        (spaces.MultiBinary(2), TypeError, "a count, a pair"),
        (egd.GD(), TypeError, "a count, a pair"),
    ],
)
def test_bad_actions_are_refused(actions, error, message):
    with pytest.raises(error, match=message):
        egd.ActorCritic(2, actions)


@pytest.mark.parametrize("value", ["adagrad", -0.1, np.nan, None])
def test_a_bad_step_size_is_refused(value):
    with pytest.raises((ValueError, TypeError), match="actor_step_size"):
        egd.ActorCritic(2, 2, actor_step_size=value)


@pytest.mark.parametrize(
    ("actions", "call", "error", "message"),
    [
        (BOUNDS, lambda a: a.learn([1, 0], [0.0], 1, [1, 0]), ValueError, r"shape \(2,\)"),
        (BOUNDS, lambda a: a.learn([1, 0], np.zeros((1, 2)), 1, [1, 0]), ValueError, "shape"),
        (BOUNDS, lambda a: a.learn([1, 0], np.array([0, np.nan]), 1, [1, 0]), ValueError, "finite"),
        (BOUNDS, lambda a: a.learn([1, 0], np.array([0, 0.03]), 1, [1, 0]), ValueError, "within"),
        (BOUNDS, lambda a: a.learn([1, 0], [0, 0], 1, [1, 0], mask=[1]), ValueError, "numbered"),
        (BOUNDS, lambda a: a.act([1, 0], [1, 1]), ValueError, "numbered"),
        (BOUNDS, lambda a: a.act([1, np.nan]), ValueError, "state"),
        (BOUNDS, lambda a: a.policy([np.inf, 0]), ValueError, "state"),
        (BOUNDS, lambda a: egd.train(a, picking(), 1), TypeError, "continuous"),
        (BOUNDS, lambda a: egd.train(a, Shifted(), 1), TypeError, "continuous"),
        (BOUNDS, lambda a: egd.train(a, aiming(), 1, action_masks=True), ValueError, "numbered"),
        ((0, 1), lambda a: egd.evaluate(a, aiming(), 1), ValueError, "shape"),
        (([0, 0], 1), lambda a: egd.train(a, aiming(), 1), ValueError, "beyond"),
        (3, lambda a: egd.train(a, aiming(), 1), TypeError, "Discrete"),
        (3, lambda a: egd.train(a, picking(), 1, policy=print), ValueError, "its own"),
        (2, lambda a: egd.train(a, picking(), 1), ValueError, "env has 3"),
        (2, lambda a: a.learn([1, 0], 2, 1, [1, 0]), IndexError, "action"),
        (2, lambda a: a.learn([1, 0], 0.5, 1, [1, 0]), TypeError, "action"),
        (2, lambda a: a.learn([1, 0], 0, np.nan, [1, 0]), ValueError, "reward"),
        (2, lambda a: a.learn([1, 0], 0, 1, [1, np.nan]), ValueError, "next_state"),
        (2, lambda a: a.learn([1, 0], 0, 1, [1, 0], mask=[0, 1]), ValueError, "does not allow"),
        (2, lambda a: a.act([1, 0], [0, 0]), ValueError, "at least one"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(actions, call, error, message):
    agent = egd.ActorCritic(2, actions, seed=0)
    agent.learn([1, 0], agent.act([1, 0]), 1.0, [1, 0])
    with unchanged(agent), pytest.raises(error, match=message):
        call(agent)


def test_a_step_that_would_overflow_the_actor_moves_neither_table():
    agent = egd.ActorCritic(2, 2, actor_step_size=1e10)
    agent.learn([1, 0], 0, 1e-10, [1, 0])
    before = agent.weights.value, agent.actor_weights.value
    with pytest.raises(egd.DivergenceError, match="actor_step_size"):
        agent.learn([1, 0], 1, 1e299, [1, 0])
    assert_identical(agent.weights.value, before[0])
    assert_identical(agent.actor_weights.value, before[1])


def test_a_continuous_environment_checks_its_arguments_and_its_learner():
    for actions in {}, {"n_actions": 2, "actions": BOUNDS}:
        with pytest.raises(TypeError, match="either n_actions"):
            CompiledEnv(_reset, _aim, low=[0, -1], high=[1, 1], **actions)
    env = aiming()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="within"):
        env.step([0, 1])
    with pytest.raises(TypeError, match="need an ActorCritic"):
        egd.train(egd.Sarsa(2, 2), env, 1)


def _fail(state, action, rng):
    return state[action + 5], True


@needs_jit
def test_an_environment_that_raises_leaves_tiny_numbers_working():
    env, tiny = CompiledEnv(_reset, _fail, low=[0, -1], high=[1, 1], n_actions=3), 1e-308
    with pytest.raises(IndexError):
        egd.train(egd.ActorCritic(2, 3), env, 1)
    assert tiny / 1000 > 0


def _round(state, action, rng):
    place = (round(200 * state[0]) + 1) % 200
    state[0] = place / 200
    return 1.0 * (place == 0), False


def _origin(state, rng):
    state[0] = 0.0


@needs_jit
def test_the_default_critic_is_not_biased_by_features_that_stay_active():
    agent, places = egd.ActorCritic(egd.TileCoder(0, 1, wrap=True), 2, gamma=0.99), np.arange(200)
    egd.train(agent, CompiledEnv(_origin, _round, low=0, high=1, n_actions=2), steps=10**5, seed=0)
    errors = agent.predict_many(places[:, None] / 200) - 0.99 ** (199 - places) / (1 - 0.99**200)
    assert np.sqrt(np.mean(errors**2)) < 0.08  # lam=0.9 gives 0.16, and it grows
