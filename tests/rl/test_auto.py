"""What ``step_size="auto"`` and ``magnitude="auto"`` promise in TD learning."""

import copy
import itertools

import numpy as np
import pytest
from reference_td_auto import AutoTD

import egd

SIGNED = [egd.EG(), egd.GD()]
TRACED = [
    *itertools.product(SIGNED, ["replacing", "accumulating"]),
    (egd.GD(), "dutch"),
]


class Process:
    """A ring of ten states with random shortcuts, noisy rewards and known, positive values."""

    def __init__(self, steps, noise=1.0, seed=0):
        rng = np.random.default_rng(seed)
        self.values = rng.uniform(1, 5, 10)
        successors = np.column_stack([np.roll(np.arange(10), -1), rng.integers(10, size=10)])
        choices, table = rng.integers(2, size=steps).tolist(), successors.tolist()
        path = np.array(list(itertools.accumulate(choices, lambda s, c: table[s][c], initial=0)))
        self.here, self.there = path[:-1], path[1:]
        means = self.values - 0.8 * self.values[successors].mean(axis=1)
        self.rewards = means[self.here] + noise * rng.normal(size=steps)
        self.dense = np.eye(10) + 0.15 * rng.normal(size=(10, 10))

    def teach(self, td, vectors=None, reward_scale=1.0, span=slice(None)):
        """Return the RMS error after learning, in the original units."""
        vectors = np.eye(10) if vectors is None else vectors
        here, there = vectors[self.here[span]], vectors[self.there[span]]
        td.learn_many(here, reward_scale * self.rewards[span], there)
        return np.sqrt(np.mean((td.predict_many(vectors) / reward_scale - self.values) ** 2))


