"""Training on real Gymnasium environments."""

import array
import collections
import threading
import types
from collections.abc import Mapping

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces, wrappers
from pairs import assert_close, assert_identical, unchanged

import egd


class Corridor(gymnasium.Env):
    """Positions -2 to 2, moves -1 to 1, and the exit on the right."""

    observation_space = spaces.Discrete(5, start=-2)
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        self.position = -2
        return self.position, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.position = max(self.position + action, -2)
        return self.position, -1.0, self.position == 2, False, {}


def sarsa(coder, env, step_size=0.1, **options):
    return egd.Sarsa(coder, env.action_space.n, egd.GD(step_size), seed=0, **options)


def test_discrete_spaces_that_do_not_start_at_zero():
    env = Corridor()
    agent = sarsa(egd.OneHot.from_space(env.observation_space), env, 0.5, lam=0.0)
    egd.train(agent, env, 100)
    assert_identical(egd.evaluate(agent, env, 2, max_episode_steps=20).steps, [4, 4])
    assert agent.act(-2) == 2  # the learner's own actions are numbered from 0


def test_a_policy_gives_the_environments_own_actions():
    td = egd.TD(egd.OneHot(5, start=-2), egd.GD(1.0), lam=1.0)
    egd.train(td, Corridor(), 1, policy=lambda state: 1)
    assert_close(td.predict_many([-2, -1, 0, 1]), [-4, -3, -2, -1])


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    for limit, expected in [(1, -1 + 10), (4, -4)]:
        td = egd.TD(egd.OneHot(5, start=-2), egd.GD(1.0), lam=1.0)
        td.weights.value = 10.0
        history = egd.train(td, wrappers.TimeLimit(Corridor(), limit), 1, policy=lambda state: 1)
        assert_identical(history.steps, [limit])
        assert_close(td.predict(-2), expected)


def test_a_tuple_of_discretes():
    env = gymnasium.make("Blackjack-v1")
    agent = sarsa(egd.OneHot.from_space(env.observation_space), env, epsilon=0.3)
    egd.train(agent, env, 1500, seed=0)
    stick, hit = agent.predict_many([(20, dealer, 0) for dealer in range(1, 11)]).mean(axis=0)
    assert stick > 0 > hit


def test_a_box_through_wrappers():
    env = wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: reward / 2)
    env = wrappers.RecordEpisodeStatistics(env)
    bound = np.array([2.4, 3, 0.21, 3.5])
    coder = egd.TileCoder.from_space(env.observation_space, low=-bound, high=bound, tiles=4)
    agent = sarsa(coder, env, 0.02, gamma=0.99, epsilon=0.05, initial_value=50.0)
    history = egd.train(agent, env, 50, seed=0)
    assert_identical(history.steps, env.length_queue)
    assert_identical(history.returns, env.return_queue)
    assert_identical(history.returns, history.steps / 2)  # undiscounted
    assert history.steps[-10:].mean() > 2 * history.steps[:10].mean()


def test_continuous_actions_work_for_prediction_under_a_policy():
    env, td = gymnasium.make("Pendulum-v1"), egd.TD(3, egd.GD(0.001), gamma=0.5, lam=0.0)
    history = egd.train(td, env, 2, max_episode_steps=10, seed=0, policy=lambda _: np.zeros(1))
    assert_identical(history.steps, [10, 10])
    assert td.weights.value.all()


class Reusing(gymnasium.ObservationWrapper):
    def __init__(self, env, buffer):
        super().__init__(env)
        self.buffer = buffer

    def observation(self, observation):
        self.buffer[0], self.buffer[1] = observation.tolist()
        return self.buffer


@pytest.mark.parametrize(
    "buffer",
    [np.zeros(2), np.zeros(2, np.float32), [0, 0], array.array("d", [0, 0]), pd.Series([0.0, 0.0])],
    ids=lambda buffer: type(buffer).__name__,
)
def test_an_environment_that_reuses_its_observation_buffer(buffer):
    def weights(env):
        agent = sarsa(egd.TileCoder.from_space(env.observation_space), env)
        egd.train(agent, env, 2, max_episode_steps=40, seed=0)
        return agent.weights.value

    reusing = Reusing(gymnasium.make("MountainCar-v0"), buffer)
    assert_identical(weights(reusing), weights(gymnasium.make("MountainCar-v0")))


def with_actions(space):
    env = Corridor()
    env.action_space = space
    return env


