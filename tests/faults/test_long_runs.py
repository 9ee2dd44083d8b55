"""Ten million steps leave the weights accurate, and the memory where it was."""

import sys

import numba
import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(numba.config.DISABLE_JIT, reason="far too slow uncompiled"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]

# `run` does a tenth of the steps. A leak of one byte a step would add 9 MB.
TEN_TIMES = """
    def resident():  # not the peak, which compiling or the parent process would have set
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    run()
    early = resident()
    for _ in range(9):
        run()
    assert resident() - early < 4_000_000, resident() - early
"""


def test_a_regressor_on_hostile_columns(python):
    setup = """
        rng = np.random.default_rng(0)
        model = egd.LinearRegressor(5)

        def run():
            for _ in range(100):
                X = rng.uniform(-1, 1, (10_000, 5))
                y = 2 * X[:, 0] - X[:, 1] + 3 + rng.normal(0, 0.1, len(X))
                X *= [1, 1e10, 1e-300, 0, 0]
                X[:, 4] = 7.0
                model.learn_many(X, y)
    """
    report = "print(model.coef[0], 1e10 * model.coef[1], model.predict([0, 0, 0, 0, 7]))"
    found = list(map(float, python.run(setup, TEN_TIMES, report).split()))
    assert found == pytest.approx([2, -1, 3], abs=0.02)


def test_an_agent_with_huge_rewards_and_episodes_of_a_million_steps(python):
    setup = """
        env = egd.envs.MountainCar()
        agent = egd.Sarsa(egd.TileCoder(env.low, env.high), 3, gamma=0.9, epsilon=0.1, seed=0)

        def reset(state, rng):
            pass

        def step(state, action, rng):
            state[0] = egd.envs.uniform(rng, -1.2, 0.5)
            return 1e10, False

        endless = egd.envs.CompiledEnv(reset, step, low=env.low, high=env.high, n_actions=3)

        def run():
            assert egd.train(agent, endless, 1, max_episode_steps=10**6, seed=0).steps == [10**6]
    """
    value = python.run(setup, TEN_TIMES, "print(agent.predict([-0.5, 0.0]).max())")
    assert float(value) == pytest.approx(1e10 / (1 - 0.9), rel=0.01)