def stream(seed, steps):
    """Return sparse signed states, with an empty one, a silent start and a change halfway."""
    rng = np.random.default_rng(seed)
    often = np.geomspace(0.9, 0.02, 12)
    states = (rng.random((steps + 1, 12)) < often) * rng.choice([1.0, 0.5, -1.0], (steps + 1, 12))
    states[50] = 0
    rewards = states[:-1, 0] + 0.3 * rng.normal(size=steps)
    rewards[:5], rewards[steps // 2 :] = 0, -5 * rewards[steps // 2 :]
    return states[:-1], rewards, states[1:], rng.random(steps) < 0.02


@pytest.mark.parametrize("off_policy", [False, True])
@pytest.mark.parametrize(
    ("updater", "trace", "correction"),
    [
        *((*pair, None) for pair in TRACED),
        (egd.EG(), "accumulating", "emphatic"),
        pytest.param(egd.EG(), "accumulating", "tdrc", marks=pytest.mark.slow),
        pytest.param(egd.GD(), "replacing", "tdrc", marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_follows_the_documented_equations(updater, trace, correction, off_policy):
    here, rewards, there, ends = stream(0, 1500)
    rho = np.random.default_rng(1).choice([0.0, 0.5, 1.0, 2.5], 1500) ** off_policy
    settings = {"gamma": 0.9, "lam": 0.8, "trace": trace, "correction": correction}
    td = egd.TD(12, updater, **settings)
    td.learn_many(here, rewards, there, terminated=ends, rho=rho)
    reference = AutoTD(12, multiplies=isinstance(updater, egd.EG), **settings)
    for transition in zip(here, rewards, there, ends, rho, strict=True):
        reference.learn(*transition)
    np.testing.assert_allclose(td.weights.value, reference.w, atol=1e-9, rtol=0)
    np.testing.assert_allclose(td.step_sizes, reference.a * reference.g, rtol=1e-8)


def test_an_old_common_feature_keeps_the_documented_floor_under_its_gain():
    """Without it, the gain of a feature that is always active would fall as 16 over its visits."""
    td, states = egd.TD(1, gamma=0.0), np.ones((100_000, 1))
    td.learn_many(states, np.resize([1.0, -1.0], 100_000), states)  # no move agrees with the last
    assert td.step_sizes.item() / td._get("step_size") == pytest.approx(0.006, 0.01)


def cycle(laps):
    """Return a slow cycle that pays once a lap, and its true values, which are at most 1.15."""
    phase = np.arange(200 * laps + 1) % 200
    transitions = phase[:-1] / 200, phase[1:] == 0, phase[1:] / 200
    return transitions, 0.99 ** (199 - phase[:200]) / (1 - 0.99**200)


@pytest.mark.parametrize(
    "kind", ["TD", "Horde", pytest.param("ActorCritic", marks=pytest.mark.slow)]
)
def test_the_default_traces_stay_right_on_tiles_that_linger(kind):
    """Replacing traces are off by 0.17 after 500 laps, and go on to diverge."""
    (here, rewards, there), values = cycle(100 if kind == "ActorCritic" else 500)
    tiles = egd.TileCoder(0, 1, wrap=True)
    learner = getattr(egd, kind)(tiles, *([] if kind == "TD" else [1]), gamma=0.99)
    if kind == "ActorCritic":
        for state, reward, following in zip(here, rewards.tolist(), there, strict=True):
            learner.learn(state, 0, reward, following)
    else:
        learner.learn_many(here, rewards, there)
    errors = learner.predict_many(here[:200]).ravel() - values
    assert np.sqrt(np.mean(errors**2)) < 0.08


@pytest.mark.slow
def test_they_are_still_right_after_ten_million_steps():
    """No weights at all come nearer than 0.036."""
    transitions, values = cycle(50_000)
    td = egd.TD(egd.TileCoder(0, 1, wrap=True), gamma=0.99)
    td.learn_many(*transitions)
    assert np.sqrt(np.mean((td.predict_many(transitions[0][:200]) - values) ** 2)) < 0.05


def test_the_default_traces_do_not_bias_aggregated_states():
    """Ten states share each feature, and at lambda 1 its value is the mean of their returns."""
    phase = np.arange(100_001) % 40
    td = egd.TD(egd.OneHot(4), gamma=0.9, lam=1.0)
    td.learn_many(phase[:-1] // 10, phase[1:] == 0, phase[1:] // 10)
    values = 0.9 ** (39 - phase[:40]) / (1 - 0.9**40)
    assert td.predict_many(range(4)) == pytest.approx(values.reshape(4, 10).mean(axis=1), rel=0.03)


def mountain_car_steps(updater, seed, episodes=20, cap=5000, learner=egd.Sarsa, **settings):
    env = egd.envs.MountainCar()
    coder = egd.TileCoder(env.low, env.high, tilings=5, offsets="random", seed=seed)
    agent = learner(coder, 3, updater, seed=seed, **settings)
    return egd.train(agent, env, episodes, max_episode_steps=cap, seed=seed).steps.mean()


@pytest.mark.parametrize(("lam", "most"), [(0.9, 225), (0.99, 260)])
@pytest.mark.slow
def test_mountain_car_is_learned_about_as_fast_as_by_tuned_gd(lam, most):
    assert np.mean([mountain_car_steps(egd.EG(), seed, lam=lam) for seed in range(60)]) <= most


@pytest.mark.parametrize("learner", [egd.Sarsa, egd.QLearning, egd.ExpectedSarsa])
@pytest.mark.parametrize(("updater", "trace"), TRACED, ids=repr)
@pytest.mark.slow
def test_every_learner_and_trace_learns_mountain_car(learner, updater, trace):
    settings = {"learner": learner, "trace": trace, "epsilon": 0.05}
    # Acting at random takes thousands of steps an episode.
    assert np.mean([mountain_car_steps(updater, seed, 50, **settings) for seed in range(3)]) < 300


@pytest.mark.parametrize(
    ("updater", "trace", "lam"),
    # Undiscounted true online Sarsa(1) is unstable here at numeric step sizes too.
    [(*pair, lam) for pair in TRACED for lam in (0, 0.99, 1) if (pair[1], lam) != ("dutch", 1)],
    ids=repr,
)
@pytest.mark.slow
def test_values_stay_near_the_returns_whatever_lambda_is(updater, trace, lam):
    env = egd.envs.MountainCar()
    coder = egd.TileCoder(env.low, env.high)
    for seed in range(3):
        agent = egd.Sarsa(coder, 3, updater, lam=lam, trace=trace, seed=seed)
        history = egd.train(agent, env, 10, max_episode_steps=2000, seed=seed)
        assert np.abs(agent.weights.value).max() < history.steps.sum()


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("updater", "trace"), TRACED, ids=repr)
@pytest.mark.slow
def test_converges_through_noise(updater, trace, dense):
    process, td = Process(200_000), egd.TD(10, updater, gamma=0.8, lam=0.5, trace=trace)
    vectors = process.dense if dense else None
    early = process.teach(td, vectors, span=slice(2000))
    assert process.teach(td, vectors, span=slice(2000, None)) < min(early / 2, 0.08)


@pytest.mark.parametrize(
    "updater",
    [
        egd.EG(magnitude=1e-4),
        egd.EG(signed=False),
        egd.EGNormalized(total=100.0),
        egd.EGNormalized(total=Process(1).values.sum(), signed=False),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_learns_where_the_magnitude_is_not_its_to_choose(updater):
    assert Process(50_000).teach(egd.TD(10, updater, gamma=0.8, lam=0.5)) < 0.1


@pytest.mark.parametrize("noise", [0.0, 1.0])
@pytest.mark.parametrize("updater", SIGNED, ids=repr)
def test_speeds_up_again_when_the_values_change(updater, noise):
    process, td = Process(100_000, noise), egd.TD(10, updater, gamma=0.8)
    process.teach(td)
    assert process.teach(td, reward_scale=-1.0, span=slice(5000)) < 0.5


@pytest.mark.parametrize("scale", [1e-100, 1e-3, 1e6, 1e100])
@pytest.mark.parametrize(("updater", "trace"), TRACED, ids=repr)
def test_units_do_not_matter(updater, trace, scale):
    process = Process(1000)
    process.rewards[:20] = 0  # so that there is nothing to measure at first

    def error(feature_scale, reward_scale):
        td = egd.TD(10, updater, gamma=0.8, trace=trace)
        return process.teach(td, feature_scale * process.dense, reward_scale)

    assert [error(scale, 1), error(1, scale)] == pytest.approx([error(1, 1)] * 2, rel=1e-6)


@pytest.mark.parametrize("initial_value", [-1e6, 1e-6, 50.0])
def test_an_initial_value_is_unlearned_without_any_reward(initial_value):
    agent = egd.Sarsa(2, 1, initial_value=initial_value)
    for _ in range(30):
        agent.learn([1, 0], 0, 0.0, [0, 1], 0)
        agent.learn([0, 1], 0, 0.0, None, None, terminated=True)
    assert abs(agent.predict([1, 0]).item()) < 1e-3 * abs(initial_value)


@pytest.mark.parametrize("updater", SIGNED, ids=repr)
def test_a_long_trace_does_not_overshoot(updater):
    """At lambda 1, a corridor's first weight takes 2,000 steps before it is seen again."""
    td, states = egd.TD(egd.OneHot(2001), updater, lam=1.0), np.arange(2000)
    for _ in range(12):
        td.learn_many(states, np.ones(2000), states + 1, terminated=states == 1999)
        assert td.predict_many(states).max() < 3 * 2000
    np.testing.assert_allclose(td.predict_many(states), 2000 - states, atol=20)


def test_eg_ignores_irrelevant_inputs():
    states = np.random.default_rng(0).choice([-1.0, 1.0], (401, 500))
    values = states[:, :2].sum(axis=1)
    losses = []
    for updater in SIGNED:
        td = egd.TD(500, updater, gamma=0.5, lam=0.0)
        td_errors = td.learn_many(states[:-1], values[:-1] - 0.5 * values[1:], states[1:])
        losses.append(np.sum(td_errors[200:] ** 2))
    assert losses[0] < 0.2 * losses[1]


@pytest.mark.parametrize("updater", SIGNED, ids=repr)
@pytest.mark.parametrize("size", [0.0, 1e-300, 1e-30, 1e10])
@pytest.mark.slow
def test_goes_on_learning_after_an_extreme_input(updater, size):
    process, td = Process(150_000), egd.TD(10, updater, gamma=0.8)
    td.learn(np.full(10, size), 1.0, None, terminated=True)
    assert process.teach(td) < 0.1


@pytest.mark.parametrize("updater", SIGNED, ids=repr)
def test_goes_on_learning_after_a_huge_reward(updater):
    process, td = Process(150_000), egd.TD(10, updater, gamma=0.8)
    process.rewards[5000] = 1e30
    assert process.teach(td) < 0.1


def test_a_copy_adapts_as_the_original_does():
    process, td = Process(4000), egd.TD(10, gamma=0.8)
    process.teach(td, span=slice(2000))
    twin = copy.deepcopy(td)
    assert process.teach(twin, span=slice(2000, None)) == process.teach(td, span=slice(2000, None))