@pytest.mark.parametrize("run", [egd.train, egd.evaluate])
@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: gymnasium.make("Pendulum-v1"), TypeError, "Discrete.*continuous"),
        (lambda: with_actions(spaces.MultiDiscrete([3])), TypeError, "Discrete"),
        (lambda: with_actions(spaces.MultiBinary(3)), TypeError, "Discrete"),
        (lambda: gymnasium.make_vec("MountainCar-v0", 2), TypeError, "vector"),
        (lambda: gymnasium.make("CartPole-v1"), ValueError, "n_actions is 3.*2"),
        (lambda: gymnasium.make("Acrobot-v1"), ValueError, r"state.*\(2,\).*\(6,\)"),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(run, build, error, message):
    agent = egd.Sarsa(2, 3, egd.GD(0.1))
    with unchanged(agent), pytest.raises(error, match=message):
        run(agent, build(), 1)


def test_the_old_four_item_step_is_refused():
    env = Corridor()
    env.step = lambda action: (0, 0.0, True, {})
    with pytest.raises(TypeError, match="step must return 5"):
        egd.train(sarsa(egd.OneHot(5, start=-2), env), env, 1)


class Cell:
    def __init__(self):
        self.at = [0]


class Features:
    n_features = 3

    def __init__(self, index):
        self.index = index

    def __call__(self, state):
        return [self.index(state)]


def credited(observations, index):
    """Walk from state 0 to 2, with a reward for the first step, and return the weights."""
    walk = iter(observations)
    rewards = iter([1.0, 0.0])
    env = types.SimpleNamespace(
        reset=lambda: (next(walk), {}),
        step=lambda action: (next(walk), next(rewards), False, False, {}),
    )
    td = egd.TD(Features(index), egd.GD(1.0), lam=0.0)
    egd.train(td, env, steps=2)
    return td.weights.value.tolist()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda cell: cell,
        lambda cell: types.SimpleNamespace(inner=cell),
        lambda cell: {"inner": cell},
        lambda cell: (cell,),
        lambda cell: np.array([cell]),
        lambda cell: collections.UserDict(inner=cell),
    ],
)
def test_a_reused_object_of_any_type_credits_the_state_that_was_left(wrap):
    def observations(cell):
        for cell.at[0] in range(3):
            yield wrap(cell)

    def index(state):
        if isinstance(state, Mapping | tuple | np.ndarray):
            state = state["inner" if isinstance(state, Mapping) else 0]
        return getattr(state, "inner", state).at[0]

    assert credited(observations(Cell()), index) == [1, 0, 0]


def test_objects_that_do_not_change_keep_their_identity():
    cells = [Cell(), Cell(), Cell()]
    cells[1].lock = threading.Lock()
    assert credited(cells, cells.index) == [1, 0, 0]


class Split(gymnasium.ObservationWrapper):
    """Gives mountain car's state as two parts of a `Dict` or a `Tuple`, in reused buffers."""

    def __init__(self, env, keys):
        super().__init__(env)
        self.keys, self.state = keys, np.zeros(2, np.float32)
        parts = env.observation_space, spaces.Discrete(2)
        named = isinstance(keys[0], str)
        self.observation_space = (
            spaces.Dict(dict(zip(keys, parts, strict=True))) if named else spaces.Tuple(parts)
        )

    def observation(self, observation):
        self.state[:] = observation
        parts = self.state, int(observation[1] > 0)
        return parts if self.keys == (0, 1) else dict(zip(self.keys, parts, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("keys", [("car", "rightwards"), (0, 1)])
def test_dict_and_tuple_observations_go_through_a_stack(keys):
    env = Split(gymnasium.make("MountainCar-v0"), keys)
    tiles = egd.TileCoder.from_space(env.observation_space[keys[0]])
    direction = egd.OneHot.from_space(env.observation_space[keys[1]])
    stacked = sarsa(egd.Stack([(tiles, keys[0]), (direction, keys[1])]), env)
    egd.train(stacked, env, 2, max_episode_steps=40, seed=0)

    def joined(state):
        return [*tiles(state), tiles.n_features + int(state[1] > 0)]

    joined.n_features = tiles.n_features + 2
    plain = sarsa(joined, env)
    egd.train(plain, env.env, 2, max_episode_steps=40, seed=0)
    assert_close(stacked.weights.value, plain.weights.value)
