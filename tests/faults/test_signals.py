"""A signal handler may change a learner's settings in the middle of a call."""

import signal

import pytest


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_a_handler_switches_the_step_size_of_a_supervised_learner(python):
    output = python.run(
        """
        import itertools, scipy.sparse
        X = np.random.default_rng(0).uniform(-1, 1, (20_000, 50)).astype(np.float32)
        y, sizes, calls = X[:, 0], itertools.cycle([0.01, "auto", 0.02]), []
        model = egd.LinearRegressor(50)

        def work():
            for form in np.asarray, scipy.sparse.csr_array:
                model.learn_many(form(X), y)
            for x, target in zip(X[:2000].astype(float), y):
                model.learn(x, target)

        def switch(*_):
            model.step_size = next(sizes)
            calls.append(1)
            signal.setitimer(signal.ITIMER_REAL, 0.0005)

        for _ in range(2):  # so that nothing is left to compile
            work()
            model.step_size = next(sizes)
        signal.signal(signal.SIGALRM, switch)
        switch()
        while len(calls) < 300:
            work()
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        print(round(model.coef[0], 1))
        """
    )
    assert output == "1.0"
